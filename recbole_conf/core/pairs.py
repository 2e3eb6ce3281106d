"""A set of (user, item) pairs, in memory proportional to its size."""

from __future__ import annotations

from functools import cached_property

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of `counts[n]` positions from `starts[n]` on, end to end: each position's n, and the position."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) + (starts - np.cumsum(counts) + counts)[runs]


class PairSet:
    """Distinct pairs, sorted by user and then item, as in a CSR matrix. Id 0 is RecBole's padding."""

    def __init__(self, users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> None:
        self.shape = shape
        keys = np.sort(self._key(users, items))
        self.keys = keys[np.diff(keys, prepend=-1) != 0]
        self.users, self.items = np.divmod(self.keys, shape[1])
        self.counts = np.bincount(self.users, minlength=shape[0])
        self.starts = np.cumsum(self.counts) - self.counts

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> PairSet:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), shape)

    def __len__(self) -> int:
        return len(self.keys)

    def __or__(self, other: PairSet) -> PairSet:
        return PairSet(np.r_[self.users, other.users], np.r_[self.items, other.items], self.shape)

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.items, minlength=self.shape[1])

    @cached_property
    def unseen_counts(self) -> np.ndarray:
        """How many items each user lacks."""
        return self.shape[1] - 1 - self.counts

    def of(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For every pair of these users: its user's position in `users`, and its own position in the set."""
        return spans(self.starts[users], self.counts[users])

    def places(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For every pair of these users: its user's position in `users`, and its item."""
        rows, positions = self.of(users)
        return rows, self.items[positions]

    def position(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Where each pair stands in the set; the pairs must be in it."""
        return np.searchsorted(self.keys, self._key(users, items))

    def contains(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        keys = self._key(users, items)
        # Most queries miss, and a hashed table rules them out far faster than a binary search.
        found = self._table[self._slot(keys)]
        maybe = keys[found]
        found[found] = self.keys.take(np.searchsorted(self.keys, maybe), mode="clip") == maybe
        return found

    def unseen_at(
        self, users: np.ndarray, offsets: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Lay the items that a user lacks end to end, each as long as its whole-number weight (1 by
        default), and return the item at each offset. Uniform offsets thus sample without rejection."""
        if weights is None:
            weights = np.minimum(np.arange(self.shape[1]), 1)
        ends = np.cumsum(weights)
        before = np.r_[0, np.cumsum(weights[self.items])]
        own_before = before[:-1] - before[self.starts[self.users]]
        free_before = ends[self.items] - weights[self.items] - own_before
        stride = ends[-1] + 1
        passed = np.searchsorted(self.users * stride + free_before, users * stride + offsets, side="right")
        return np.searchsorted(ends, offsets + before[passed] - before[self.starts[users]], side="right")

    def _key(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.asarray(users, np.int64) * self.shape[1] + items

    def _slot(self, keys: np.ndarray) -> np.ndarray:
        bits = len(self).bit_length() + 3
        return ((keys.view(np.uint64) * _MIXER) >> np.uint64(64 - bits)).view(np.int64)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.zeros(2 ** (len(self).bit_length() + 3), bool)
        table[self._slot(self.keys)] = True
        return table
