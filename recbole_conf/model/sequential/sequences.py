"""Histories in time order, and padded windows of them."""

from dataclasses import dataclass

import numpy as np

from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries


@dataclass(frozen=True)
class Sequences:
    """Each user's events, the earliest first and end to end. Events of equal time stay in the order given.

    Attributes:
        order: For each event here, its position among those given.
        starts: For each user, the position of their first event here, and `counts` their number.
    """

    events: Events
    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, events: Events) -> "Sequences":
        order = np.lexsort((np.nan_to_num(np.asarray(events.times), nan=-np.inf), events.users))
        counts = np.bincount(events.users, minlength=events.shape[0])
        return cls(events.take(order), order, np.cumsum(counts) - counts, counts)

    @classmethod
    def of_queries(cls, queries: Queries, n_items: int, drops_dislikes: bool) -> "Sequences":
        events = Events.of_queries(queries, n_items)
        return cls.of(events.take(~(np.asarray(events.ratings) < 1)) if drops_dislikes else events)

    def windows(self, users: np.ndarray, ends: np.ndarray, most: int, width: int | None = None) -> "Windows":
        """For each user, up to `most` events that come just before their position in `ends`."""
        lengths = np.minimum(ends - self.starts[users], most)
        places = np.arange(max(lengths.max(initial=0), 1) if width is None else width)
        return Windows((ends - lengths)[:, None] + places, places < lengths[:, None], lengths)


@dataclass(frozen=True)
class Windows:
    """`positions` [windows, width] are in a `Sequences`, from the left. Only those that `is_filled` marks count."""

    positions: np.ndarray
    is_filled: np.ndarray
    lengths: np.ndarray

    def of(self, column: np.ndarray) -> np.ndarray:
        """Its values in the windows, padded with 0."""
        if not len(column):
            return np.zeros(self.positions.shape, column.dtype)
        return np.where(self.is_filled, column.take(self.positions, mode="clip"), 0)
