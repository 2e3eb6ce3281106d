"""Adam on only the rows that a batch touches, and a running average of the weights."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from recbole_conf.data.arrays import State
from recbole_conf.model.base import mark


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

    def state_dict(self) -> dict[str, object]:
        return {"steps": self.steps, "moments": list(self.moments.values())}

    def load_state_dict(self, state: State) -> None:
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


class WeightAverage:
    """An exponential average over about `epochs` epochs of steps."""

    def __init__(self, model: torch.nn.Module, epochs: float) -> None:
        self.epochs, self.steps = epochs, 0
        self.weights: list[torch.Tensor] = list(model.parameters()) if epochs else []
        self.averages = [weights.detach().clone() for weights in self.weights]

    @staticmethod
    def stride(steps_per_epoch: int) -> int:
        """The steps between updates. More than a few an epoch add nothing, and each reads every weight."""
        return -(-steps_per_epoch // 8)

    @torch.no_grad()
    def update(self, steps_per_epoch: int) -> None:
        updates = -(-steps_per_epoch // self.stride(steps_per_epoch))
        self.steps += 1
        # The window starts short, so that the initial weights are soon forgotten.
        window = max(min(self.epochs * updates, self.steps / 3), 1)
        for average, weights in zip(self.averages, self.weights, strict=True):
            average.lerp_(weights, 1 / window)

    def swap(self) -> None:
        """Exchange the model's weights with their averages."""
        for average, weights in zip(self.averages, self.weights, strict=True):
            average.data, weights.data = weights.data, average.data

    @contextmanager
    def applied(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()
