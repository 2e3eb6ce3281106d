"""Times as seconds since 1970, and spans of time."""

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY

_SINCE_1970 = {
    "seconds": 1,
    "milliseconds": 10**3,
    "microseconds": 10**6,
    "nanoseconds": 10**9,
}  # in a second
_LONGER = {"minutes": 60, "hours": 3600, "days": DAY, "weeks": 7 * DAY}
PLAINLY_DATED = 1e8, 4.1e9  # 1973 to 2099, in seconds


def in_seconds(times: np.ndarray, unit: str | None) -> np.ndarray | None:
    """None if no unit is stated and none is plain, so that the times only order the rows."""
    known = times[~np.isnan(times)]
    if not len(known):
        return None
    if unit in (None, "yyyymmdd") and (seconds := _from_digits(times)) is not None:
        return seconds
    if unit is None and (ticks := ticks_a_second(np.median(known))):
        return times / ticks
    if unit in _SINCE_1970:
        return times / _SINCE_1970[unit]
    if unit in _LONGER:
        return times * float(_LONGER[unit])
    if unit:
        raise UserError("time_unit is yyyymmdd, but not every time is a date such as 20240131.")
    return None


def from_seconds(seconds: pd.Series, unit: str | None) -> pd.Series:
    """As times of that unit are written."""
    if unit == "yyyymmdd":
        return pd.to_datetime(seconds, unit="s").dt.strftime("%Y%m%d%H%M%S").astype(float)
    return seconds * float(_SINCE_1970.get(unit or "", 1)) / _LONGER.get(unit or "", 1) if unit else seconds


def ticks_a_second(moment: float) -> int | None:
    """1 for a time in seconds since 1970, 1000 for milliseconds, and so on; None if it is plainly none of those."""
    low, high = PLAINLY_DATED
    return next((ticks for ticks in _SINCE_1970.values() if low <= moment / ticks < high), None)


def _from_digits(times: np.ndarray) -> np.ndarray | None:
    """From numbers such as 20240131, which may go on to the hour, minute or second. None unless all are dates."""
    known = times[~np.isnan(times)]
    digits = len(f"{known.max():.0f}")
    years = np.array([known.min(), known.max()]) // 10.0 ** (digits - 4)
    if digits not in (8, 10, 12, 14) or years[0] < 1900 or years[1] > 2099 or (known % 1).any():
        return None
    distinct, which = np.unique(known.astype(np.int64), return_inverse=True)
    dates = pd.to_datetime(distinct.astype(str), format="%Y%m%d%H%M%S"[: digits - 2], errors="coerce")
    if dates.hasnans:
        return None
    seconds = np.full(len(times), np.nan)
    seconds[~np.isnan(times)] = dates.to_numpy("datetime64[s]").astype(np.int64)[which]
    return seconds


def date_of(seconds: float) -> str:
    """A moment in UTC, for people. Times that count from their own start are given in days."""
    if not PLAINLY_DATED[0] <= seconds < 2.5e11:
        return f"day {seconds / DAY:g}"
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def span_in_words(seconds: float) -> str:
    count, unit = (seconds / DAY, "day") if seconds >= DAY else (seconds / 3600, "hour")
    return f"{count:.4g} {unit}{'' if count == 1 else 's'}"
