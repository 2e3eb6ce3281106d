"""What the events of a forecast share: they lie within a horizon after the run's moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from typing_extensions import Self

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY, span_in_seconds
from recbole_conf.data.arrays import Columns
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.clock import date_of, in_seconds, span_in_words
from recbole_conf.data.events import Events, Queries
from recbole_conf.task import features
from recbole_conf.task.backtest import about_stray_end, step_of, stray_end, why_not_covered
from recbole_conf.task.base import EventRecord, Period
from recbole_conf.task.features import ItemFeatures
from recbole_conf.task.later import LaterBatch

_POPULAR_MEMORY = 0.25  # in horizons
_LAST_SECOND = 2.5e11


class WithinHorizon(LaterBatch):
    """Its split has every event in `train`, with times in seconds."""

    is_of_what_follows = spans_fits = refits_on_update = True
    speaks_of_hidden_pairs = False  # it was never measured whether a user takes an item again
    # A regular who is cut to one event still comes back as a regular, and so says nothing of a real newcomer.
    rare_lengths = 0.0

    @cached_property
    def horizon(self) -> float:
        return span_in_seconds(str(self.settings.data.horizon))

    @property
    def as_of(self) -> float:
        """The moment from which it looks ahead."""
        assert self.history.as_of is not None
        return self.history.as_of

    @property
    def is_in_time(self) -> bool:
        return True

    @property
    def rivals(self) -> Sequence[str]:
        """Where lists hold only new items, a user's most bought have none to give."""
        has_repeats = self.allows_repeats or self.settings.data.event_kinds
        return ("RecentPop", "MostBought") if has_repeats else ("RecentPop",)

    def item_features(self, history: Events) -> ItemFeatures:
        return features.of_items(
            history, self.allows_repeats, True, self.horizon, self.settings.data.heavy_users
        )

    def user_features(self, queries: Queries, items: ItemFeatures) -> Columns:
        return features.user_recency(queries, self.horizon, items.span)

    def popularity(self, history: Events) -> np.ndarray:
        return features.recent_shares(history, _POPULAR_MEMORY * self.horizon, self.settings.data.heavy_users)

    def period(self, latest: float | None = None) -> Period:
        return Period(self.as_of if latest is None else latest, self.horizon)

    @property
    def _taking_in_words(self) -> str:
        return f"the user takes the item{', again or for the first time,' if self.allows_repeats else ''}"

    def _period_in_words(self, latest: float | None) -> str:
        return f"within {span_in_words(self.horizon)} after {date_of(self.period(latest).start)}"

    def record(self) -> EventRecord:
        return {**super().record(), "horizon_days": self.horizon / DAY, "as_of": date_of(self.as_of)}

    @cached_property
    def last_time(self) -> float:
        return self.as_of

    def in_seconds(self, times: np.ndarray) -> np.ndarray:
        return times

    def on_clock(self, times: np.ndarray, name: str) -> np.ndarray:
        if (seconds := in_seconds(times.astype(float), self.settings.data.time_unit)) is None:
            raise UserError(f"The times of {name} are not dates, as those of the run's data are.")
        if np.nanmax(np.abs(seconds)) > _LAST_SECOND:
            raise UserError(f"A time of {name} lies beyond the year 9999. Write all in one unit.")
        return seconds

    def check_update(self, rows: pd.DataFrame, name: str) -> None:
        """It looks ahead from the last event and takes rates since the first, so one mistyped date moves all."""
        if "timestamp" not in rows or rows.timestamp.isna().any():
            raise UserError(f"A forecast needs the time of every event, and {name} lacks some.")
        own, times = np.unique(np.asarray(self.history.times)), rows.timestamp.to_numpy()
        usual_pause = 3 * np.diff(own[len(own) // 2 :]).max(initial=0)
        before, after = np.r_[own[0], times[times < own[0]]], np.r_[self.as_of, times[times > self.as_of]]
        for moments in (np.sort(before), np.sort(after)):
            if len(pauses := np.flatnonzero(np.diff(moments) > max(self.horizon, usual_pause))):
                start, end = map(date_of, moments[pauses[0] : pauses[0] + 2])
                raise UserError(
                    f"Nothing happens from {start} to {end}. Add the events of that time to {name}, "
                    "or mend its times that lie beyond the silence."
                )
        whole = np.r_[np.asarray(self.history.times), times[times > self.as_of]]
        if (moment := stray_end(whole, step_of(whole), self.horizon)) is not None and moment >= self.as_of:
            raise UserError(f"{about_stray_end(whole, moment)}, or add the missing events to {name}.")

    def without_repeats(self, later: Events, earlier: Events) -> Events:
        """Every event counts."""
        return later

    def as_asked(self, histories: Events) -> Events:
        """A forecast looks ahead from the run's moment, or from a user's last event if that is later.

        Only ages are read, so such a user's events are moved back until the last falls on the run's moment.
        """
        times, last = np.asarray(histories.times), np.full(histories.shape[0], self.as_of)
        np.maximum.at(last, histories.users, times)
        return replace(histories, times=times - (last - self.as_of)[histories.users])

    def is_unmeasured(self, untimed_events: np.ndarray) -> np.ndarray:
        """With several it is unknown how lately the user was active, and so is their chance of coming back."""
        return untimed_events > 1

    def followed_by(self, events: Events, left_out: Events) -> Self:
        now = float(np.max(np.asarray(events.times), initial=self.as_of))
        return super().followed_by(replace(events, as_of=now), left_out)

    def is_audited(self, rows: pd.DataFrame, users: np.ndarray, name: str) -> np.ndarray:
        times, period = self.on_clock(rows.timestamp.to_numpy(), name), self.period()
        if lack := why_not_covered(
            times, period.start, period.length, step_of(np.asarray(self.history.times))
        ):
            raise UserError(
                f"The forecast is for the {span_in_words(period.length)} from {date_of(period.start)} to "
                f"{date_of(period.end)}. The events of {name} do not cover that horizon: {lack}. "
                "Give all of its events; earlier and later ones may be there too."
            )
        return (times > period.start) & (times <= period.end)

    def audited_places(self, lists: pd.DataFrame, rows: pd.DataFrame, users: Catalogue) -> pd.DataFrame:
        if "timestamp" not in rows:
            raise UserError("A forecast's lists are about a period, so the events need a column of times.")
        return super().audited_places(lists, rows, users)

    def are_all_events(self, rows: pd.DataFrame) -> bool:
        return "timestamp" in rows
