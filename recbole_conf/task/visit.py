"""The events "the user takes the item during their next visit, given that they have one", and "in the rest of it".

Every forecast has them beside its own, from the same fits. They need not foresee who comes, and so are far steadier.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import span_in_seconds
from recbole_conf.data.arrays import Columns, Places, scrambled, uniform
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.clock import span_in_words
from recbole_conf.data.events import Queries
from recbole_conf.task import features
from recbole_conf.task.backtest import step_of
from recbole_conf.task.base import chance_that
from recbole_conf.task.features import ItemFeatures
from recbole_conf.task.horizon import WithinHorizon
from recbole_conf.task.later import LaterFold

_CUTTING = 30  # a salt
_MOST_SAMPLED = 4000


class Visit(WithinHorizon):
    """A visit is a user's events within `length` of their first one in the period."""

    name = kind = "visit"
    subject, given_in_words = "visits", ", if all these users come"
    speaks_of_ratings = False
    trust_in_latest = 0.5

    @cached_property
    def length(self) -> float:
        """In seconds. Where only dates are known, a visit is a day."""
        asked = span_in_seconds(str(self.settings.data.visit_length))
        return min(max(asked, step_of(np.asarray(self.history.times))), self.horizon)

    @cached_property
    def in_mid_visit(self) -> RestOfVisit:
        return RestOfVisit(self.split, self.settings, is_of_strangers=True)

    def is_in_mid_visit(self, queries: Queries) -> np.ndarray:
        owners, positions = queries.history.entries()
        return np.bincount(owners[queries.ages(positions) < self.length], minlength=len(queries)) > 0

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        kinds = self.settings.data.event_kinds or {}
        start = (
            "come" if any(weight not in ("hit", "hide", 0) for weight in kinds.values()) else "take anything"
        )
        sentence = chance_that(
            f"{self._taking_in_words} during their next visit{self._hit_in_words}, "
            f"given that they have one {self._period_in_words(latest)}"
        )
        sentence += f" A visit lasts {span_in_words(self.length)} from the next time that they {start}."
        if by_history:
            sentence += (
                " For a user whose last event is more recent than that, it is the rest of their visit."
            )
        return sentence

    def about_strangers(self) -> str:
        return "Its confidence is the chance that a new user who comes in that time takes it at their first visit."

    def is_outcome(self, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        first = np.full(users.max(initial=0) + 1, np.inf)
        np.minimum.at(first, users, times)
        return times < first[users] + self.length

    def is_asked(self, users: np.ndarray, came: np.ndarray) -> np.ndarray:
        return np.isin(users, came)

    def outcomes_among(self, rows: pd.DataFrame, names: Catalogues, name: str) -> pd.DataFrame:
        if "timestamp" not in rows:
            raise UserError(f"A visit is told by the events' times, and {name} has none.")
        times = self.on_clock(rows.timestamp.to_numpy(), name)
        return rows[self.is_outcome(pd.factorize(rows.user_id)[0], times)]

    def audited_places(self, lists: pd.DataFrame, rows: pd.DataFrame, users: Catalogue) -> pd.DataFrame:
        return lists[lists.user_id.isin(rows.user_id)]


class RestOfVisit(Visit):
    """It does not take for granted that the user does anything more."""

    def calibrator_features(self, queries: Queries, pairs: Places, items: ItemFeatures) -> Columns:
        return features.visit_so_far(queries, pairs, items.n_items, self.length)

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        return (
            chance_that(
                f"{self._taking_in_words} in the rest of the visit that they are in{self._hit_in_words}, "
                "whether or not they do anything more"
            )
            + f" A visit lasts {span_in_words(self.length)} from its first event."
        )


def cut_visits(visits: LaterFold) -> LaterFold:
    """Each visit is cut after a random event. What came up to there joins the history, and the rest are outcomes.

    Newcomers have visits too. They are numbered after the known users.
    """
    task, (n_known, n_items) = visits.task.in_mid_visit, visits.history.shape
    codes, numbers = np.unique(visits.newcomers.users, return_inverse=True)
    shape = n_known + len(codes), n_items
    keys = np.r_[visits.user_keys, scrambled(np.arange(len(codes), dtype=np.uint64), _CUTTING)]
    newcomers = replace(visits.newcomers, users=n_known + numbers)
    events = replace(visits.returners, shape=shape).followed_by(newcomers)

    # Early cuts are drawn more often, as they are asked about more. A long visit offers more cuts, and so must
    # weigh more: else its length, which nobody knows at the cut, would decide which cuts are learned from.
    sizes = np.bincount(events.users, minlength=shape[0])
    cuts = (sizes + 1) ** uniform(scrambled(keys, int(abs(task.last_time))), _CUTTING)
    is_seen = pd.Series(events.users).groupby(events.users).cumcount().to_numpy() + 1 <= cuts[events.users]
    seen = replace(events.take(is_seen & (events.items > 0)), as_of=visits.history.as_of)
    asked = np.unique(seen.users)
    earlier = replace(visits.history.take(np.isin(visits.history.users, asked)), shape=shape)
    none = events.take(np.zeros(0, int))
    fold = LaterFold(
        task.as_asked(earlier.followed_by(seen)),
        none,
        task,
        keys,
        withheld=visits.withheld and replace(visits.withheld, shape=shape),
        most_sampled=_MOST_SAMPLED,
        keeps_lists=False,
        user_weights=np.log1p(sizes) / np.log1p(sizes[asked]).mean() if len(asked) else None,
        asked=asked,
        returners=none,
        newcomers=none,
    )
    is_listable = (events.items > 0) & ~fold.hidden.contains(events.users, events.items)
    return replace(fold, outcomes=events.take(~is_seen & is_listable & np.isin(events.users, asked)))
