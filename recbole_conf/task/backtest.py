"""Where a log is cut for a forecast, and why it sometimes cannot be."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from recbole_conf.config.types import DAY, span_in_seconds
from recbole_conf.data.clock import date_of, span_in_words

logger = logging.getLogger(__name__)

DEFAULT_HORIZONS = (30 * DAY, 14 * DAY, 7 * DAY, DAY)
HORIZONS_IN_A_LOG, FEWEST_EVENTS = 8, 100
_LONGEST_SILENCE = 0.1  # before the last scores, as a share of the horizon
_LEAST_SLACK, _MOST_SLACK = 0.02, 0.1  # of the horizon, by which the events may start late or end early
_LONGEST_PAUSE = 1 / 3  # of the horizon
_STRAY_SHARE = 0.01  # the most rows that can be slips of the time


class NoForecast(Exception):
    """The data cannot support one. The argument says why."""


@dataclass(frozen=True)
class Backtest:
    """Windows of one horizon each, at the end of a log. `cut_offs` are the moments after which they start.

    All but the last calibrate the forecast that is tested on the last, and all but the first the one that is served.
    """

    end: float
    horizon: float
    cut_offs: Sequence[float]

    @classmethod
    def of(cls, seconds: np.ndarray, horizon: str, windows: int, moments: Sequence[float]) -> Backtest:
        """`moments` are those at which given scores were made, if any. Windows then start at those."""
        last, step = float(np.nanmax(seconds)), step_of(seconds)
        span = last - start_of(seconds)
        if horizon != "auto":
            length = span_in_seconds(horizon)
        elif len(moments) > 1:
            length = float(np.diff(moments[-windows - 1 :]).min())
        else:
            length = longest_horizon(span, step) or DAY
        reason = (
            why_too_short(span, length) or why_uneven(step, length) or why_end_is_stray(seconds, step, length)
        )
        if reason:
            raise NoForecast(reason)
        if not moments:
            return cls(last, length, [last - back * length for back in range(windows, 0, -1)])
        *cut_offs, end = _far_enough_apart(moments, length, windows + 1)
        if end - last > max(_LONGEST_SILENCE * length, step):
            raise NoForecast(
                f"the log ends at {date_of(last)}, before the last as_of, {date_of(end)}, "
                "so the missing days would pass for misses"
            )
        if last > end:
            logger.warning("The events after the last as_of, %s, are not used.", date_of(end))
        return cls(end, length, cut_offs)

    def parts(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """Which rows are tested on, which calibrate that test, and which come before both."""
        in_windows, in_last = times > self.cut_offs[0], times > self.cut_offs[-1]
        return {"train": ~in_windows, "valid": in_windows & ~in_last, "test": in_last}


def _far_enough_apart(moments: Sequence[float], horizon: float, count: int) -> list[float]:
    """The latest `count` that lie a horizon or more apart."""
    chosen = [moments[-1]]
    for moment in reversed(moments):
        if len(chosen) < count and chosen[0] - moment >= horizon - 1e-3:
            chosen.insert(0, moment)
    if len(chosen) < count:
        raise NoForecast(
            f"it needs {count} times in as_of that lie {span_in_words(horizon)} or more apart, "
            f"and they have {len(chosen)}"
        )
    return chosen


def start_of(seconds: np.ndarray) -> float:
    """The log's first time, but for a few that lie further before the rest than those span, such as a time of 0."""
    times = np.sort(seconds[~np.isnan(seconds)])
    early = times[: int(_STRAY_SHARE * len(times)) + 1]
    jumps = np.flatnonzero(np.diff(early) > times[-1] - early[1:])
    return float(early[jumps[-1] + 1] if len(jumps) else times[0])


def step_of(seconds: np.ndarray) -> float:
    """The seconds in whose multiples the times move: a day for dates alone."""
    return float(np.gcd.reduce(np.diff(np.unique(seconds[~np.isnan(seconds)]).astype(np.int64)), initial=0))


def longest_horizon(span: float, step: float) -> float | None:
    """The longest default one that suits a log of this many seconds, whose times move by `step`."""
    suits = (not (why_too_short(span, horizon) or why_uneven(step, horizon)) for horizon in DEFAULT_HORIZONS)
    return next(compress(DEFAULT_HORIZONS, suits), None)


def why_uneven(step: float, horizon: float) -> str | None:
    """Windows would then hold differing numbers of steps."""
    if step < horizon / 100 or horizon % step == 0:
        return None
    return f"the times move in steps of {span_in_words(step)}, and {span_in_words(horizon)} is no multiple of that"


def why_end_is_stray(seconds: np.ndarray, step: float, horizon: float) -> str | None:
    """A mistyped late time would make a long silence of the last windows, and so every confidence far too low."""
    times = np.sort(seconds[~np.isnan(seconds)])
    late = times[-int(_STRAY_SHARE * len(times)) - 2 :]
    # The longest pause of late.
    usual = max(np.diff(times[len(times) // 2 : 1 - len(late)]).max(initial=0), step)
    if not len(pauses := np.flatnonzero(np.diff(late) > max(horizon / 4, 3 * usual))):
        return None
    return (
        f"nothing happens from {date_of(late[pauses[0]])} to {date_of(late[pauses[0] + 1])}, and only "
        f"{len(late) - pauses[0] - 1} rows follow; mend or remove those if their times are wrong"
    )


def why_too_short(span: float, horizon: float) -> str | None:
    if HORIZONS_IN_A_LOG * horizon <= span:
        return None
    return (
        f"the log spans {span_in_words(span)}, and a horizon of {span_in_words(horizon)} "
        f"must fit into it {HORIZONS_IN_A_LOG} times"
    )


def why_too_thin(events_by_window: list[int]) -> str | None:
    fewest = min(sum(events_by_window[:-1]), sum(events_by_window[1:]))
    if fewest >= FEWEST_EVENTS:
        return None
    windows = len(events_by_window) - 1
    return f"{windows} windows hold only {fewest} relevant events of known users, and need {FEWEST_EVENTS}"


def why_not_covered(times: np.ndarray, start: float, horizon: float, step: float) -> str | None:
    """Missing days would pass for misses. `step` is what the times move by, such as a day."""
    end = start + horizon
    inside = np.unique(times[(times > start) & (times <= end)])
    slack = np.clip(np.diff(inside).max(initial=0), _LEAST_SLACK * horizon, _MOST_SLACK * horizon)
    moments = np.r_[start, inside, end]
    longest = np.diff(moments).argmax()
    if times.min() > start + max(slack, step) or times.max() < end - slack:
        return f"they run from {date_of(times.min())} to {date_of(times.max())}"
    if not len(inside) or moments[longest + 1] - moments[longest] > max(_LONGEST_PAUSE * horizon, step):
        return f"there is none between {date_of(moments[longest])} and {date_of(moments[longest + 1])}"
    return None
