"""RecBole's KGIN without torch_scatter, and without dropout at evaluation."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from recbole.model.knowledge_aware_recommender import kgin
from torch import Tensor


def scatter_mean(src: Tensor, index: Tensor, dim_size: int, dim: int) -> Tensor:
    totals = src.new_zeros(dim_size, src.shape[1]).index_add(dim, index, src)
    return totals / torch.bincount(index, minlength=dim_size).clamp(min=1)[:, None]


@contextmanager
def _our_scatter() -> Iterator[None]:
    """The stock layer imports its one function at each call, so it gets ours for that long."""
    stand_in, real = ModuleType("torch_scatter"), sys.modules.get("torch_scatter")
    vars(stand_in)["scatter_mean"] = scatter_mean
    sys.modules["torch_scatter"] = stand_in
    try:
        yield
    finally:
        del sys.modules["torch_scatter"]
        if real is not None:
            sys.modules["torch_scatter"] = real


class KGIN(kgin.KGIN):
    def forward(self) -> Any:
        self.gcn.node_dropout_rate = self.node_dropout_rate if self.training else 0.0
        with _our_scatter():
            return super().forward()
