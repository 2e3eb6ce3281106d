"""Which events of a later file the run has already, although their times may have been rounded or converted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.events import Events

# All times here are whole milliseconds.
_SECOND = 1000
_DAY, _HOUR, _ZONE_STEP = DAY * _SECOND, 3600 * _SECOND, 900 * _SECOND
_RESOLUTIONS = (_DAY, _HOUR, 60 * _SECOND, _SECOND, 1)
_FURTHEST_SHIFT = 26 * _HOUR  # between two zones
_FEWEST_TWINS, _LATEST = 3, 10  # events
_FEW = 0.05  # the share of times that may be finer than the others


@dataclass(frozen=True)
class Clock:
    """Of a run's events: the first and the last second, and the resolutions of all and of the latest ones."""

    first: float
    last: float
    resolutions: tuple[int, int]

    @classmethod
    def of(cls, seconds: np.ndarray) -> Clock:
        latest = np.partition(seconds, -min(len(seconds), _LATEST))[-_LATEST:]
        return cls(
            float(seconds.min()), float(seconds.max()), (resolution_of(seconds), resolution_of(latest))
        )


def resolution_of(seconds: np.ndarray) -> int:
    """In milliseconds: whether nearly all these times are whole days, hours, minutes or seconds."""
    times = _milliseconds(seconds[~np.isnan(seconds)])
    return next(step for step in _RESOLUTIONS if np.count_nonzero(times % step) <= _FEW * len(times))


def are_coarse(seconds: np.ndarray) -> bool:
    """Whether they are whole hours or days, so that two equal events are a true repeat."""
    return resolution_of(seconds) >= _HOUR


def are_known(given: Events, own: Events, clock: Clock, name: str) -> np.ndarray:
    """For each given event, whether it is one of `own`. Each of those stands for one at most.

    Both have their times in seconds.

    Raises:
        UserError: Many of the others look like the run's events on another clock.
    """
    times, end = _milliseconds(np.asarray(given.times)), round(clock.last * _SECOND)
    steps = sorted({max(resolution_of(np.asarray(given.times)), one) for one in clock.resolutions})
    reach, is_known = _FURTHEST_SHIFT + steps[-1], np.zeros(len(given), bool)
    own = own.take(np.asarray(own.times) * _SECOND >= times.min() - reach)
    if not len(own):
        return is_known
    own_times, is_found = _milliseconds(np.asarray(own.times)), np.zeros(len(own), bool)
    both = Events.joined(given, own)
    kinds = _codes(both.users, both.items, np.nan_to_num(np.asarray(both.ratings), nan=-1e300))
    kinds, own_kinds = kinds[: len(given)], kinds[len(given) :]

    def matched(step: int, offset: int, before: int) -> tuple[np.ndarray, np.ndarray]:
        """The given and the own events that are left, and pair off by the step that their times fall in."""
        rows, own_rows = np.flatnonzero((times < before) & ~is_known), np.flatnonzero(~is_found)
        moments = (np.r_[times[rows], own_times[own_rows]] + offset) // step
        keys, own_keys = np.split(_codes(np.r_[kinds[rows], own_kinds[own_rows]], moments), [len(rows)])
        return rows[_are_matched(keys, own_keys)], own_rows[_are_matched(own_keys, keys)]

    before = end + clock.resolutions[1]
    for step in steps:
        found = matched(step, 0, before)  # as if the times were cut off
        if len(matched(step, step // 2, before)[0]) > len(found[0]):
            found = matched(
                step, step // 2, before + step // 2
            )  # rounding may carry the last ones past the end
        is_known[found[0]], is_found[found[1]] = True, True

    shifts = _shifts(kinds[~is_known], times[~is_known], own_kinds[~is_found], own_times[~is_found])
    if (shift := _common_shift(times[~is_known] - end, shifts, steps[-1])) is not None:
        raise UserError(
            f"Events of {name} look like ones that the run has, with times that differ by {shift / _HOUR:+.3g} hours, "
            "as in another zone or with lost digits. They would count twice. Write the times as the run's data did; "
            "or, if they are other events, send the run's own of those days with them."
        )
    return is_known


def _common_shift(since_end: np.ndarray, shifts: np.ndarray, step: int) -> float | None:
    """That which most new events of the run's own time share, or a zone's that most of those just after it do."""

    def are_most(is_twin: np.ndarray, among: np.ndarray) -> bool:
        return bool((is_twin & among).sum() >= max(_FEWEST_TWINS, among.sum() / 2))

    is_near, is_inside = np.abs(shifts) <= _FURTHEST_SHIFT + step, since_end <= -step
    if (is_near & is_inside).any():
        usual = float(np.median(shifts[is_near & is_inside]))
        if are_most(np.abs(shifts - usual) <= max(step, _HOUR), is_inside):
            return usual
    # A whole day is no zone, but a standing order.
    zones = np.round(np.where(is_near, shifts, 0) / _ZONE_STEP) * _ZONE_STEP
    is_a_zone_later = (zones > 0) & (zones < _DAY) & (np.abs(shifts - zones) < step) & (step < _ZONE_STEP)
    found = (
        zone
        for zone in np.unique(zones[is_a_zone_later])
        if are_most(is_a_zone_later & (zones == zone), since_end <= zone)
    )
    return next(found, None)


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
