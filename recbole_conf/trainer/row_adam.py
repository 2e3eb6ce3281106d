"""Adam on the rows that a batch touches, so that a step's cost does not depend on the tables' size."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from recbole_conf.model.rows import mark


class RowAdam:
    """Like torch's `SparseAdam`, but it takes dense gradients too, and its epsilon is `Adam`'s.

    It has the methods of a torch optimiser without being one, since the first of those takes a second to make.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        self.learning_rate, self.steps = learning_rate, 0
        self.moments = {
            weights: (torch.zeros_like(weights), torch.zeros_like(weights)) for weights in parameters
        }
        for weights in self.moments:
            mark(weights)

    def tensors(self, weights: Tensor) -> tuple[Tensor, ...]:
        return weights.detach(), *self.moments[weights]

    def zero_grad(self) -> None:
        for weights in self.moments:
            weights.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "moments": list(self.moments.values())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        for own, saved in zip(self.moments.values(), state["moments"], strict=True):
            for moment, values in zip(own, saved, strict=True):
                moment.copy_(values)

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        root = math.sqrt(1 - 0.999**self.steps)
        rate = self.learning_rate * root / (1 - 0.9**self.steps)
        for weights in self.moments:
            if (gradient := weights.grad) is None:
                continue
            whole = part = self.tensors(weights)
            ids = None
            if gradient.is_sparse:
                ids, places = gradient._indices()[0].unique(return_inverse=True)
                part = tuple(tensor.index_select(0, ids) for tensor in whole)
                gradient = torch.zeros_like(part[0]).index_add_(0, places, gradient._values())
            values, first, second = part
            first.lerp_(gradient, 0.1)
            second.lerp_(gradient.square(), 0.001)
            values.addcdiv_(first, second.sqrt().add_(1e-8 * root), value=-rate)
            if ids is not None:
                for tensor, changed in zip(whole, part, strict=True):
                    tensor.index_copy_(0, ids, changed)
