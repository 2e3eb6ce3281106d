"""Rough figures, in bytes, for the largest arrays of each kind of model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    users: int
    items: int
    longest_history: int
    settings: Mapping[str, Any]

    @property
    def embedding_size(self) -> int:
        size = self.settings.get("embedding_size")
        return size if isinstance(size, int) else 0


def embeddings(work: Workload) -> int:
    copies = 6  # the weights, their gradient, two moments, the average and the best
    return (work.users + work.items) * work.embedding_size * 4 * copies


def items_squared(bytes_each: int) -> Callable[[Workload], int]:
    return lambda work: bytes_each * work.items**2


def item_weights(work: Workload) -> int:
    """DAN's, which are dense up to a limit."""
    settings = work.settings
    if work.items <= settings["dense_items"] + 1:
        return 8 * work.items**2
    block = min(settings["block_items"], work.items)
    return 8 * block**2 + 24 * work.items * min(settings["neighbours"], block)


def singular_vectors(work: Workload) -> int:
    return 20 * (work.users + work.items) * min(work.settings["rank"] or 512, work.items)


def users_by_items(work: Workload) -> int:
    return 24 * work.users * work.items


def padded_histories(work: Workload) -> int:
    return embeddings(work) + 20 * work.users * work.longest_history


def posterior_draws(work: Workload) -> int:
    settings, size = work.settings, work.embedding_size
    draws = int(settings["epochs"] * (1 - settings["burn_in"]) / settings["thinning"]) + 1
    return (work.users + work.items) * draws * (size + 3) * 8 + max(work.users, work.items) * size**2 * 6


def draws_and_features(work: Workload) -> int:
    vectors = min(work.settings["singular_vectors"], work.users, work.items)
    return posterior_draws(work) * 3 // 4 + (work.users + work.items) * vectors * 16  # half-precision draws
