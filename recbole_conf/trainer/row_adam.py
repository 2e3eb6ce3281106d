"""Adam on the rows that a batch touches, so that a step's cost does not depend on the tables' size."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from recbole_conf.model.rows import mark


class RowAdam(torch.optim.Optimizer):
    """Like torch's `SparseAdam`, but it takes dense gradients too, and its epsilon is `Adam`'s."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "steps": 0})
        for weights in self.param_groups[0]["params"]:
            mark(weights)
            self.state[weights] = {"first": torch.zeros_like(weights), "second": torch.zeros_like(weights)}

    def tensors(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return weights.detach(), self.state[weights]["first"], self.state[weights]["second"]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        group["steps"] += 1
        root = math.sqrt(1 - 0.999 ** group["steps"])
        rate = group["lr"] * root / (1 - 0.9 ** group["steps"])
        for weights in (weights for weights in group["params"] if weights.grad is not None):
            whole = part = self.tensors(weights)
            gradient, ids = weights.grad, None
            if gradient.is_sparse:
                ids, places = gradient._indices()[0].unique(return_inverse=True)
                part = tuple(tensor.index_select(0, ids) for tensor in whole)  # type: ignore[assignment]
                gradient = torch.zeros_like(part[0]).index_add_(0, places, gradient._values())
            values, first, second = part
            first.lerp_(gradient, 0.1)
            second.lerp_(gradient.square(), 0.001)
            values.addcdiv_(first, second.sqrt().add_(1e-8 * root), value=-rate)
            if ids is not None:
                for tensor, changed in zip(whole, part, strict=True):
                    tensor.index_copy_(0, ids, changed)
