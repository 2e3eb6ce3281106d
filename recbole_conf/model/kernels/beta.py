"""The incomplete beta function's continued fraction where no gradient is needed, on a CPU."""

from collections.abc import Callable

import numpy as np
import torch
from numba import prange
from torch import Tensor

from recbole_conf.model import incomplete_beta
from recbole_conf.model.kernels.compiling import kernel, on_all_cores

_CHUNK = 512  # values that go down the fraction together, in the nearest cache
_level: Callable[..., np.float32] | Callable[..., Tensor] = kernel(fastmath={"contract"}, inline="always")(
    incomplete_beta.level
)


def fraction(a: Tensor, b: Tensor, x: Tensor, depth: int) -> Tensor:
    """As `incomplete_beta.fraction`."""
    levels = np.arange(depth, 0, -1, dtype=np.float32)
    return torch.from_numpy(_tails(a.numpy().ravel(), b.numpy().ravel(), x.numpy().ravel(), levels)).view_as(
        x
    )


@on_all_cores
def _tails(a: np.ndarray, b: np.ndarray, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    tails = np.empty_like(x)
    for chunk in prange(-(-len(x) // _CHUNK)):
        own = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        _fill_tails(a[own], b[own], x[own], levels, tails[own])
    return tails


@kernel(fastmath={"contract"})
def _fill_tails(a: np.ndarray, b: np.ndarray, x: np.ndarray, levels: np.ndarray, tails: np.ndarray) -> None:
    tails[:] = 1
    for m in levels:
        for n in range(len(x)):
            tails[n] = _level(a[n], b[n], x[n], tails[n], m, np.float32(1))
