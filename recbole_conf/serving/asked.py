"""The users whom a request is about: known ones by their ids, or any by their events."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.core.queries import Queries
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import as_events, without_repeats

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Asked:
    """One entry for each user.

    Attributes:
        ids: As they were given.
        hidden: The pairs that no list holds. A user's are those of their entry in `owners`.
        by_history: Whether they are scored by their histories, and not as the users whom the model knows.
        n_skipped: How many of the given events were of items that the run does not know.
        is_untimed: For a forecast, whether several of their events came with no time. It is then unknown how
            lately they were active, and so is their chance of coming back.
    """

    ids: np.ndarray
    queries: Queries
    hidden: PairSet
    owners: np.ndarray
    by_history: bool = False
    n_skipped: int = 0
    is_untimed: np.ndarray | None = None

    @classmethod
    def by_id(cls, fitted: Fitted, ids: np.ndarray) -> Asked:
        numbers = fitted.names.users.found(ids)
        return cls(ids, fitted.split.history.queries(numbers), fitted.hidden, numbers)

    @classmethod
    def with_events(cls, fitted: Fitted, rows: pd.DataFrame) -> Asked:
        """The users of `rows`, with these events added to any that the run has of them.

        `rows` has `user_id` and `item_id` as text, and may have `rating`, and `timestamp` on the run's clock.
        A row whose `passes` is False is only left out of the lists.
        """
        fitted.require_histories()
        own, names = fitted.split.history, fitted.names
        codes, ids = pd.factorize(rows["user_id"].to_numpy(object))
        numbers, shape = names.users.found(ids), (len(ids), own.shape[1])
        earlier, held_out = (
            Events.of_queries(part.queries(numbers), shape[1]) for part in (own, fitted.held_out)
        )
        given = as_events(fitted, rows, codes, names.items.found(rows["item_id"].to_numpy(object)), own)
        given = replace(given, shape=shape)
        is_kept = (given.items > 0) & (rows["passes"].to_numpy() if "passes" in rows else True)
        later = given.take(is_kept).not_in(earlier, may_repeat=fitted.split.is_of_next_items)
        history = _as_of_their_last(earlier.followed_by(without_repeats(fitted, later, earlier)))
        everything = Events.joined(held_out, earlier, given)
        if not fitted.recommender.event.allows_repeats:
            hidden = everything.had
        else:
            hidden = everything.rated_below_one() if own.has_dislikes else PairSet.empty(shape)
        owners = np.arange(len(ids))
        queries = replace(history.queries(owners), users=numbers)
        is_untimed = None
        if own.as_of is not None:
            lacks_time = rows["timestamp"].isna().to_numpy() if "timestamp" in rows else True
            is_untimed = np.bincount(codes[is_kept & lacks_time], minlength=len(ids)) > 1
        return cls(ids, queries, hidden, owners, True, int((given.items == 0).sum()), is_untimed)

    def __getitem__(self, rows: np.ndarray | slice) -> Asked:
        return replace(self, ids=self.ids[rows], queries=self.queries[rows], owners=self.owners[rows])

    def cases(self, fitted: Fitted) -> Iterator[tuple[np.ndarray, CalibratedRecommender | None]]:
        """Some users' positions, with the recommender that is calibrated for them; None if nothing is known of them."""
        counts = self.queries.history.counts
        if self.by_history or fitted.scores_everyone_by_history:
            shortest = fitted.history_calibration.shortest_usual
            is_untimed = (
                np.zeros(len(counts), bool) if self.is_untimed is None else self.is_untimed[self.owners]
            )
            cases = [
                ((counts >= shortest) & ~is_untimed, "usual"),
                ((counts > 0) & (counts < shortest) & ~is_untimed, "short"),
                (is_untimed, "untimed"),
                (counts == 0, None),
            ]
        else:
            is_served = (self.queries.users > 0) & (self.queries.users < fitted.dataset.user_num)
            cases = [(is_served, "known"), (~is_served, None)]
        for is_in_case, case in cases:
            if is_in_case.any():
                yield np.flatnonzero(is_in_case), fitted.recommender_for(case) if case else None


def _as_of_their_last(history: Events) -> Events:
    """A forecast looks ahead from the run's moment, or from a user's last event if that is later.

    Only ages are read, so such a user's events are moved back until the last falls on the run's moment.
    """
    if history.as_of is None or history.times is None:
        return history
    last = np.full(history.shape[0], history.as_of)
    np.maximum.at(last, history.users, history.times)
    return replace(history, times=history.times - (last - history.as_of)[history.users])


def asked_by_history(fitted: Fitted, rows: pd.DataFrame) -> Asked:
    """As `Asked.with_events`, and it says what was skipped."""
    asked = Asked.with_events(fitted, rows)
    if asked.n_skipped == len(rows) > 20:
        raise UserError(
            f"The run knows no item of the history, such as '{rows['item_id'].iloc[0]}'. "
            f"Its own are written like '{fitted.names.items.ids[1]}'."
        )
    if asked.n_skipped:
        logger.warning(
            "Skipped %d of %d events of the history, whose items the run does not know.",
            asked.n_skipped,
            len(rows),
        )
    if asked.is_untimed is not None and asked.is_untimed.any():
        logger.warning(
            "confidence is empty for %d users with several events that have no time: a forecast rests on how "
            "lately a user came. Add the times to the history.",
            asked.is_untimed.sum(),
        )
    return asked
