"""Bayesian linear regression for many users at once, on dense blocks of a sparse matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.linalg import solve_triangular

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


@dataclass(frozen=True)
class Posterior:
    """Normal(mean, (L L')^-1), with `mean` [..., d] and L = `precision_root` [..., d, d]."""

    mean: Tensor
    precision_root: Tensor

    @classmethod
    def given(cls, inputs: Tensor, targets: Tensor, precisions: Tensor) -> "Posterior":
        """targets ~ Normal(inputs . x, 1 / precisions). `inputs` are [..., n, d], and the others [..., n]."""
        weighted = (inputs * precisions[..., None]).mT
        precision = weighted @ inputs
        precision.diagonal(dim1=-2, dim2=-1).add_(1)
        root = torch.linalg.cholesky(precision)
        half = solve_triangular(root, weighted @ targets[..., None], upper=False)
        return cls(solve_triangular(root.mT, half, upper=True)[..., 0], root)

    def mean_at(self, inputs: Tensor) -> Tensor:
        """[..., n, d] -> [..., n]."""
        return (self.mean[..., None, :] @ inputs.mT)[..., 0, :]

    def variance_at(self, inputs: Tensor) -> Tensor:
        """[..., n, d] -> [..., n]."""
        return solve_triangular(self.precision_root, inputs.mT, upper=False).square().sum(dim=-2)
