"""Where a log is cut for a forecast, and the fold of each cut."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recbole_conf.core.clock import DAY, span_in_words
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.splitting.folds import Fold
from recbole_conf.splitting.later_events import AmongLaterEvents

DEFAULT_HORIZONS = (30 * DAY, 14 * DAY, 7 * DAY, DAY)
HORIZONS_IN_A_LOG, FEWEST_EVENTS = 8, 100
CALIBRATION_WINDOWS = 3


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


def longest_horizon(span: float) -> float | None:
    """The longest default one that fits often enough into a log of this many seconds."""
    return next((horizon for horizon in DEFAULT_HORIZONS if HORIZONS_IN_A_LOG * horizon <= span), None)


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
        item_codes: A number for each event's item that tells unknown items apart too.
    """

    events: Events
    item_codes: np.ndarray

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
        return replace(
            fold,
            outcomes=later.take(of_known_user & is_listable),
            out_of_reach=later.take(of_new_items[firsts]),
        )
