"""Interactions between users and items, by internal id."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recbole_conf.core.pairs import PairSet
from recbole_conf.core.queries import Histories, Queries


@dataclass(frozen=True)
class Events:
    """One entry in each array for each event.

    Attributes:
        shape: The numbers of users and of items, each with the padding id 0.
        extras: Further columns of the data, by name, which only a model reads.
    """

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray | None
    times: np.ndarray | None
    shape: tuple[int, int]
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def pairs(self) -> PairSet:
        return PairSet(self.users, self.items, self.shape)

    @cached_property
    def rated(self) -> Events:
        """The events that have a rating."""
        known = np.zeros(len(self), bool) if self.ratings is None else ~np.isnan(self.ratings)
        return self if known.all() else self.take(known)

    def take(self, rows: np.ndarray) -> Events:
        ratings, times = (None if values is None else values[rows] for values in (self.ratings, self.times))
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Events(self.users[rows], self.items[rows], ratings, times, self.shape, extras)

    def relevant(self, threshold: float | None) -> PairSet:
        """The pairs that count as hits."""
        if threshold is None or self.ratings is None:
            return self.pairs
        liked = self.ratings >= threshold
        return PairSet(self.users[liked], self.items[liked], self.shape)

    def queries(self, users: np.ndarray) -> Queries:
        """These users, each with their events here as their history."""
        return Queries(users, self._histories[users])

    @cached_property
    def _histories(self) -> Histories:
        by_user = self.take(np.argsort(self.users, kind="stable"))
        counts = np.bincount(self.users, minlength=self.shape[0])
        return Histories(by_user.items, by_user.ratings, by_user.times, np.cumsum(counts) - counts, counts)
