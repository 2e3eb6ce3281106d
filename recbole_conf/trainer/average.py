"""A running average of the weights, which removes most of the noise that large steps leave in them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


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
