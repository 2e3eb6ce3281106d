"""A column of cells as times. `place` is the start of a message, up to the line number."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.clock import PLAINLY_DATED, in_seconds
from recbole_conf.data.files.values import NOTHING, distinct_texts, numbers

OF_DAY = "time of day"  # the name of that column until it is added to the date
_SHEET_1970, _SHEET_DAYS = 25_569, (32_874, 54_789)  # the days from 1990 to 2050
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-]\d")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_DATE = re.compile(
    r"(?:\d{4}([/.-])[01]?\d\1[0-3]?\d|[0-3]?\d([/.-])[0-3]?\d\2\d{4}|[0-3]?\d/[0-3]?\d/\d\d"
    rf"|[0-3]?\d[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} [0-3]?\d,? \d{{4}})(?:,?[ T]\d.{{0,30}})?",
    re.IGNORECASE,
)
_NAMED_OFFSET = re.compile(r" ?(?:GMT|UTC) ?([-+])(\d\d?):?(\d\d)?( \(.*\))?$")
_NAMED_ZONE = re.compile(r":\d\d(?: ?[AP]M)? (?!UTC|GMT|[AP]M\b)([A-Z]{2,5})\b")
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[ T][\d:.]+ ?(Z|[-+][\d:]+)?$)")
_OTHER_COLUMN = "Name the column of times with TIME_FIELD, or go without: --TIME_FIELD=None."
_STATE_THE_FORMAT = "State the format, as in --time_format=%d/%m/%Y."


def _texts(sample: pd.Series) -> list[str]:
    return [text for text in distinct_texts(sample)[1] if text.lower() not in NOTHING]


def are_clocks(sample: pd.Series) -> bool:
    first = sample.iloc[:20].astype(str).str.strip()
    return bool(len(first)) and first.str.fullmatch(_CLOCK).mean() > 0.5


def are_bare_dates(sample: pd.Series) -> bool:
    return are_dated(sample) and not any(
        re.search(r"[1-9]\d?:|:\d?[1-9]|^\d{9}", text) for text in _texts(sample)
    )


def are_dated(sample: pd.Series) -> bool:
    """Whether these cells are plainly moments, and so no ratings."""
    if not (texts := _texts(sample)):
        return False
    if all(re.fullmatch(r"\d+(\.\d*)?", text) for text in texts):
        return in_seconds(np.array(texts, float), None) is not None
    return all(re.search(r"\d[/.-]\d\d?[/.-]\d|[A-Za-z]{3}.*\d\d", text) for text in texts)


def are_written_dates(sample: pd.Series) -> bool:
    """Whether these cells are dates, and not numbers, which could as well be ids."""
    texts = _texts(sample)
    return bool(texts) and all(_WRITTEN_DATE.fullmatch(text) for text in texts)


def whole_numbers(cells: pd.Series) -> pd.Series:
    """Whole numbers at once, which is the usual case; anything else waits for `read_times`."""
    if types.is_object_dtype(cells):
        with suppress(ValueError, OverflowError):
            return pd.Series(
                np.fromiter(map(int, cells.astype(str).to_numpy(object)), np.int64, len(cells)), cells.index
            )
    return cells


class Times(NamedTuple):
    """Attributes:
    numbers: As they were written, or for dates the seconds since 1970.
    day_first: Whether dates had the day before the month; None if they had neither first.
    """

    numbers: pd.Series
    are_dates: bool = False
    day_first: bool | None = None


def read_times(
    cells: pd.Series, place: str, stated_format: str | None = None, day_first: bool | None = None
) -> Times:
    """Dates with no zone are taken as UTC. `day_first` decides only where the dates themselves do not.

    Times that are ISO dates or numbers since 1970 are read as such, if they do not fit the `stated_format`.
    """
    if types.is_integer_dtype(cells) and not cells.hasnans and not stated_format:
        return Times(_in_one_unit(cells.astype(np.int64), place))
    if types.is_datetime64_any_dtype(cells):
        return Times(_seconds(pd.to_datetime(cells, utc=True)), are_dates=True)
    codes, texts = distinct_texts(cells)
    dates = pd.Series([None if text.lower() in NOTHING else text.upper() for text in texts], dtype=object)
    first = next(iter(dates.dropna()), "0")
    if (
        stated_format
        and not _fits(first, stated_format)
        and (_ISO.match(first) or re.fullmatch(r"\d{9,}", first))
    ):
        stated_format = None
    if not stated_format and _NUMBER.fullmatch(first):
        return Times(_in_one_unit(numbers(cells, place), place))
    if not stated_format:
        dates = dates.str.replace(_NAMED_OFFSET, _plain_offset, regex=True)

    def refusal(code: int, problem: str) -> UserError:
        return UserError(f"{place} {cells.index[np.argmax(codes == code)]}: '{texts[code]}' {problem}")

    # pandas would give these today's date.
    if len(undated := np.flatnonzero(dates.str.fullmatch(rf"{_CLOCK.pattern}.{{0,6}}|\D+", na=False))):
        raise refusal(undated[0], f"is not a time with a date. {_OTHER_COLUMN}")
    if (
        (zone := _NAMED_ZONE.search(first))
        and "%Z" not in (stated_format or "")
        and zone[1] not in (stated_format or "")
    ):
        raise refusal(
            int(dates.first_valid_index()),
            f"is in the zone {zone[1]}, and such names mean different times in different places. "
            "Write its offset instead, as in -08:00, or leave it out.",
        )
    formats: list[dict[str, object]] = (
        [{"format": stated_format}] if stated_format else _formats(dates.dropna(), refusal)
    )
    readings = [_reading(dates, how) for how in formats]
    misses = [np.flatnonzero(~(reading.dt.year > 1700) & dates.notna()) for reading in readings]
    whole = [reading for reading, missed in zip(readings, misses, strict=True) if not len(missed)]
    if not whole:
        raise refusal(min(misses, key=len)[0], f"is not a time like the others. {_STATE_THE_FORMAT}")
    if day_first is not None:
        whole = [reading for reading in whole if _is_day_first(dates, reading) == day_first] or whole
    if len(differing := np.flatnonzero((whole[0] != whole[-1]) & dates.notna())):
        raise refusal(differing[0], f"could have the day, the month or the year first. {_STATE_THE_FORMAT}")
    return Times(
        _seconds(pd.Series(whole[0].array.take(codes), cells.index)), True, _is_day_first(dates, whole[0])
    )


def from_sheet_days(found: Times) -> Times:
    """Numbers such as 45322.4, as which a spreadsheet shows dates that have lost their format. Others stay."""
    days = found.numbers.dropna()
    if found.are_dates or days.empty or not days.between(*_SHEET_DAYS).all():
        return found
    if (days % 1 == 0).all() and days.nunique() > len(days) / 2:  # a running number
        return found
    return Times(_whole_if_possible(((found.numbers - _SHEET_1970) * DAY).round()), are_dates=True)


def _reading(dates: pd.Series, how: Mapping[str, object]) -> pd.Series:
    """Those with a zone are read apart, or pandas 2.2 would give a time that has none the zone of the one before."""
    has_zone = dates.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[-+][\d:]+)$", na=False)
    parts = [pd.to_datetime(part, errors="coerce", utc=True, **how) for _, part in dates.groupby(has_zone)]
    return pd.to_datetime(pd.concat(parts).sort_index(), utc=True)


def _is_day_first(dates: pd.Series, reading: pd.Series) -> bool | None:
    some = dates.dropna().iloc[:: -(-len(dates) // 1000)]
    leading = some.str.extract(f"^{_DAY_AND_MONTH.pattern}")[0].astype(float)
    is_day, is_month = ((leading == part[some.index]).all() for part in (reading.dt.day, reading.dt.month))
    return bool(is_day) if is_day != is_month else None


def with_clock(dates: pd.Series, clocks: pd.Series, place: str) -> pd.Series:
    """The dates, as `read_times` gives them, moved on by the time of day."""
    codes, texts = distinct_texts(clocks)
    seconds = np.zeros(len(texts))
    for code, text in enumerate(texts):
        if match := _CLOCK.fullmatch(text):
            hour = int(match[1]) % 12 + 12 * (match[4].upper() == "PM") if match[4] else int(match[1])
            seconds[code] = 3600 * hour + 60 * int(match[2]) + float(match[3] or 0)
        if (not match and text.lower() not in NOTHING) or seconds[code] > 86_400:
            raise UserError(f"{place} {clocks.index[np.argmax(codes == code)]}: '{text}' is no time of day.")
    days = in_seconds(dates.to_numpy(float), None)
    return _whole_if_possible(
        pd.Series((dates.to_numpy(float) if days is None else days) + seconds[codes], dates.index)
    )


def _plain_offset(match: re.Match[str]) -> str:
    """People mean GMT+2 to be east of Greenwich, and the parser would take it to be west."""
    return f" {match[1]}{int(match[2]):02}:{match[3] or '00'}"


def _in_one_unit(times: pd.Series, place: str) -> pd.Series:
    """Refuse seconds since 1970 beside milliseconds, which would sort wrongly."""
    are_seconds, are_thousandths = (times.between(*np.multiply(PLAINLY_DATED, parts)) for parts in (1, 1000))
    is_between = times.between(PLAINLY_DATED[1], 1000 * PLAINLY_DATED[0], inclusive="neither")
    if are_seconds.any() and are_thousandths.any() and not is_between.any():
        line = min(are_seconds, are_thousandths, key=np.count_nonzero).idxmax()
        raise UserError(
            f"{place} {line}: the times mix seconds and milliseconds. Write them all in one unit."
        )
    return times


def _fits(text: str, stated_format: str) -> bool:
    try:
        return bool(pd.to_datetime([text], format=stated_format, errors="coerce", utc=True).notna()[0])
    except ValueError as error:
        raise UserError(f"time_format is no format of a date: {error}.") from error


def _formats(dates: pd.Series, refusal: Callable[[int, str], UserError]) -> list[dict[str, object]]:
    """The ways to read these dates, as arguments of `to_datetime`."""
    first = dates.iloc[0]
    if _ISO.match(first):
        return [{"format": "ISO8601"}]
    parts = dates.str.extract(f"^{_DAY_AND_MONTH.pattern}").astype(float)
    day_first, month_first = (parts.index[parts[column] > 12] for column in (0, 1))
    if re.match(r"\d\d-\d\d-\d\d\b", first) and not len(month_first):
        return [{"format": "mixed", "dayfirst": True}, {"format": "mixed", "yearfirst": True}]
    if len(day_first) and len(month_first):
        earlier, later = sorted((day_first[0], month_first[0]))
        raise refusal(
            later,
            f"has its day and month in another order than '{dates[earlier]}'. Write all dates in one way.",
        )
    is_year_first = re.match(r"\d{4}", first)
    orders = (True,) if len(day_first) else (False,) if len(month_first) or is_year_first else (False, True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        guesses = [guess_datetime_format(first, dayfirst=order) for order in orders]
    if None in guesses:  # such as a two-digit year, which is then parsed row by row
        return [{"format": "mixed", "dayfirst": order} for order in orders]
    return [{"format": guess} for guess in guesses]


def _seconds(dates: pd.Series) -> pd.Series:
    return _whole_if_possible((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1))


def _whole_if_possible(seconds: pd.Series) -> pd.Series:
    return seconds.astype(np.int64) if (seconds % 1 == 0).all() else seconds
