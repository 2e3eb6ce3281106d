"""A sparse matrix of fixed pattern times a dense one, with a gradient for both."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Sparse(nn.Module):
    """The pattern of a matrix and of its transpose in CSR form. Nothing of size entries x columns is built.

    The entries must be distinct and sorted by row, then column. Values are given in that order.
    """

    rows: Tensor
    columns: Tensor
    starts: Tensor
    t_order: Tensor
    t_columns: Tensor
    t_starts: Tensor

    def __init__(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        self._last: tuple[Tensor, int, Tensor] | None = None
        order = np.argsort(columns, kind="stable")
        indices = {"rows": rows, "columns": columns, "t_order": order, "t_columns": rows[order]}
        for name, ids, size in (("starts", rows, shape[0]), ("t_starts", columns, shape[1])):
            indices[name] = np.r_[0, np.cumsum(np.bincount(ids, minlength=size))]
        for name, values in indices.items():
            self.register_buffer(name, torch.from_numpy(values.astype(np.int32)), persistent=False)

    def matrix(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(self.starts, self.columns, values, self.shape, check_invariants=False)

    def transposed(self, values: Tensor) -> Tensor:
        """Fixed values are put into its order only once."""
        if self._last is None or self._last[0] is not values or self._last[1] != values._version:
            self._last = values, values._version, values.index_select(0, self.t_order)
        in_order, shape = self._last[2], self.shape[::-1]
        if values.requires_grad:
            self._last = None
        return torch.sparse_csr_tensor(self.t_starts, self.t_columns, in_order, shape, check_invariants=False)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[row] . right[column] for each entry."""
        pattern = self.matrix(left.new_zeros(len(self.rows)))
        return torch.sparse.sampled_addmm(pattern, left.contiguous(), right.contiguous().T, beta=0).values()

    def softmax(self, logits: Tensor) -> Tensor:
        """The softmax within each row."""
        return _Softmax.apply(logits, self)

    def forward(self, values: Tensor, dense: Tensor, symmetric: bool = False) -> Tensor:
        """The product. A `symmetric` matrix is its own transpose, which saves work in the gradient."""
        return _Product.apply(values, dense, self, symmetric)


def multiply(matrix: Tensor, dense: Tensor) -> Tensor:
    """CSR times dense, without a gradient. It is 3 times as fast as `@` on a CPU, and repeatable on a GPU."""
    return nn.functional.embedding_bag(
        matrix.col_indices(),
        dense.detach().contiguous(),
        matrix.crow_indices(),
        mode="sum",
        per_sample_weights=matrix.values().detach(),
        include_last_offset=True,
    )


class _Product(torch.autograd.Function):
    """For Y = A X: dX = A' dY, and dA_ij = dY_i . X_j."""

    @staticmethod
    def forward(context: Any, values: Tensor, dense: Tensor, pattern: Sparse, symmetric: bool) -> Tensor:
        context.save_for_backward(values, dense if values.requires_grad else None)
        context.pattern, context.symmetric = pattern, symmetric
        return multiply(pattern.matrix(values), dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, dense), pattern = context.saved_tensors, context.pattern
        for_values = pattern.dots(gradient, dense) if context.needs_input_grad[0] else None
        if not context.needs_input_grad[1]:
            return for_values, None, None, None
        transposed = pattern.matrix(values) if context.symmetric else pattern.transposed(values)
        return for_values, multiply(transposed, gradient), None, None


class _Softmax(torch.autograd.Function):
    """For y = softmax(x): dx = y (dy - y . dy)."""

    @staticmethod
    def forward(context: Any, logits: Tensor, pattern: Sparse) -> Tensor:
        def spread(values: Tensor, reduction: str) -> Tensor:
            reduced = torch.segment_reduce(values, reduction, offsets=pattern.starts, unsafe=True)
            return reduced.index_select(0, pattern.rows)

        weights = (logits - spread(logits, "max")).exp_()
        weights /= spread(weights, "sum")
        context.save_for_backward(weights)
        context.spread = spread
        return weights

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (weights,) = context.saved_tensors
        products = weights * gradient
        return products.addcmul_(weights, context.spread(products, "sum"), value=-1), None
