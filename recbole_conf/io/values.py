"""A column of cells as ids, numbers or times. `place` is the start of a message, up to the line number."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from recbole_conf.core.errors import UserError

_NOTHING = ("", "na", "n/a", "nan", "null", "none")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d{1,2}|\d{4,})")  # 1,234 could be either


def _clean(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # a gap turns a column of whole numbers into floats
        value = int(value)
    text = str(value).strip()
    return (
        text[1:-1].replace('""', '"')
        if text.startswith('"') and re.fullmatch(r'"([^"]|"")*"', text)
        else text
    )


def _distinct(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes into the distinct texts, so that each is converted once. The last text is that of a gap."""
    codes, values = pd.factorize(cells.to_numpy(object))
    return codes, [*map(_clean, values), ""]


def _series(values: np.ndarray, like: pd.Series) -> pd.Series:
    return pd.Series(values, like.index, values.dtype)


def tokens(cells: pd.Series, place: str = "Row") -> pd.Series:
    codes, texts = _distinct(cells)
    if broken := [code for code, text in enumerate(texts) if "\n" in text]:
        line = cells.index[np.argmax(codes == broken[0])]
        raise UserError(f"{place} {line}: an id runs over several lines. Is a quote not closed?")
    return _series(np.array([text or None for text in texts], object)[codes], cells)


def numbers(cells: pd.Series, place: str) -> pd.Series:
    codes, texts = _distinct(cells)
    texts = texts if (codes < 0).any() else texts[:-1]
    parsed = np.array(pd.to_numeric(np.array(texts, object), errors="coerce"))
    for code in np.flatnonzero(~np.isfinite(parsed)):
        if _DECIMAL_COMMA.fullmatch(texts[code]):
            parsed[code] = float(texts[code].replace(",", "."))
        elif texts[code].lower() not in _NOTHING:
            line = cells.index[np.argmax(codes == code)]
            raise UserError(f"{place} {line}: {cells.name} must be a number, not '{texts[code]}'.")
    return _series(parsed[codes], cells)


def sequences(cells: pd.Series, kind: str, separator: str, place: str) -> pd.Series:
    codes, texts = _distinct(cells)
    lines, lists = cells.index[np.unique(codes, return_index=True)[1]], np.empty(len(texts), object)
    for code, text in enumerate(texts):
        lists[code] = parts = np.array([part for part in text.split(separator) if part], object)
        if kind == "float_seq":
            index = [lines[min(code, len(lines) - 1)]] * len(parts) if len(parts) else []
            lists[code] = numbers(pd.Series(parts, index, object, cells.name), place).to_numpy(float)
    return _series(lists[codes], cells)


def plain_times(cells: pd.Series) -> pd.Series:
    """Whole numbers at once, which is the usual case; anything else waits for `times`."""
    if types.is_object_dtype(cells):
        with suppress(ValueError, OverflowError):
            return _series(
                np.fromiter(map(int, cells.astype(str).to_numpy(object)), np.int64, len(cells)), cells
            )
    return cells


def times(cells: pd.Series, stated_format: str | None, place: str) -> pd.Series:
    """Numbers as they are, and dates as seconds since 1970. Dates with no zone are taken as UTC."""
    if types.is_integer_dtype(cells) and not cells.hasnans and not stated_format:
        return cells.astype(np.int64)
    if types.is_datetime64_any_dtype(cells):
        return _seconds(pd.to_datetime(cells, utc=True))
    codes, texts = _distinct(cells)
    dates = pd.Series([None if text.lower() in _NOTHING else text.upper() for text in texts], dtype=object)
    first = next(iter(dates.dropna()), "0")
    if not stated_format and re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", first):
        return numbers(cells, place)

    readings = [
        pd.to_datetime(dates, errors="coerce", utc=True, **how) for how in _formats(first, stated_format)
    ]
    misses = [np.flatnonzero(~(reading.dt.year > 1700) & dates.notna()) for reading in readings]
    whole = [reading for reading, missed in zip(readings, misses, strict=True) if not len(missed)]
    if whole and not len(differing := np.flatnonzero((whole[0] != whole[-1]) & dates.notna())):
        return _seconds(pd.Series(whole[0].array.take(codes), cells.index))
    code = differing[0] if whole else min(misses, key=len)[0]
    problem = "could have the day, the month or the year first" if whole else "is not a time like the others"
    raise UserError(
        f"{place} {cells.index[np.argmax(codes == code)]}: '{texts[code]}' {problem}. "
        "State the format, as in --time_format=%d/%m/%Y."
    )


def _formats(first: str, stated: str | None) -> list[dict[str, object]]:
    """The ways to read a column that starts with `first`, as arguments of `to_datetime`."""
    if stated:
        try:
            pd.to_datetime([first], format=stated, errors="coerce")
        except ValueError as error:
            raise UserError(f"time_format is no format of a date: {error}.") from error
        return [{"format": stated}]
    if re.match(r"\d{4}-\d\d-\d\d($|[ T][\d:.]+ ?(Z|[-+][\d:]+)?$)", first):
        return [{"format": "ISO8601"}]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        orders = (False,) if re.match(r"\d{4}", first) else (False, True)
        guesses = [guess_datetime_format(first, dayfirst=order) for order in orders]
    if re.match(r"\d\d-\d\d-\d\d\b", first):
        return [{"format": "mixed", "dayfirst": True}, {"format": "mixed", "yearfirst": True}]
    if None in guesses:  # such as a two-digit year, which is then parsed row by row
        return [{"format": "mixed", "dayfirst": order} for order in orders]
    return [{"format": guess} for guess in guesses]


def _seconds(dates: pd.Series) -> pd.Series:
    seconds = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
    return seconds.astype(np.int64) if (seconds % 1 == 0).all() else seconds
