"""Sixteen float32 numbers that a kernel holds in registers and works on at once.

numba keeps a row of running sums in memory, where each addition costs a load and a store as well.
LLVM turns these operations into the vector instructions of whichever processor it runs on.

numba's cache watches only a kernel's own file, so delete the `*.nbi` files after a change here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from recbole_conf.model.kernels.compiling import kernel

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()
_operation: Callable[[Callable[..., object]], Any] = intrinsic


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
    """Of the entry that the first three arguments name: a matrix, a row and a column."""
    kind, *index_kinds = signature.args[:3]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    index = [context.cast(builder, *one, types.intp) for one in zip(arguments[1:3], index_kinds, strict=True)]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, matrix, index), _VECTOR.as_pointer()
    )


def _is_plain(matrix: types.Type) -> bool:
    return isinstance(matrix, types.Array) and (matrix.dtype, matrix.ndim, matrix.layout) == (
        types.float32,
        2,
        "C",
    )


@_operation
def zeros(_: object) -> object:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, None)


@_operation
def load(_: object, matrix: types.Type, row: types.Type, column: types.Type) -> object:
    """matrix[row, column : column + WIDTH], which must lie within the matrix."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_LANES(matrix, row, column), generate) if _is_plain(matrix) else None


@_operation
def store(_: object, matrix: types.Type, row: types.Type, column: types.Type, values: types.Type) -> object:
    """The reverse of `load`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.void(matrix, row, column, _LANES), generate) if _is_plain(matrix) else None


@_operation
def add_product(_: object, total: types.Type, factor: types.Type, values: types.Type) -> object:
    """total + factor x values, where `factor` is one number."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), arguments[1], ir.IntType(32)(0))
        everywhere = builder.shuffle_vector(
            first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
        )
        product = builder.fmul(everywhere, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _LANES(_LANES, types.float32, _LANES), generate


@kernel(fastmath=set())
def empty(rows: int, width: int) -> np.ndarray:
    """A matrix that starts where a cache line does, so that no `load` straddles two. numba's own may not."""
    room = np.empty(rows * width + WIDTH, np.float32)
    start = -(np.int64(room.ctypes.data) // 4) % WIDTH
    return room[start : start + rows * width].reshape(rows, width)
