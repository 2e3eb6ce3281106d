"""Compiling kernels with numba."""

from collections.abc import Callable
from typing import Literal, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(
    fastmath: set[str], error_model: Literal["python", "numpy"] = "python"
) -> Callable[[Function], Function]:
    """`njit`, with the machine code kept on disk wherever numba has a folder to write to."""

    def compiled(function: Function) -> Function:
        try:
            dispatcher = njit(function, cache=True, fastmath=fastmath, error_model=error_model)
        except RuntimeError:  # a read-only install with no home: each process compiles for itself
            dispatcher = njit(function, fastmath=fastmath, error_model=error_model)
        return cast(Function, dispatcher)

    return compiled
