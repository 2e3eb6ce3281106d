"""The event "the user takes the item within the horizon, whether or not they come back".

The model is fitted at the start of each of some windows, and its answers are labelled with what that window then
held. Calibrators learn from those labels, and go with a last fit on the whole log.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from typing_extensions import Self

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.config.types import DAY, span_in_seconds
from recbole_conf.data.arrays import Columns
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.clock import date_of, in_seconds, span_in_words
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset, NoRowsLeft
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.loading import note_repeats
from recbole_conf.task import features
from recbole_conf.task.backtest import Backtest, NoForecast, step_of, why_not_covered, why_too_thin
from recbole_conf.task.base import EventRecord, Period, chance_that
from recbole_conf.task.event_log import EventLog
from recbole_conf.task.features import ItemFeatures
from recbole_conf.task.held_out import HeldOut
from recbole_conf.task.later import LaterBatch
from recbole_conf.task.next_item import NextItem
from recbole_conf.task.on_split import OnSplit
from recbole_conf.task.plan import HistoryUse, Plan, Stage
from recbole_conf.task.split import Split
from recbole_conf.task.splitters import AfterFirstEvent, ByRatio, LeaveOneOut, Order

logger = logging.getLogger(__name__)

WINDOWS = 4
_POPULAR_MEMORY = 0.25  # in horizons
_LAST_SECOND = 2.5e11
_FEW_ROWS, _STRAY_EVENTS = 20, 5


class Forecast(LaterBatch):
    """Its split has every event in `train`, with times in seconds."""

    name = kind = "forecast"
    test_note = (
        "The test figures are of the same forecast, made one horizon earlier and held against what followed."
    )
    is_of_what_follows = spans_fits = True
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

    @classmethod
    def plan(
        cls, source: Dataset, settings: Settings, use: HistoryUse, windows: int = WINDOWS
    ) -> Plan | None:
        """A horizon that was asked for is refused if it cannot be had."""
        is_asked, seconds = settings.data.horizon not in (None, "auto"), _seconds(source, settings)
        if seconds is not None:
            logger.info(
                "The times run from %s to %s.", date_of(np.nanmin(seconds)), date_of(np.nanmax(seconds))
            )
        is_default = settings.data.horizon == "auto" and seconds is not None and not source.location.is_named
        is_of_given_scores = len(source.location.tables) == 1
        if not (is_asked or is_default or is_of_given_scores):
            return None
        try:
            plan = cls._backtest(source.passing_value_filters(), settings, windows)
        except NoForecast as reason:
            if is_of_given_scores:
                raise UserError(f"A forecast cannot be made from these scores: {reason}.") from None
            if is_asked:
                raise UserError(
                    f"A forecast over {settings.data.horizon} cannot be made: {reason}. "
                    "Choose another horizon, or --horizon=none for RecBole's split."
                ) from None
            logger.warning("This run is no forecast, and uses RecBole's split: %s.", reason)
            return None
        _describe(plan)
        return plan

    @classmethod
    def _backtest(cls, source: Dataset, settings: Settings, windows: int) -> Plan:
        if source.time_field not in source.inter_feat:
            raise NoForecast(
                f"no column '{source.time_field}' is loaded; TIME_FIELD names the column of times"
            )
        if (seconds := _seconds(source, settings)) is None:
            raise NoForecast("the times are not plainly dates; say what they count, as in --time_unit=days")
        if settings.evaluation.eval_args.mode.of_lists != ("full", "full"):
            raise NoForecast("eval_args.mode samples candidates, and a forecast ranks all items")
        backtest = Backtest.of(seconds, str(settings.data.horizon), windows, source.location.moments)
        settings = settings.with_horizon(backtest.horizon)
        log = EventLog(source, seconds, settings, backtest.end)

        def stage(number: int, purpose: str, data: Data, split: Split) -> Stage:
            size = f"{len(data.events)} events up to {date_of(data.events.as_of or 0)}"
            announcement = f"Fit {number + 1} of {windows + 1}, {purpose}: {size}."
            return Stage(f"window-{number + 1}", data, cls(split, settings), announcement)

        stages, folds = [], []
        for number, cut_off in enumerate(backtest.cut_offs):
            try:
                one = stage(number, "to test" if number == windows - 1 else "to calibrate", *log.at(cut_off))
            except NoRowsLeft:
                raise NoForecast("the filters leave no rows before one of the windows") from None
            folds.append(log.fold(one.data, one.task, Period(cut_off, backtest.horizon)))
            stages.append(replace(one, labels=folds[-1]))
        if reason := why_too_thin([len(fold.relevant) for fold in folds]):
            raise NoForecast(f"{reason}; the last event is at {date_of(log.end)}")
        if untimed := int(np.isnan(seconds).sum()):
            logger.warning(
                "%d rows have no time. No backtest sees them, and the served model takes them as the oldest.",
                untimed,
            )
        stages[-2] = replace(stages[-2], learns_from=range(windows - 1), valid=folds[-2])
        stages[-1] = replace(stages[-1], test=folds[-1])
        stages.append(replace(stage(windows, "to serve", *log.at_end()), learns_from=range(1, windows)))
        rows = [log.events.users, log.events.items, log.seconds]
        return Plan(stages, partial(log.tables, backtest), partial(_rehearsal, stages[0]), rows)

    @property
    def is_in_time(self) -> bool:
        return True

    @property
    def rivals(self) -> Sequence[str]:
        """Where lists hold only new items, a user's most bought have none to give."""
        has_repeats = self.allows_repeats or self.settings.data.event_kinds
        return ("RecentPop", "MostBought") if has_repeats else ("RecentPop",)

    def item_features(self, history: Events) -> ItemFeatures:
        return features.of_items(history, self.allows_repeats, by_shares=True, horizon=self.horizon)

    def user_features(self, queries: Queries, items: ItemFeatures) -> Columns:
        return features.user_recency(queries, self.horizon, items.span)

    def popularity(self, history: Events) -> np.ndarray:
        return features.recent_shares(history, _POPULAR_MEMORY * self.horizon)

    def period(self, latest: float | None = None) -> Period:
        return Period(self.as_of if latest is None else latest, self.horizon)

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        again = ", again or for the first time," if self.allows_repeats else ""
        when = f"within {span_in_words(self.horizon)} after {date_of(self.period(latest).start)}"
        return chance_that(
            f"the user takes the item{again} {when}{self._hit_in_words}, whether or not they come back at all"
        ) + (" For a user with later events, that time starts at their last one." if by_history else "")

    def record(self) -> EventRecord:
        return {**super().record(), "horizon_days": self.horizon / DAY, "as_of": date_of(self.as_of)}

    @cached_property
    def last_time(self) -> float:
        return self.as_of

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
            limits = np.full(len(moments) - 1, max(self.horizon, usual_pause))
            if len(moments) > _FEW_ROWS:  # a few stray events are suspect after a shorter silence
                limits[-_STRAY_EVENTS:] = max(self.horizon / 4, usual_pause)
            if len(pauses := np.flatnonzero(np.diff(moments) > limits)):
                start, end = map(date_of, moments[pauses[0] : pauses[0] + 2])
                raise UserError(
                    f"Nothing happens from {start} to {end}. Add the events of that time to {name}, "
                    "or mend its times that lie beyond the silence."
                )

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

    @property
    def can_be_put_in_time_order(self) -> bool:
        return False

    @classmethod
    def order_of(cls, settings: Settings) -> str:
        return "forecast"

    @classmethod
    def measured_rows(cls, tables: Callable[[str], pd.DataFrame], settings: Settings) -> pd.DataFrame:
        """Its test table holds all that happened, also to users who had no list and of items that they had."""
        test, earlier = tables("split/test"), pd.concat([tables("split/train"), tables("split/valid")])
        test, earlier = test[test.user_id.isin(tables("topk").user_id)], earlier.dropna(subset="timestamp")
        if settings.evaluation.drop_unseen_items:
            test = test[test.item_id.isin(earlier.item_id)]
        if settings.data.repeatable:
            return test
        later, had = (pd.MultiIndex.from_frame(rows[["user_id", "item_id"]]) for rows in (test, earlier))
        return test[~later.isin(had)]


