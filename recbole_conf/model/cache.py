"""Keeping what follows from a module's weights for as long as they stay the same."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import torch

Value = TypeVar("Value")


class Caching(torch.nn.Module):
    _cached: tuple[list[tuple[int, int]], Any] | None = None

    if TYPE_CHECKING:  # the attributes that RecBole's untyped base classes set

        def __getattr__(self, name: str) -> Any: ...

    def once(self, compute: Callable[[], Value], owner: torch.nn.Module | None = None) -> Value:
        """`compute()`. In evaluation it runs again only when a weight of `owner`, or our own, has changed."""
        if self.training or torch.is_grad_enabled():
            self._cached = None
            return compute()
        owner = owner or self
        state = [(tensor.data_ptr(), tensor._version) for tensor in (*owner.parameters(), *owner.buffers())]
        if self._cached is None or self._cached[0] != state:
            self._cached = state, compute()
        return self._cached[1]

    def train(self, mode: bool = True) -> Any:
        self._cached = None  # a compiled step, or a write to `.data`, leaves no mark on a weight
        return super().train(mode)


def clear_caches(model: torch.nn.Module) -> None:
    """Forget the embeddings that a stock model computed from earlier weights."""
    for name in list(vars(model)):
        if name.startswith("restore_") or name == "i_embedding":
            setattr(model, name, None)
