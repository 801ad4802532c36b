"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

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


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL, cached on disk.

    Kernels are serial because numba's own threads die in a forked child and sum
    in an order that depends on their number.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return numba.njit(**_OPTIONS)(function)
