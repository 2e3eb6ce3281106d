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

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.config.types import span_in_seconds
from recbole_conf.data.clock import date_of, in_seconds, span_in_words
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset, NoRowsLeft
from recbole_conf.data.loading import note_repeats
from recbole_conf.task.backtest import (
    FEWEST_WINDOWS,
    Backtest,
    NoForecast,
    about_stray_end,
    step_of,
    stray_end,
    why_interrupted,
    why_too_thin,
)
from recbole_conf.task.base import Period, chance_that
from recbole_conf.task.event_log import EventLog
from recbole_conf.task.held_out import HeldOut
from recbole_conf.task.horizon import WithinHorizon
from recbole_conf.task.next_item import NextItem
from recbole_conf.task.on_split import OnSplit
from recbole_conf.task.plan import HistoryUse, Plan, Stage, Window
from recbole_conf.task.season import seasonal_factor
from recbole_conf.task.split import Split
from recbole_conf.task.splitters import AfterFirstEvent, ByRatio, LeaveOneOut, Order
from recbole_conf.task.visit import Visit, cut_visits

logger = logging.getLogger(__name__)

_KEPT_WINDOWS = 3  # the latest, which are sampled most fully, and in which a promise must pass
_SAMPLED_IN_OTHERS = 6000


class Forecast(WithinHorizon):
    name = kind = "forecast"
    test_note = (
        "The test figures are of the same forecast, made one horizon earlier and held against what followed."
    )
    trust_in_latest = 0.75

    @classmethod
    def plan(cls, source: Dataset, settings: Settings, use: HistoryUse) -> Plan | None:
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
            plan = cls._backtest(source.passing_value_filters(), settings)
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
    def _backtest(cls, source: Dataset, settings: Settings) -> Plan:
        if source.time_field not in source.inter_feat:
            raise NoForecast(
                f"no column '{source.time_field}' is loaded; TIME_FIELD names the column of times"
            )
        if (seconds := _seconds(source, settings)) is None:
            raise NoForecast("the times are not plainly dates; say what they count, as in --time_unit=days")
        if settings.evaluation.eval_args.mode.of_lists != ("full", "full"):
            raise NoForecast("eval_args.mode samples candidates, and a forecast ranks all items")
        data = settings.data
        backtest = Backtest.of(seconds, str(data.horizon), data.windows, source.location.moments)
        if (moment := stray_end(seconds, step_of(seconds), backtest.horizon)) is not None:
            written = source.inter_feat[source.time_field][seconds <= moment].max()
            flag = f"--val_interval=\"{{{source.time_field}: '(-inf,{written}]'}}\""
            raise UserError(f"{about_stray_end(seconds, moment)}, or leave them out with {flag}.")
        log = EventLog(source, seconds, settings.with_horizon(backtest.horizon), backtest.end)
        chain = cls._windows(log, backtest)
        backtest = replace(backtest, cut_offs=backtest.cut_offs[-len(chain) :])
        if reason := why_too_thin([len(fold.relevant) for stage in chain if (fold := stage.labels)]):
            raise NoForecast(f"{reason}; the last event is at {date_of(log.end)}")
        if untimed := int(np.isnan(seconds).sum()):
            logger.warning(
                "%d rows have no time. No backtest sees them, and the served model takes them as the oldest.",
                untimed,
            )

        first, step = backtest.cut_offs[0], step_of(seconds)
        if silence := why_interrupted(seconds, first, backtest.end, backtest.horizon, step):
            logger.warning("Of the windows' events %s. If some are missing, they pass for misses.", silence)

        *earlier, validated, tested = chain
        turnover = np.mean([fold.share_out_of_reach for stage in chain[:-1] if (fold := stage.labels)])
        further = backtest.staggered(float(turnover), len(tested.data.events))
        # What overlaps the tested window comes after its stage, and teaches only the calibration that is served.
        earlier += [cls._window(log, one, backtest.horizon) for one in further if one < backtest.cut_offs[-2]]
        later = [cls._window(log, one, backtest.horizon) for one in further if one > backtest.cut_offs[-2]]
        served, split = log.at_end()
        stages = [
            *sorted(earlier, key=lambda stage: stage.task.last_time),
            replace(validated, learns_from=range(len(earlier) + 1), valid=validated.labels),
            replace(tested, test=tested.labels),
            *later,
            Stage("", served, cls(split, log.settings), learns_from=range(len(chain) + len(further))),
        ]
        rows = [log.events.users, log.events.items, log.seconds]
        return Plan(_named(stages), partial(log.tables, backtest), partial(_rehearsal, chain[0]), rows)

    @classmethod
    def _windows(cls, log: EventLog, backtest: Backtest) -> list[Stage]:
        """The first third only teach. A window that no rows precede is left out, if it is not needed."""
        count, stages = len(backtest.cut_offs), list[Stage]()
        for number, cut_off in enumerate(backtest.cut_offs):
            is_tested, is_kept = len(stages) >= max(count // 3, 1), count - number <= _KEPT_WINDOWS
            try:
                stages.append(cls._window(log, cut_off, backtest.horizon, is_tested, is_kept))
            except NoRowsLeft:
                if count - number <= (log.settings.data.windows or FEWEST_WINDOWS):
                    raise NoForecast("the filters leave no rows before one of the windows") from None
        return stages

    @classmethod
    def _window(
        cls, log: EventLog, cut_off: float, horizon: float, is_tested: bool = False, is_kept: bool = False
    ) -> Stage:
        data, split = log.at(cut_off)
        task, window = cls(split, log.settings), Window(Period(cut_off, horizon), is_tested)
        fold = replace(
            log.fold(data, task), keeps_lists=is_kept, most_sampled=None if is_kept else _SAMPLED_IN_OTHERS
        )
        if visit := task.at_visit:
            visits = replace(log.fold(data, visit), keeps_lists=is_kept)
            window = replace(window, visits=visits, mid_visits=partial(cut_visits, visits))
        return Stage("", data, task, labels=fold, window=window)

    @cached_property
    def at_visit(self) -> Visit | None:
        return Visit(self.split, self.settings) if self.settings.data.visit_length else None

    @cached_property
    def season(self) -> float:
        return seasonal_factor(self.history, self.horizon)

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        return chance_that(
            f"{self._taking_in_words} {self._period_in_words(latest)}{self._hit_in_words}, "
            "whether or not they come back at all"
        ) + (" For a user with later events, that time starts at their last one." if by_history else "")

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


def _named(stages: Sequence[Stage]) -> list[Stage]:
    named = []
    for number, stage in enumerate(stages, 1):
        purpose = "to serve" if not stage.window else "to test" if stage.window.is_tested else "to calibrate"
        size = f"{len(stage.data.events)} events up to {date_of(stage.task.last_time)}"
        announcement = f"Fit {number} of {len(stages)}, {purpose}: {size}."
        named.append(replace(stage, name=f"window-{number}", announcement=announcement))
    return named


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
