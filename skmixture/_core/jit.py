"""The one way in which hot loops are compiled."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any

import numba
from numba.core import config

# Everything but "nnan" and "ninf": log-space kernels rely on infinities.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel into its callers, where constants specialise it."""
    options: dict[str, Any] = _OPTIONS | {
        "forceinline": True,
        "no_cpython_wrapper": True,
    }
    return numba.njit(**options)(function)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, cached on disk.

    Kernels are serial because numba's own threads die in a forked child and sum
    in an order that depends on their number.
    """
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _refuse_to_interpret
    # numba checks only a kernel's own file, but names the cache after the function.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return numba.njit(**_OPTIONS, **options)(function)


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that allocates nothing; without reference counts, far sooner."""
    return kernel(function, _nrt=False)


def _refuse_to_interpret(*arguments: Any) -> Any:
    raise RuntimeError(
        "skmixture's kernels use vector instructions, which numba must compile. "
        "Unset NUMBA_DISABLE_JIT."
    )


@cache
def _fingerprint(module_name: str) -> str:
    """Digest a module, and whatever it imports that numba would compile into it."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(__file__).read_bytes())
    digest.update(Path(inspect.getfile(module)).read_bytes())
    for value in list(vars(module).values()):
        if isinstance(value, Number | tuple | type):
            frozen = getattr(value, "_fields", "") if isinstance(value, type) else value
            digest.update(repr(frozen).encode())
        elif type(value).__module__.startswith("numba.core."):  # kernels, intrinsics
            home = getattr(value, "__module__", "")
            if home != module_name and home.startswith("skmixture."):
                digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:8]
