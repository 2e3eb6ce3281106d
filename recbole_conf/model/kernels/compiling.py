"""Compiling kernels with numba."""

import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.experimental import structref
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., object])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These let sums be vectorised, and leave out the flags that would hide a NaN.
FAST_SUMS = {"reassoc", "contract", "arcp", "nsz"}
_CACHE_LINE = 64  # bytes
_OWNER: dict[str, int] = {}  # the process that started the threads
_ONE_AT_A_TIME = threading.Lock()  # not every pool that numba may choose can be entered twice

# On macOS, numba's OpenMP beside torch's own copy is reported to crash. NUMBA_THREADING_LAYER still has the say.
if sys.platform == "darwin" and "NUMBA_THREADING_LAYER" not in os.environ:
    numba.config.THREADING_LAYER = "workqueue"  # type: ignore[attr-defined]


def kernel(
    fastmath: set[str], error_model: Literal["python", "numpy"] = "numpy", **options: object
) -> Callable[[Function], Function]:
    """`njit`, with the machine code kept on disk wherever numba has a folder to write to."""

    def compiled(function: Function) -> Function:
        compile_ = cast(Callable[..., Function], numba.njit)
        try:
            return compile_(function, cache=True, fastmath=fastmath, error_model=error_model, **options)
        except RuntimeError:  # a read-only install with no home: each process compiles for itself
            return compile_(function, fastmath=fastmath, error_model=error_model, **options)

    return compiled


def on_all_cores(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A kernel whose `prange` loops use as many threads as torch does. Each pass must write rows of its own."""
    only_prange = dict.fromkeys(
        ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "fusion"), False
    )
    compiled = kernel(FAST_SUMS, parallel=only_prange)(function)
    on_one_core = cast(
        Callable[Arguments, Result], numba.njit(function, fastmath=FAST_SUMS, error_model="numpy")
    )

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _OWNER.setdefault("process", os.getpid()) != os.getpid():  # OpenMP's threads do not survive a fork
            return on_one_core(*arguments, **keywords)
        with _ONE_AT_A_TIME:
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # numba's first start resets the pool that they share
                torch.set_num_threads(threads)
            return compiled(*arguments, **keywords)

    return call


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """`Box(content)` carries tuples of arrays into a `prange` loop, which numba cannot give them to as they are."""

    content: Any


structref.define_constructor(Box, _BoxType, ["content"])


@intrinsic
def _prefetch(_: object, address: types.Type) -> object:
    def generate(context: Any, builder: ir.IRBuilder, signature: object, arguments: list[ir.Value]) -> Any:
        pointer, number = builder.inttoptr(arguments[0], cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # The numbers mean: to read, into all caches, as data.
        builder.call(function, [pointer, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(address), generate


@kernel(FAST_SUMS, inline="always")
def prefetch_row(matrix: np.ndarray, row: int) -> None:
    """Start to fetch a row that will soon be read. Rows in a random order otherwise cost more than their arithmetic."""
    start = np.int64(matrix.ctypes.data) + np.int64(row) * matrix.strides[0]
    for offset in range(0, matrix.strides[0], _CACHE_LINE):
        _prefetch(start + offset)  # type: ignore[call-arg]
