"""Interactions between users and items, by internal id; and the batches of users that a model is asked about."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.data.pairs import PairSet, grouping_order, spans


@dataclass(frozen=True)
class Histories:
    """Lists of events of differing lengths. List n is the `counts[n]` entries from `starts[n]` on.

    A selection shares the three arrays of events, so it costs nothing to make. `are_weights` is as in `Events`.
    """

    items: np.ndarray
    ratings: np.ndarray | None
    times: np.ndarray | None
    starts: np.ndarray
    counts: np.ndarray
    are_weights: bool = False

    def __getitem__(self, rows: np.ndarray | slice) -> Histories:
        return replace(self, starts=self.starts[rows], counts=self.counts[rows])

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """For every event: the number of its list, and its position in the arrays."""
        return spans(self.starts, self.counts)

    def had(self) -> tuple[np.ndarray, np.ndarray]:
        """For every event by which a user has had an item: the number of its list, and that item."""
        rows, positions = self.entries()
        if self.are_weights:
            is_had = np.abs(np.asarray(self.ratings)[positions]) >= 1
            rows, positions = rows[is_had], positions[is_had]
        return rows, self.items[positions]

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """Of these events, in a new array."""
        if self.are_weights and self.ratings is not None:
            return self.ratings[positions].astype(np.float32).clip(min=0)
        return np.ones(len(positions), np.float32)

    def of_items_below(self, limit: int) -> Histories:
        rows, positions = self.entries()
        is_kept = self.items[positions] < limit
        kept, counts = positions[is_kept], np.bincount(rows[is_kept], minlength=len(self.counts))
        ratings, times = (None if values is None else values[kept] for values in (self.ratings, self.times))
        return Histories(
            self.items[kept], ratings, times, np.cumsum(counts) - counts, counts, self.are_weights
        )


@dataclass(frozen=True)
class Queries:
    """A batch of users by internal id, which is 0 for one whom the model does not know.

    `as_of` is the moment from which a forecast looks ahead, in seconds like the histories' times.
    """

    users: np.ndarray
    history: Histories
    as_of: float | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> Queries:
        return replace(self, users=self.users[rows], history=self.history[rows])

    def ages(self, positions: np.ndarray) -> np.ndarray:
        """How many seconds ago these events of the histories happened."""
        assert self.as_of is not None and self.history.times is not None
        return self.as_of - self.history.times[positions]


def are_dislikes(ratings: np.ndarray, are_weights: bool) -> np.ndarray:
    """For each of these, in data that has dislikes."""
    return ratings < (0 if are_weights else 1)


def are_likes_and_dislikes(ratings: np.ndarray) -> bool:
    """Whether the levels are 1, and 0, -1 or both. A gap is no level."""
    levels = {level for level in pd.unique(ratings).tolist() if not math.isnan(level)}
    return 1 in levels and len(levels) > 1 and levels <= {-1, 0, 1}


@dataclass(frozen=True)
class Events:
    """One entry in each array for each event.

    Attributes:
        shape: The numbers of users and of items, each with the padding id 0.
        extras: Further columns of the data, by name, which only a model reads.
        as_of: For a history that ends at a moment: that moment. It and `times` are then in seconds.
        are_weights: Whether `ratings` stand for kinds of event: 1 for a hit, -1 for one that hides its item, and the
            weight of any other.
    """

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray | None
    times: np.ndarray | None
    shape: tuple[int, int]
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    as_of: float | None = None
    are_weights: bool = False

    @classmethod
    def joined(cls, *parts: Events | None) -> Events:
        """Those that are not None, end to end. Where a part has no ratings or times, they are NaN."""
        given = [part for part in parts if part is not None]

        def column(name: str) -> np.ndarray:
            found = [(getattr(part, name), len(part)) for part in given]
            return np.concatenate(
                [np.full(size, np.nan) if values is None else values for values, size in found]
            )

        columns = column("users"), column("items"), column("ratings"), column("times")
        return cls(*columns, given[0].shape, are_weights=any(part.are_weights for part in given))

    @classmethod
    def of_queries(cls, queries: Queries, n_items: int) -> Events:
        """Their histories, with each query's row as its user."""
        history, (rows, positions) = queries.history, queries.history.entries()
        ratings, times = (
            None if values is None else values[positions] for values in (history.ratings, history.times)
        )
        shape = len(queries), n_items
        return cls(
            rows, history.items[positions], ratings, times, shape, {}, queries.as_of, history.are_weights
        )

    def not_in(self, earlier: Events, may_repeat: bool = False) -> Events:
        """Those that repeat no event of `earlier` in user, item, time and rating; nor one another, unless they may."""
        if self.times is not None and earlier.times is not None:
            earlier = earlier.take(earlier.times >= self.times.min(initial=np.inf))
        both = Events.joined(earlier, self)
        keys = [
            both.users,
            both.items,
            *(np.nan_to_num(np.asarray(v), nan=np.inf) for v in (both.times, both.ratings)),
        ]
        order = np.lexsort(keys)
        is_first = np.ones(len(both), bool)
        is_first[order[1:]] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
        if may_repeat:
            first_of_its_kind = order[is_first[order]][is_first[order].cumsum() - 1]
            is_first[order] = first_of_its_kind >= len(earlier)
        return self.take(is_first[len(earlier) :])

    def followed_by(self, later: Events) -> Events:
        """These and then `later`, which has the same columns."""
        ratings, times = (
            None if own is None else np.concatenate([own, np.asarray(more)])
            for own, more in ((self.ratings, later.ratings), (self.times, later.times))
        )
        extras = {name: np.concatenate([values, later.extras[name]]) for name, values in self.extras.items()}
        users, items = np.r_[self.users, later.users], np.r_[self.items, later.items]
        return Events(users, items, ratings, times, self.shape, extras, later.as_of, self.are_weights)

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def pairs(self) -> PairSet:
        return PairSet(self.users, self.items, self.shape)

    @cached_property
    def had(self) -> PairSet:
        """The pairs that a user has had. One who only viewed an item has not."""
        return self.take(~(np.abs(np.asarray(self.ratings)) < 1)).pairs if self.are_weights else self.pairs

    @cached_property
    def last_time(self) -> float:
        return (
            np.nan if self.times is None else float(np.fmax.reduce(self.times, dtype=float, initial=np.nan))
        )

    @cached_property
    def rated(self) -> Events:
        """The events that have a rating."""
        known = np.zeros(len(self), bool) if self.ratings is None else ~np.isnan(self.ratings)
        return self if known.all() else self.take(known)

    @cached_property
    def has_dislikes(self) -> bool:
        """A rating below 1 is then one, or a kind of event that hides. There are none on a scale such as stars."""
        if self.ratings is None:
            return False
        return bool((self.ratings < 0).any()) if self.are_weights else are_likes_and_dislikes(self.ratings)

    def without_dislikes(self) -> Events:
        return self.take(~are_dislikes(np.asarray(self.ratings), self.are_weights))

    @cached_property
    def disliked(self) -> PairSet:
        """The pairs whose latest rating is a dislike."""
        return self.last_disliked() if self.has_dislikes else PairSet.empty(self.shape)

    def last_disliked(self) -> PairSet:
        """The same, where the data is known to have dislikes."""
        rated = self.rated
        if rated.times is not None:
            rated = rated.take(np.argsort(np.nan_to_num(rated.times, nan=-np.inf), kind="stable"))
        if self.are_weights:  # a view neither hides an item nor brings it back
            rated = replace(rated.take(np.abs(np.asarray(rated.ratings)) >= 1), are_weights=False)
        latest = rated.take(rated.one_for_each_pair("last"))
        return latest.take(~latest.is_hit(1)).pairs

    def take(self, rows: np.ndarray) -> Events:
        ratings, times = (None if values is None else values[rows] for values in (self.ratings, self.times))
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Events(
            self.users[rows],
            self.items[rows],
            ratings,
            times,
            self.shape,
            extras,
            self.as_of,
            self.are_weights,
        )

    def is_hit(self, threshold: float | None) -> np.ndarray:
        return (
            np.ones(len(self), bool)
            if threshold is None or self.ratings is None
            else self.ratings >= threshold
        )

    def relevant(self, threshold: float | None) -> PairSet:
        """The pairs that count as hits."""
        return self.pairs if threshold is None else self.take(self.is_hit(threshold)).pairs

    def one_for_each_pair(self, keep: str) -> np.ndarray:
        """The position of each pair's `first` or `last` event, ascending.

        One with no rating erases no rating, nor does a light kind of event erase a heavier one.
        """
        order = np.arange(len(self))
        if keep == "last" and self.ratings is not None:
            order = np.argsort(self.ratings if self.are_weights else ~np.isnan(self.ratings), kind="stable")
        return np.sort(order[~pd.Index((self.users * self.shape[1] + self.items)[order]).duplicated(keep)])

    def queries(self, users: np.ndarray) -> Queries:
        """These users, each with their events here as their history."""
        return Queries(users, self._histories[users], self.as_of)

    @cached_property
    def _histories(self) -> Histories:
        """They share these arrays if each user's events stand together, as they do in most splits."""
        counts = np.bincount(self.users, minlength=self.shape[0])
        is_first = np.ones(len(self), bool)
        is_first[1:] = self.users[1:] != self.users[:-1]
        if np.count_nonzero(is_first) == np.count_nonzero(counts):
            by_user, starts = self, np.zeros_like(counts)
            starts[self.users[is_first]] = np.flatnonzero(is_first)
        else:
            by_user, starts = self.take(grouping_order(self.users)), np.cumsum(counts) - counts
        return Histories(by_user.items, by_user.ratings, by_user.times, starts, counts, self.are_weights)
