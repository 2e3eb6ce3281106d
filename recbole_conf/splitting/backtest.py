"""Where a log is cut for a forecast, and the fold of each cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from recbole_conf.core.clock import DAY, date_of, span_in_words
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.splitting.folds import Fold
from recbole_conf.splitting.later_events import AmongLaterEvents

DEFAULT_HORIZONS = (30 * DAY, 14 * DAY, 7 * DAY, DAY)
HORIZONS_IN_A_LOG, FEWEST_EVENTS = 8, 100
CALIBRATION_WINDOWS = 3
_STRAY_SHARE = 0.01  # the most rows that can be slips of the time


@dataclass(frozen=True)
class Backtest:
    """Four windows of one horizon each end a log.

    The first three calibrate the forecast that is tested on the fourth, and the last three the one that is served.
    """

    end: float
    horizon: float

    @property
    def cut_offs(self) -> list[float]:
        """The moment after which each window starts, the earliest first."""
        return [self.end - back * self.horizon for back in range(CALIBRATION_WINDOWS + 1, 0, -1)]

    def parts(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """Which rows are tested on, which calibrate that test, and which come before both."""
        in_windows, in_last = times > self.cut_offs[0], times > self.cut_offs[-1]
        return {"train": ~in_windows, "valid": in_windows & ~in_last, "test": in_last}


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
    usual = max(
        np.diff(times[len(times) // 2 : 1 - len(late)]).max(initial=0), step
    )  # the longest pause of late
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
    return f"{CALIBRATION_WINDOWS} windows hold only {fewest} relevant events of known users, and need {FEWEST_EVENTS}"


@dataclass(frozen=True)
class Later:
    """Events after a history, by the history's numbers, which are 0 for an id that it lacks.

    Attributes:
        item_codes: A number for each event's item that tells unknown items apart too, and `user_codes` likewise.
    """

    events: Events
    item_codes: np.ndarray
    user_codes: np.ndarray

    def fold(
        self,
        history: Events,
        event: AmongLaterEvents,
        threshold: float | None,
        user_keys: np.ndarray,
        withheld: Events | None = None,
    ) -> Fold:
        """Every user with a history is asked about, since nobody knows who will come back."""
        later = self.events
        of_known_user = history.pairs.counts[later.users] > 0
        none_yet = later.take(np.zeros(0, int))
        fold = Fold(history, none_yet, event, threshold, user_keys, withheld=withheld, asks_everyone=True)
        is_listable = (later.items > 0) & ~fold.hidden.contains(later.users, later.items)

        of_new_items = np.flatnonzero(of_known_user & (later.items == 0) & later.is_hit(threshold))
        shape = later.shape[0], int(self.item_codes.max(initial=0)) + 1
        users, codes = later.users[of_new_items], self.item_codes[of_new_items]
        _, firsts = np.unique(PairSet(users, codes, shape).position(users, codes), return_index=True)
        n_codes = int(self.user_codes.max(initial=0)) + 1
        return replace(
            fold,
            newcomers=replace(later, users=self.user_codes, shape=(n_codes, later.shape[1])).take(
                ~of_known_user
            ),
            outcomes=later.take(of_known_user & is_listable),
            out_of_reach=later.take(of_new_items[firsts]),
        )
