"""Reading rows of a table of weights."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_SPARSE_GRADIENT = WeakIdKeyDictionary()  # the tables that an optimiser has marked


def rows(table: Tensor, ids: Tensor) -> Tensor:
    """table[ids]. If an optimiser has marked the table, its gradient holds those rows alone."""
    flat = ids.reshape(-1)
    found = _SparseRows.apply(table, flat) if table in _SPARSE_GRADIENT else table.index_select(0, flat)
    return found.view((*ids.shape, *table.shape[1:]))


def mark(table: Tensor) -> None:
    _SPARSE_GRADIENT[table] = True


def l2_penalty(table: Tensor, ids: Tensor, weights: Tensor | None = None) -> Tensor:
    """The sum of the squares of the rows `ids`, each as often as it occurs, and times its weight."""
    if len(ids) < len(table) or table in _SPARSE_GRADIENT:
        squares = rows(table, ids).square().unsqueeze(-1).flatten(1).sum(dim=1)
        return squares.sum() if weights is None else squares @ weights.index_select(0, ids)
    counts = torch.bincount(ids, minlength=len(table)).to(table)
    return table.square().unsqueeze(-1).flatten(1).sum(dim=1) @ (
        counts if weights is None else counts * weights
    )


class _SparseRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor) -> Tensor:
        context.ids, context.shape = ids, table.shape
        return table.index_select(0, ids)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values = gradient.contiguous()
        return torch.sparse_coo_tensor(context.ids[None], values, context.shape, check_invariants=False), None
