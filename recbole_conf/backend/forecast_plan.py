"""Whether a run forecasts, with what horizon, and on which windows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recbole_conf.backend.dataset import Dataset, NoRowsLeft
from recbole_conf.backend.event_log import EventLog, Snapshot, Window
from recbole_conf.core.clock import DAY, date_of, in_seconds, span_in_seconds, span_in_words
from recbole_conf.core.errors import UserError
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting import backtest
from recbole_conf.splitting.backtest import Backtest

logger = logging.getLogger(__name__)

_MOMENTS = backtest.CALIBRATION_WINDOWS + 2  # also one to test, and one to serve
_LONGEST_SILENCE = 0.1  # before the last scores, as a share of the horizon


@dataclass(frozen=True)
class ForecastPlan:
    """The backtest's four windows, the earliest first, and the whole log for the model that is served."""

    log: EventLog
    backtest: Backtest
    windows: list[Window]
    whole: Snapshot


@dataclass(frozen=True)
class _GivenBacktest(Backtest):
    """Its windows start when scores were made, so there may be gaps between them."""

    starts: Sequence[float]

    @property
    def cut_offs(self) -> list[float]:
        return list(self.starts)


class _NoForecast(Exception):
    """The data cannot support one. The argument says why."""


def plan_forecast(source: Dataset, settings: Settings) -> ForecastPlan | None:
    """None for a run on RecBole's split. A horizon that was asked for is refused if it cannot be had."""
    is_asked, seconds = settings.data.horizon not in (None, "auto"), _seconds(source, settings)
    if seconds is not None:
        logger.info("The times run from %s to %s.", date_of(np.nanmin(seconds)), date_of(np.nanmax(seconds)))
    is_default = settings.data.horizon == "auto" and seconds is not None and not source.location.is_named
    is_of_given_scores = len(source.location.tables) == 1
    if not (is_asked or is_default or is_of_given_scores):
        return None
    try:
        return _plan(source.passing_value_filters(), settings)
    except _NoForecast as reason:
        if is_of_given_scores:
            raise UserError(f"A forecast cannot be made from these scores: {reason}.") from None
        if is_asked:
            raise UserError(
                f"A forecast over {settings.data.horizon} cannot be made: {reason}. "
                "Choose another horizon, or --horizon=none for RecBole's split."
            ) from None
        logger.warning("This run is no forecast, and uses RecBole's split: %s.", reason)
        return None


def _seconds(source: Dataset, settings: Settings) -> np.ndarray | None:
    if source.time_field not in source.inter_feat:
        return None
    return in_seconds(source.inter_feat[source.time_field].to_numpy(), settings.data.time_unit)


def _at_moments(moments: Sequence[float], horizon: float, last_event: float, step: float) -> Backtest:
    """The latest of the moments that lie a horizon or more apart."""
    chosen = [moments[-1]]
    for moment in reversed(moments):
        if len(chosen) < _MOMENTS and chosen[0] - moment >= horizon - 1e-3:
            chosen.insert(0, moment)
    if len(chosen) < _MOMENTS:
        raise _NoForecast(
            f"it needs {_MOMENTS} times in as_of that lie {span_in_words(horizon)} or more apart, "
            f"and they have {len(chosen)}"
        )
    end = chosen.pop()
    if end - last_event > max(_LONGEST_SILENCE * horizon, step):
        raise _NoForecast(
            f"the log ends at {date_of(last_event)}, before the last as_of, {date_of(end)}, "
            "so the missing days would pass for misses"
        )
    if last_event > end:
        logger.warning("The events after the last as_of, %s, are not used.", date_of(end))
    return _GivenBacktest(end, horizon, chosen)


def _plan(source: Dataset, settings: Settings) -> ForecastPlan:
    if source.time_field not in source.inter_feat:
        raise _NoForecast(f"no column '{source.time_field}' is loaded; TIME_FIELD names the column of times")
    if (seconds := _seconds(source, settings)) is None:
        raise _NoForecast("the times are not plainly dates; say what they count, as in --time_unit=days")
    if settings.evaluation.eval_args.mode.of_lists != ("full", "full"):
        raise _NoForecast("eval_args.mode samples candidates, and a forecast ranks all items")
    span, step = float(np.nanmax(seconds)) - backtest.start_of(seconds), backtest.step_of(seconds)
    moments = source.location.moments
    if settings.data.horizon == "auto" and len(moments) > 1:
        horizon = float(np.diff(moments[-_MOMENTS:]).min())
    elif settings.data.horizon == "auto":
        horizon = backtest.longest_horizon(span, step) or DAY
    else:
        horizon = span_in_seconds(str(settings.data.horizon))
    reason = backtest.why_too_short(span, horizon) or backtest.why_uneven(step, horizon)
    if reason := reason or backtest.why_end_is_stray(seconds, step, horizon):
        raise _NoForecast(reason)

    last = float(np.nanmax(seconds))
    cuts = _at_moments(moments, horizon, last, step) if moments else Backtest(last, horizon)
    log = EventLog(source, seconds, settings, cuts.end)
    try:
        windows = [log.window(cut_off, horizon) for cut_off in cuts.cut_offs]
    except NoRowsLeft:
        raise _NoForecast("the filters leave no rows before one of the windows") from None
    if reason := backtest.why_too_thin([len(window.fold.relevant) for window in windows]):
        raise _NoForecast(f"{reason}; the last event is at {date_of(log.end)}")
    if untimed := int(np.isnan(seconds).sum()):
        logger.warning(
            "%d rows have no time. No backtest sees them, and the served model takes them as the oldest.",
            untimed,
        )
    return ForecastPlan(log, cuts, windows, log.at_end())
