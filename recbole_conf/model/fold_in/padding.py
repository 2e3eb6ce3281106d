"""The rows of a sparse matrix as dense blocks of bounded size."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_VALUES_AT_ONCE = 2**20


def blocks_of_like_length(lengths: np.ndarray, width: int, draws: int = 1) -> Iterator[np.ndarray]:
    """All rows, in groups for which [draws, rows, length, width] and [draws, rows, width, width] stay small."""
    sizes = draws * width * (lengths + width)
    order, start = np.argsort(-sizes, kind="stable"), 0
    while start < len(order):
        count = max(_VALUES_AT_ONCE // int(sizes[order[start]]), 1)
        yield order[start : start + count]
        start += count


def padded_rows(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The columns and values of these rows' entries, and which are real: each [rows, longest], padded with 0."""
    starts, ends = matrix.indptr[rows, None], matrix.indptr[rows + 1, None]
    positions = starts + np.arange((ends - starts).max())
    is_real = positions < ends
    positions *= is_real
    columns, values = matrix.indices[positions] * is_real, matrix.data[positions] * is_real
    return torch.from_numpy(columns).long(), torch.from_numpy(values), torch.from_numpy(is_real)
