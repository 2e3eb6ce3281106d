"""What a recommender is asked about: some users, and what each has done."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recbole_conf.data.pairs import spans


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
            is_hit = self.weights(positions) >= 1
            rows, positions = rows[is_hit], positions[is_hit]
        return rows, self.items[positions]

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """Of these events, in a new array."""
        if self.are_weights and self.ratings is not None:
            return self.ratings[positions].astype(np.float32)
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