def _seconds(source: Dataset, settings: Settings) -> np.ndarray | None:
    if source.time_field not in source.inter_feat:
        return None
    return in_seconds(source.inter_feat[source.time_field].to_numpy(), settings.data.time_unit)


def _describe(plan: Plan) -> None:
    whole, settings = plan.served.data.events, plan.settings
    if not settings.data.repeatable:
        hits = whole.take(whole.is_hit(1)) if whole.are_weights else whole
        note_repeats(len(hits) - len(hits.pairs), len(hits))
    logger.info(
        "%s: %d users, %d items and %d events. Forecasting %s ahead; --horizon=none gives RecBole's split.",
        settings.dataset,
        *(size - 1 for size in whole.shape),
        len(whole),
        span_in_words(span_in_seconds(str(settings.data.horizon))),
    )
    if settings.run.refit:
        logger.info("refit changes nothing in a forecast, whose served model has learned every event.")


def _rehearsal(first: Stage, use: HistoryUse) -> Stage:
    """Train on nine tenths of the rows before the earliest cut-off, and validate on the rest.

    Where a model reads sequences, each user's last event there is the rest.
    """
    data, settings = first.data, first.task.settings
    task: OnSplit
    if use.reads_order:
        rule = AfterFirstEvent(LeaveOneOut("valid_only"))
        task = NextItem(Split.of(data.events, rule, Order(True, settings.run.seed), False), settings)
    else:
        split = Split.of(data.dataset.events(), ByRatio([9, 1, 0]), Order(False, settings.run.seed), False)
        task = HeldOut(split, replace(settings, data=settings.data.model_copy(update={"repeatable": False})))
    return Stage(
        "epochs",
        Data.holding(data.dataset, task.split.train),
        task,
        f"Finding the number of epochs, on rows up to {date_of(data.events.as_of or 0)}.",
        stopping=replace(task.valid_fold(data.users), most_measured=None),
    )
