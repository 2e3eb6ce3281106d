"""The users whom a request is about: known ones by their ids, or any by their events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.data.arrays import Places
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet
from recbole_conf.task.base import Task

if TYPE_CHECKING:
    from recbole_conf.recommender.recommender import Recommender


@dataclass(frozen=True)
class Asked:
    """One entry for each user.

    Attributes:
        ids: As they were given.
        hidden: The pairs that no list holds. A user's are those of their entry in `owners`.
        is_unmeasured: For each owner who is given by a history, whether the task can state nothing of it.
        n_skipped: How many of the given events were of items that the run does not know.
        latest: The time of the last event, of the run or given, if any are given.
    """

    ids: np.ndarray
    queries: Queries
    hidden: PairSet
    owners: np.ndarray
    is_unmeasured: np.ndarray | None = None
    n_skipped: int = 0
    latest: float | None = None

    @classmethod
    def by_id(cls, recommender: Recommender, ids: np.ndarray) -> Asked:
        numbers, task = recommender.data.users.found(ids), recommender.task
        return cls(ids, task.history.queries(numbers), task.hidden, numbers)

    @classmethod
    def with_events(cls, recommender: Recommender, rows: pd.DataFrame) -> Asked:
        """The users of `rows`, with these events added to any that the run has of them.

        `rows` has `user_id` and `item_id` as text, and may have `rating`, and `timestamp` on the run's clock.
        A row whose `passes` is False is only left out of the lists.
        """
        data, task = recommender.data, recommender.task
        codes, ids = pd.factorize(rows["user_id"].to_numpy(object))
        numbers, shape = data.users.found(ids), (len(ids), len(data.items))
        earlier, held_out = (
            Events.of_queries(part.queries(numbers), shape[1]) for part in (task.history, task.held_out)
        )
        given = as_events(task, rows, (codes, data.items.found(rows["item_id"].to_numpy(object))), shape)
        is_kept = (given.items > 0) & rows["passes"].to_numpy()
        kept = given.take(is_kept)
        history = task.as_asked(earlier.followed_by(task.new_among(kept, earlier, "the history")))

        everything = Events.joined(held_out, earlier, given)
        if not task.allows_repeats:
            hidden = everything.had
        else:
            hidden = (
                everything.last_disliked()
                if task.history.has_dislikes or everything.are_weights
                else PairSet.empty(shape)
            )
        owners = np.arange(len(ids))
        lacks_time = rows["timestamp"].isna().to_numpy() if "timestamp" in rows else True
        return cls(
            ids,
            replace(history.queries(owners), users=numbers),
            hidden,
            owners,
            task.is_unmeasured(np.bincount(codes[is_kept & lacks_time], minlength=len(ids))),
            int((given.items == 0).sum()),
            float(np.fmax(kept.last_time, task.last_time)),
        )

    @property
    def by_history(self) -> bool:
        return self.is_unmeasured is not None

    def __getitem__(self, rows: np.ndarray | slice) -> Asked:
        return replace(self, ids=self.ids[rows], queries=self.queries[rows], owners=self.owners[rows])

    def cases(self, recommender: Recommender) -> Iterator[tuple[np.ndarray, CalibratedScorer | None]]:
        """Some users' positions, with the scorer that is calibrated for them; None if nothing is known of them."""
        counts, users = self.queries.history.counts, self.queries.users
        if self.by_history or recommender.scorers.all_by_history:
            scorers, is_usual = recommender.history_scorers, counts >= recommender.calibration.shortest_usual
            is_measured = (
                np.ones(len(users), bool) if self.is_unmeasured is None else ~self.is_unmeasured[self.owners]
            )
            is_in_visit = self.by_history and recommender.task.is_in_mid_visit(self.queries)
            is_between_visits = is_measured & np.logical_not(is_in_visit)
            cases = [
                (is_usual & is_between_visits, scorers["usual"]),
                ((counts > 0) & ~is_usual & is_between_visits, scorers["short"]),
                (is_measured & is_in_visit, scorers["mid_visit"]),
                (~is_measured, scorers[None]),
                (counts == 0, None),
            ]
        else:
            is_served = (users > 0) & (users < recommender.data.dataset.user_num)
            cases = [(is_served, recommender.known_scorer), (~is_served, None)]
        return ((np.flatnonzero(is_in_case), scorer) for is_in_case, scorer in cases if is_in_case.any())


def as_events(task: Task, rows: pd.DataFrame, pairs: Places, shape: tuple[int, int]) -> Events:
    """With the columns of the run's own events. One with no time is taken as of the run's last moment."""
    own = task.history

    def column(name: str, own_values: np.ndarray | None, missing: float) -> np.ndarray | None:
        values = rows[name].to_numpy(float) if name in rows else np.full(len(rows), np.nan)
        return None if own_values is None else np.where(np.isnan(values), missing, values)

    ratings = column("rating", own.ratings, 1.0 if own.are_weights else np.nan)
    return Events(
        *pairs, ratings, column("timestamp", own.times, task.last_time), shape, {}, own.as_of, own.are_weights
    )
