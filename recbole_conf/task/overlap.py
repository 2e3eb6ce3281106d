"""Which events of a later file the run has already, although their times may have been rounded or converted."""

from __future__ import annotations

import numpy as np

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.events import Events

# All times here are whole milliseconds.
_SECOND = 1000
_DAY, _ZONE_STEP = DAY * _SECOND, 900 * _SECOND
_RESOLUTIONS = (_DAY, 3600 * _SECOND, 60 * _SECOND, _SECOND, 1)
_FURTHEST_SHIFT = 26 * 3600 * _SECOND  # between two zones
_FEWEST_TWINS = 3


def resolution_of(seconds: np.ndarray) -> int:
    """In milliseconds: whether these times are whole days, hours, minutes or seconds."""
    times = _milliseconds(seconds[~np.isnan(seconds)])
    return next(step for step in _RESOLUTIONS if not (times % step).any())


def are_dates_alone(seconds: np.ndarray) -> bool:
    return resolution_of(seconds) == _DAY


def are_known(given: Events, own: Events, own_resolution: int, last: float, name: str) -> np.ndarray:
    """For each given event, whether it is one of `own`. Each of those stands for one at most.

    Both have their times in seconds, and `last` is that of the run's last event.

    Raises:
        UserError: Many of the others look like the run's events on another clock.
    """
    times, is_known = _milliseconds(np.asarray(given.times)), np.zeros(len(given), bool)
    step, end = max(resolution_of(np.asarray(given.times)), own_resolution), round(last * _SECOND)
    reach = _FURTHEST_SHIFT + step
    own = own.take(np.asarray(own.times) * _SECOND >= times.min(initial=end + 2 * reach) - reach)
    if not len(own) or times.min() > end + reach:
        return is_known
    own_times, is_found = _milliseconds(np.asarray(own.times)), np.zeros(len(own), bool)
    both = Events.joined(given, own)
    kinds = _codes(both.users, both.items, np.nan_to_num(np.asarray(both.ratings), nan=-1e300))
    kinds, own_kinds = kinds[: len(given)], kinds[len(given) :]

    is_in_time = times < end + own_resolution + 30 * _SECOND  # which rounding to minutes may add
    for offset in (0, step // 2):  # cut off, and rounded
        rows, own_rows = np.flatnonzero(is_in_time & ~is_known), np.flatnonzero(~is_found)
        keys = _codes(
            np.r_[kinds[rows], own_kinds[own_rows]],
            (np.r_[times[rows], own_times[own_rows]] + offset) // step,
        )
        is_known[rows] = _are_matched(keys[: len(rows)], keys[len(rows) :])
        is_found[own_rows] = _are_matched(keys[len(rows) :], keys[: len(rows)])

    shifts = _shifts(kinds[~is_known], times[~is_known], own_kinds[~is_found], own_times[~is_found])
    if _are_shifted(times[~is_known] - end, shifts, step):
        hours = np.median(shifts[np.abs(shifts) <= reach]) / 3600 / _SECOND
        raise UserError(
            f"Events of {name} look like ones that the run has, with times that differ by {hours:+.3g} hours, as in "
            "another zone. They would count twice. Write the times as the run's data did; or, if they are other "
            "events, send the run's own of those days with them."
        )
    return is_known


def _are_shifted(since_end: np.ndarray, shifts: np.ndarray, step: int) -> bool:
    """Whether most new events of the run's own time have a twin near by, or most just after it one a zone away."""

    def are_most(is_twin: np.ndarray, among: np.ndarray) -> bool:
        return bool((is_twin & among).sum() >= max(_FEWEST_TWINS, among.sum() / 2))

    is_near = np.abs(shifts) <= _FURTHEST_SHIFT + step
    zones = np.round(shifts / _ZONE_STEP) * _ZONE_STEP
    is_a_zone_later = (
        is_near & (zones > 0) & (np.abs(shifts - np.where(is_near, zones, 0)) < step) & (step < _ZONE_STEP)
    )
    return are_most(is_near, since_end <= -step) or any(
        are_most(is_a_zone_later & (zones == zone), since_end <= zone)
        for zone in np.unique(zones[is_a_zone_later])
    )


def _shifts(kinds: np.ndarray, times: np.ndarray, own_kinds: np.ndarray, own_times: np.ndarray) -> np.ndarray:
    """How much later each event is than the nearest own one of its user, item and rating; infinite with none."""
    if not len(own_kinds):
        return np.full(len(kinds), np.inf)
    own = np.sort(own_kinds + 1j * own_times)  # complex numbers sort by their real part first
    after = np.searchsorted(own, kinds + 1j * times)
    neighbours = own[np.clip([after - 1, after], 0, len(own) - 1)]
    gaps = np.where(neighbours.real == kinds, times - neighbours.imag, np.inf)
    return np.where(np.abs(gaps[0]) <= np.abs(gaps[1]), gaps[0], gaps[1])


def _are_matched(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each key, whether `others` has one left for it."""
    order, places = np.argsort(keys, kind="stable"), np.empty(len(keys), int)
    places[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return places < np.bincount(others, minlength=keys.max(initial=0) + 1)[keys]


def _codes(*columns: np.ndarray) -> np.ndarray:
    """One number for each distinct row."""
    order, codes = np.lexsort(columns), np.zeros(len(columns[0]), int)
    codes[order[1:]] = np.cumsum(np.any([np.diff(column[order]) != 0 for column in columns], axis=0))
    return codes


def _milliseconds(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * _SECOND).astype(np.int64)
