"""Where a log is cut for a forecast, and why it sometimes cannot be."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY, span_in_seconds
from recbole_conf.data.clock import date_of, span_in_words

logger = logging.getLogger(__name__)

DEFAULT_HORIZONS = (30 * DAY, 14 * DAY, 7 * DAY, DAY)
HORIZONS_IN_A_LOG, FEWEST_EVENTS = 8, 100
FEWEST_WINDOWS, _MOST_WINDOWS = 4, 8  # unless the setting `windows` says otherwise
_HORIZONS_BEFORE = 3  # the earliest window
_ROWS_IN_ALL = 6_000_000  # the budget: the events of all the windows' fits, added up
_MOST_BETWEEN = 4  # staggered cut-offs between two others
_WEEK = 7 * DAY
_LONGEST_SILENCE = 0.1  # before the last scores, as a share of the horizon
_LEAST_SLACK, _MOST_SLACK = 0.02, 0.1  # of the horizon, by which the events may start late or end early
_LONGEST_PAUSE = 1 / 3  # of the horizon
_SLOWER_PAUSE, _SLOWER_RUN = 3, 6  # times the slowest before: a stray row, and several
_STRAY_SHARE = 0.01  # the most rows that can be slips of the time


class NoForecast(Exception):
    """The data cannot support one. The argument says why."""


@dataclass(frozen=True)
class Backtest:
    """Windows of one horizon each, at the end of a log.

    Attributes:
        cut_offs: The moments after which they start. These windows do not overlap.
        spare_rows: How many more events the budget lets further fits have, in all.
    """

    end: float
    horizon: float
    cut_offs: Sequence[float]
    spare_rows: int = 0

    @classmethod
    def of(cls, seconds: np.ndarray, horizon: str, windows: int | None, moments: Sequence[float]) -> Backtest:
        """`moments` are those at which given scores were made, if any. Windows then start at those."""
        last, step = float(np.nanmax(seconds)), step_of(seconds)
        span = last - start_of(seconds)
        fewest, most = windows or FEWEST_WINDOWS, windows or _MOST_WINDOWS
        if horizon != "auto":
            length = span_in_seconds(horizon)
        elif len(moments) > 1:
            length = float(np.diff(moments[-fewest - 1 :]).min())
        else:
            length = longest_horizon(span, step) or DAY
        if reason := why_too_short(span, length) or why_uneven(step, length):
            raise NoForecast(reason)
        if moments:
            *cut_offs, end = _far_enough_apart(moments, length, fewest + 1, most + 1)
            _require_events_up_to(end, last, max(_LONGEST_SILENCE * length, step))
            return cls(end, length, cut_offs)

        # Lists are made on every day of the week, so the cut-offs must not all share one.
        stride = length + DAY * (length % _WEEK == 0 and step <= DAY)
        latest_first = last - length - stride * np.arange(most)
        has_history = latest_first >= last - span + _HORIZONS_BEFORE * length
        if windows:
            if not has_history.all():
                raise UserError(
                    f"windows is {windows}, and this log has room for {has_history.sum()} "
                    f"of {span_in_words(length)}. Ask for fewer, or for a shorter horizon."
                )
            return cls(last, length, latest_first[::-1].tolist())
        rows = np.cumsum([np.count_nonzero(seconds <= cut_off) for cut_off in latest_first])
        count = max(int(np.count_nonzero(has_history & (rows <= _ROWS_IN_ALL))), fewest)
        spare_rows = max(_ROWS_IN_ALL - int(rows[count - 1]), 0) if step <= DAY else 0
        return cls(last, length, latest_first[:count][::-1].tolist(), spare_rows)

    def staggered(self, turnover: float, rows: int) -> list[float]:
        """Further cut-offs between these, whole days apart, for a catalogue in which a few items decide each window.

        Args:
            turnover: The share of a window's events that are of items which did not exist at its start.
            rows: The most events that a fit at one of them has.
        """
        gaps = list(pairwise(self.cut_offs))
        in_each = min(int(_MOST_BETWEEN * turnover), self.spare_rows // (rows * len(gaps)))
        found = {
            start + round((end - start) * part / (in_each + 1) / DAY) * DAY
            for start, end in gaps
            for part in range(1, in_each + 1)
        }
        return sorted(found - set(self.cut_offs))

    def parts(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """Which rows are tested on, which calibrate that test, and which come before both."""
        in_windows, in_last = times > self.cut_offs[0], times > self.cut_offs[-1]
        return {"train": ~in_windows, "valid": in_windows & ~in_last, "test": in_last}


def _far_enough_apart(moments: Sequence[float], horizon: float, fewest: int, most: int) -> list[float]:
    """The latest that lie a horizon or more apart."""
    chosen = [moments[-1]]
    for moment in reversed(moments):
        if len(chosen) < most and chosen[0] - moment >= horizon - 1e-3:
            chosen.insert(0, moment)
    if len(chosen) < fewest:
        raise NoForecast(
            f"it needs {fewest} times in as_of that lie {span_in_words(horizon)} or more apart, "
            f"and they have {len(chosen)}"
        )
    return chosen


def _require_events_up_to(end: float, last: float, slack: float) -> None:
    if end - last > slack:
        raise NoForecast(
            f"the log ends at {date_of(last)}, before the last as_of, {date_of(end)}, "
            "so the missing days would pass for misses"
        )
    if last > end:
        logger.warning("The events after the last as_of, %s, are not used.", date_of(end))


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


def stray_end(seconds: np.ndarray, step: float, horizon: float) -> float | None:
    """The moment after which only a few rows follow, far more slowly than any so many came before.

    They would make a long silence of the last windows, and so every confidence far too low.
    """
    times = np.sort(seconds[~np.isnan(seconds)])
    most = int(_STRAY_SHARE * len(times)) + 1
    usual, late = times[len(times) // 2 : -most], times[-most - 1 :]
    if len(usual) <= most:
        return None
    for count in np.unique(np.geomspace(1, most, 12).astype(int)):
        slowest = max((usual[count:] - usual[:-count]).max(), step) * (
            _SLOWER_PAUSE if count == 1 else _SLOWER_RUN
        )
        if len(slow := np.flatnonzero(late[count:] - late[:-count] > max(horizon / 4, slowest))):
            pauses = np.diff(late[slow[0] : slow[0] + count + 1])
            return float(late[slow[0] + np.argmax(pauses > pauses.max() / 2)])
    return None


def about_stray_end(seconds: np.ndarray, moment: float) -> str:
    return (
        f"After {date_of(moment)} only {np.count_nonzero(seconds > moment)} rows follow, up to "
        f"{date_of(np.nanmax(seconds))}. The days between would pass for misses. Mend or remove those rows"
    )


def why_too_short(span: float, horizon: float) -> str | None:
    if HORIZONS_IN_A_LOG * horizon <= span:
        return None
    return (
        f"the log spans {span_in_words(span)}, and a horizon of {span_in_words(horizon)} "
        f"must fit into it {HORIZONS_IN_A_LOG} times"
    )


def why_too_thin(events_by_window: list[int]) -> str | None:
    """The last window is left aside, since its test rests on the others."""
    fewest = sum(events_by_window[:-1])
    if fewest >= FEWEST_EVENTS:
        return None
    windows = len(events_by_window) - 1
    return f"{windows} windows hold only {fewest} relevant events of known users, and need {FEWEST_EVENTS}"


def why_not_covered(times: np.ndarray, start: float, horizon: float, step: float) -> str | None:
    """Missing days would pass for misses. `step` is what the times move by, such as a day."""
    end = start + horizon
    inside = np.unique(times[(times > start) & (times <= end)])
    slack = np.clip(np.diff(inside).max(initial=0), _LEAST_SLACK * horizon, _MOST_SLACK * horizon)
    if times.min() > start + max(slack, step) or times.max() < end - slack:
        return f"they run from {date_of(times.min())} to {date_of(times.max())}"
    return why_interrupted(inside, start, end, horizon, step)


def why_interrupted(times: np.ndarray, start: float, end: float, horizon: float, step: float) -> str | None:
    """Whether a long silence lies between those two moments."""
    moments = np.r_[start, np.unique(times[(times > start) & (times <= end)]), end]
    longest = np.diff(moments).argmax()
    if len(moments) == 2 or moments[longest + 1] - moments[longest] > max(_LONGEST_PAUSE * horizon, step):
        return f"there is none between {date_of(moments[longest])} and {date_of(moments[longest + 1])}"
    return None
