"""Putting a function in place of a method of RecBole's, which it may still call."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def wrap_method(owner: type, name: str, around: Callable[..., Any]) -> None:
    """Make `instance.name(...)` call `around(stock_method, instance, ...)`."""
    stock = getattr(owner, name)

    @wraps(stock)
    def method(*args: Any, **kwargs: Any) -> Any:
        return around(stock, *args, **kwargs)

    setattr(owner, name, method)
