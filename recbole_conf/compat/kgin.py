"""RecBole's KGIN without torch_scatter, and without dropout at evaluation."""

import sys
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from recbole.model.knowledge_aware_recommender import kgin
from torch import Tensor


def scatter_mean(src: Tensor, index: Tensor, dim_size: int, dim: int) -> Tensor:
    totals = src.new_zeros(dim_size, src.shape[1]).index_add(dim, index, src)
    return totals / torch.bincount(index, minlength=dim_size).clamp(min=1)[:, None]


class KGIN(kgin.KGIN):
    def forward(self) -> Any:
        self.gcn.node_dropout_rate = self.node_dropout_rate if self.training else 0.0
        with mock.patch.dict(sys.modules, torch_scatter=SimpleNamespace(scatter_mean=scatter_mean)):
            return super().forward()
