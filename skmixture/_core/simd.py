"""Sixteen floats at a time, for kernels whose inner loop runs over components.

That loop is only a few vectors long, too short for the compiler's own vectoriser
to pay. These are LLVM's portable vector types, so they suit any processor.
Tables are C-contiguous, with rows padded to a multiple of `WIDTH`, and are
addressed by flat offset, without bounds checks.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike

intrinsic: Any = _intrinsic  # numba's stubs give callers the typing context too

WIDTH = 16
_CACHE_LINE = 64
_INDEX = ir.IntType(32)


def padded_size(size: int) -> int:
    """Round up to whole vectors."""
    return -(-size // WIDTH) * WIDTH


def _aligned(
    allocate: Callable[..., np.ndarray], n_rows: int, n_columns: int, dtype: DTypeLike
) -> np.ndarray:
    width = padded_size(n_columns)
    memory = allocate(n_rows * width + WIDTH, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    """Return a table whose rows are whole vectors and start on cache lines."""
    return _aligned(np.zeros, n_rows, n_columns, dtype)


def padded_empty(n_rows: int, n_columns: int) -> np.ndarray:
    """Return such a table of float32, which threads will be the first to write."""
    return _aligned(np.empty, n_rows, n_columns, np.float32)


def padded(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Copy a matrix, or a single row, into a table of `padded_zeros`."""
    rows = np.atleast_2d(values)
    table = padded_zeros(len(rows), rows.shape[1], dtype)
    table[:, : rows.shape[1]] = rows
    return table if values.ndim == 2 else table[0]


class _Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    vector = context.get_value_type(_Vector(signature.args[0].dtype))
    return builder.bitcast(builder.gep(table.data, [arguments[1]]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, table: Any, offset: Any) -> Any:
    """Read the vector that starts at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Vector(table.dtype)(table, types.intp), emit


@intrinsic
def store(_: Any, table: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)

    return types.void(table, types.intp, _Vector(table.dtype)), emit


@intrinsic
def spread(_: Any, value: Any, like: Any) -> Any:
    """Fill a vector, of the same precision as the table `like`, with one number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(None)
        first = builder.insert_element(empty, arguments[0], _INDEX(0))
        return _shuffle(builder, first, [0] * WIDTH)

    return _Vector(like.dtype)(like.dtype, like), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Add up the lanes, in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            low = _shuffle(builder, value, range(half))
            value = builder.fadd(low, _shuffle(builder, value, range(half, 2 * half)))
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), emit


def _choose(comparison: str) -> Any:
    """Make the intrinsic that takes, in each lane, the value that wins a comparison.

    Two numbers are compared in the type of the first. Python's `min` and `max` would
    be compiled anew for each pair of types.
    """

    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Any:
        kind = types.unliteral(left)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            whole = isinstance(kind, types.Integer)
            compare = builder.icmp_signed if whole else builder.fcmp_ordered
            return builder.select(compare(comparison, *arguments), *arguments)

        return kind(kind, kind), emit

    return choose


maximum, minimum = _choose(">"), _choose("<")


@intrinsic
def below(_: Any, vector: Any, limit: Any, other: Any) -> Any:
    """Keep the lanes that are under those of `limit`, and fill in from `other`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, limit, other = arguments
        return builder.select(builder.fcmp_ordered("<", value, limit), value, other)

    return vector(vector, vector, vector), emit


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """Take the logarithm of positive, normal float32 lanes, to about 1e-7."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, whole = arguments[0].type, ir.VectorType(_INDEX, WIDTH)

        def fill(kind: Any, value: float) -> Any:
            return ir.Constant(kind, [value] * WIDTH)

        # x = m 2^e with m in [√½, √2), and log m = 2 artanh((m - 1) / (m + 1)).
        bits = builder.bitcast(arguments[0], whole)
        power = builder.ashr(
            builder.sub(bits, fill(whole, 0x3F3504F3)), fill(whole, 23)
        )
        m = builder.bitcast(
            builder.sub(bits, builder.shl(power, fill(whole, 23))), floats
        )
        one = fill(floats, 1.0)
        ratio = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
        square, series = builder.fmul(ratio, ratio), fill(floats, 2 / 9)
        for odd in (7, 5, 3, 1):
            series = builder.fadd(builder.fmul(series, square), fill(floats, 2 / odd))
        octaves = builder.fmul(
            builder.sitofp(power, floats), fill(floats, np.log(2).item())
        )
        return builder.fadd(builder.fmul(series, ratio), octaves)

    return (vector(vector), emit) if vector.dtype == types.float32 else None


@intrinsic
def prefetch(_: Any, table: Any, offset: Any) -> Any:
    """Start to bring the vector at a flat offset into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(table, types.intp), emit


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Take the exponential of float32 lanes in [-80, 0], to about five digits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, whole = arguments[0], ir.VectorType(_INDEX, WIDTH)

        def fill(value: float) -> Any:
            return ir.Constant(x.type, [value] * WIDTH)

        # x = e log 2 + r, with e whole and |r| <= log(2) / 2.
        octaves = builder.fmul(x, fill(1 / math.log(2)))
        power = builder.fptosi(builder.fsub(octaves, fill(0.5)), whole)
        rounded = builder.fmul(builder.sitofp(power, x.type), fill(math.log(2)))
        rest, series = builder.fsub(x, rounded), fill(1 / math.factorial(6))
        for order in range(5, -1, -1):
            series = builder.fmul(series, rest)
            series = builder.fadd(series, fill(1 / math.factorial(order)))
        exponent = builder.shl(power, ir.Constant(whole, [23] * WIDTH))
        bits = builder.add(builder.bitcast(series, whole), exponent)
        return builder.bitcast(bits, x.type)

    return (vector(vector), emit) if vector.dtype == types.float32 else None


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            low = _shuffle(builder, value, range(half))
            high = _shuffle(builder, value, range(half, 2 * half))
            value = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """Turn float32 lanes into float64, for long sums."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = context.get_value_type(signature.return_type)
        return builder.fpext(arguments[0], wide)

    return _Vector(types.float64)(vector), emit


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Vector) and a == b else None

    @lower_builtin(operation, _Vector, _Vector)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
