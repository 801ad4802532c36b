"""Sixteen floats at a time, for kernels whose inner loop runs over components.

That loop is only a few vectors long, too short for the compiler's own vectoriser
to pay. These are LLVM's portable vector types, so they suit any processor.
Tables are C-contiguous, with rows padded to a multiple of `WIDTH`, and are
addressed by flat offset, without bounds checks.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike

WIDTH = 16
_CACHE_LINE = 64
_INDEX = ir.IntType(32)


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    """Return a table whose rows are whole vectors and start on cache lines."""
    width = -(-n_columns // WIDTH) * WIDTH
    size = n_rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(n_rows, width)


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


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Take the larger value in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, left), emit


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
