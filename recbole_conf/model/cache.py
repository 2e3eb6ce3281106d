"""Keeping what follows from a module's weights for as long as they stay the same."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Value = TypeVar("Value")


class Caching(torch.nn.Module):
    _cached: tuple[list[tuple[int, int]], Any] | None = None

    def once(self, compute: Callable[[], Value]) -> Value:
        """`compute()`. In evaluation it runs again only when a weight has changed, moved or been loaded."""
        if self.training or torch.is_grad_enabled():
            self._cached = None
            return compute()
        state = [(tensor.data_ptr(), tensor._version) for tensor in (*self.parameters(), *self.buffers())]
        if self._cached is None or self._cached[0] != state:
            self._cached = state, compute()
        return self._cached[1]

    def train(self, mode: bool = True) -> Any:
        self._cached = None  # a compiled step, or a write to `.data`, leaves no mark on a weight
        return super().train(mode)
