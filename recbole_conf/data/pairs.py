"""A set of (user, item) pairs, in memory proportional to its size."""

from __future__ import annotations

from functools import cached_property

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCKS = 32  # of users, where a step takes many times the memory of the pairs that it works on


def spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of `counts[n]` positions from `starts[n]` on, end to end: each position's n, and the position."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) + (starts - np.cumsum(counts) + counts)[runs]


def grouping_order(groups: np.ndarray) -> np.ndarray:
    """The stable argsort of numbers such as users', several times as fast as numpy's."""
    keys = np.multiply(groups, len(groups), dtype=np.int64)
    keys += np.arange(len(groups))
    keys.sort()
    keys %= max(len(groups), 1)
    return keys


def are_repeated(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each row, whether another has the same pair."""
    shape = int(users.max(initial=0)) + 1, int(items.max(initial=0)) + 1
    keys = _keys_of(users, items, shape)
    keys.sort()
    keys = keys[1:][keys[1:] == keys[:-1]]
    repeats = PairSet(keys // shape[1], keys % shape[1], shape)
    return repeats.contains(users, items) if len(repeats) else np.zeros(len(users), bool)


def _keys_of(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A number for each pair, in a new array."""
    return np.asarray(users, np.int64) * shape[1] + items


class PairSet:
    """Distinct pairs, sorted by user and then item, as in a CSR matrix. Id 0 is RecBole's padding.

    Of each pair only the item is held, until `users` or `keys` are asked for.
    """

    def __init__(self, users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> None:
        self._hold(_keys_of(users, items, shape), shape)

    def _hold(self, keys: np.ndarray, shape: tuple[int, int]) -> None:
        """`keys` are overwritten."""
        keys.sort()
        if (is_repeat := keys[1:] == keys[:-1]).any():
            keys = keys[np.r_[True, ~is_repeat]]
        bounds = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1])
        self.shape, self.starts, self.counts = shape, bounds[:-1], np.diff(bounds)
        self.items = np.remainder(keys, shape[1], out=keys)

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> PairSet:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), shape)

    def __len__(self) -> int:
        return len(self.items)

    def __or__(self, other: PairSet) -> PairSet:
        union = PairSet.empty(self.shape)
        union._hold(np.concatenate([part._new_keys(self.shape) for part in (self, other)]), self.shape)
        return union

    @cached_property
    def users(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0]), self.counts)

    @cached_property
    def keys(self) -> np.ndarray:
        """user * the number of items + item, ascending."""
        return self._new_keys(self.shape)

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
        return np.searchsorted(self.keys, _keys_of(users, items, self.shape))

    def contains(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        keys = _keys_of(users, items, self.shape)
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
        found, size = np.zeros(len(users), np.int64), -(-self.shape[0] // _BLOCKS)
        for first in range(0, self.shape[0], size):
            rows = np.flatnonzero((users >= first) & (users < first + size))
            found[rows] = self._unseen_in(
                slice(first, first + size), users[rows] - first, offsets[rows], weights
            )
        return found

    def _unseen_in(
        self, block: slice, users: np.ndarray, offsets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """`users` are numbered within their block."""
        counts, first = self.counts[block], self.starts[block.start]
        starts, items = self.starts[block] - first, self.items[first : first + counts.sum()]
        owners, ends = np.repeat(np.arange(len(counts)), counts), np.cumsum(weights)
        before = np.r_[0, np.cumsum(weights[items])]
        own_before = before[:-1] - before[starts[owners]]
        free_before = ends[items] - weights[items] - own_before
        stride = ends[-1] + 1
        passed = np.searchsorted(owners * stride + free_before, users * stride + offsets, side="right")
        return np.searchsorted(ends, offsets + before[passed] - before[starts[users]], side="right")

    def _new_keys(self, shape: tuple[int, int]) -> np.ndarray:
        keys = np.repeat(np.arange(self.shape[0]) * shape[1], self.counts)
        keys += self.items
        return keys

    def _slot(self, keys: np.ndarray) -> np.ndarray:
        slots = keys.view(np.uint64) * _MIXER
        slots >>= np.uint64(64 - (len(self).bit_length() + 3))
        return slots.view(np.int64)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.zeros(2 ** (len(self).bit_length() + 3), bool)
        table[self._slot(self.keys)] = True
        return table
