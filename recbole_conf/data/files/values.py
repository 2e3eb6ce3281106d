"""A column of cells as ids or numbers. `place` is the start of a message, up to the line number."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from recbole_conf.config.errors import UserError, suggest

NOTHING = ("", "na", "n/a", "nan", "null", "none")
UNREADABLE = "\ufdd0"  # stands for bytes that are not of the file's encoding. Unicode gives it to no letter
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_KIND_WEIGHTS: dict[float | str, float] = {"hit": 1, "hide": -1}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d{1,2}|\d{4,})")  # 1,234 could be either


def unwrapped(value: object) -> object:
    """An array, a tensor or one of their numbers as plain Python."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic | Tensor) else value


def _text(value: object) -> str:
    if not isinstance(value, str):
        value = unwrapped(value)
        # A gap turns a column of whole numbers into floats.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
    return str(value).strip()


def distinct_texts(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes into the distinct texts, so that each is converted once. The last text is that of a gap."""
    # This spares an object for each cell.
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        codes, values = pd.factorize(cells.to_numpy())
        return codes, [*map(_text if cells.dtype.kind == "f" else str, values.tolist()), ""]
    codes, values = pd.factorize(cells.to_numpy(object))
    return codes, [*map(_text, values), ""]


def require_readable(texts: Sequence[str]) -> None:
    if UNREADABLE in "".join(texts):
        shown = next(text for text in texts if UNREADABLE in text).replace(UNREADABLE, "?")
        raise UserError(
            f"'{shown[:80]}' has bytes that are no text in the encoding that was taken, by default UTF-8. "
            "Save the file as UTF-8, or name its encoding: --encoding=cp1252 for Western text from Windows, or "
            "--encoding=cp1250 for Central European."
        )


def _series(values: np.ndarray, like: pd.Series) -> pd.Series:
    return pd.Series(values, like.index, values.dtype)


def _distinct_tokens(cells: pd.Series, to_remove: re.Pattern[str] | None) -> tuple[np.ndarray, list[str]]:
    codes, texts = distinct_texts(cells)
    require_readable(texts)
    return codes, [to_remove.sub("", text) for text in texts] if to_remove else texts


def tokens(cells: pd.Series, to_remove: re.Pattern[str] | None = None) -> pd.Series:
    codes, texts = _distinct_tokens(cells, to_remove)
    return _series(np.array([text or None for text in texts], object)[codes], cells)


class Codebook:
    """Numbers the tokens of a column that comes in blocks, so that each text is held once."""

    def __init__(self) -> None:
        self.numbers = {"": -1}

    def codes(self, cells: pd.Series, to_remove: re.Pattern[str] | None = None) -> pd.Series:
        """With a gap wherever `tokens` has one."""
        (places, texts), numbers = _distinct_tokens(cells, to_remove), self.numbers
        codes = np.array([numbers.setdefault(text, len(numbers) - 1) for text in texts], np.int32)[places]
        return pd.Series(pd.arrays.IntegerArray(codes, codes < 0), cells.index)

    def categorical(self, codes: pd.Series) -> pd.Categorical:
        texts = pd.Index(list(self.numbers)[1:], object)
        return pd.Categorical.from_codes(codes.to_numpy(np.int32, na_value=-1), texts)


def numbers(cells: pd.Series, place: str) -> pd.Series:
    codes, texts = distinct_texts(cells)
    texts = texts if (codes < 0).any() else texts[:-1]
    parsed = np.array(pd.to_numeric(np.array(texts, object), errors="coerce"))
    for code in np.flatnonzero(~np.isfinite(parsed)):
        if _DECIMAL_COMMA.fullmatch(texts[code]):
            parsed[code] = float(texts[code].replace(",", "."))
        elif texts[code].lower() in _TRUTHS:
            parsed[code] = _TRUTHS[texts[code].lower()]
        elif texts[code].lower() not in NOTHING:
            line = cells.index[np.argmax(codes == code)]
            raise UserError(f"{place} {line}: {cells.name} must be a number, not '{texts[code]}'.")
    return _series(parsed[codes], cells)


def kind_weights(cells: pd.Series, kinds: Mapping[str, float | str], place: str) -> pd.Series:
    """1 for a hit, -1 for a kind that hides its item, and else its weight. Letter case does not matter."""
    weights = {kind.casefold(): float(_KIND_WEIGHTS.get(weight, weight)) for kind, weight in kinds.items()}
    codes, texts = distinct_texts(cells)
    require_readable(texts)
    found = np.array([weights.get(text.casefold(), np.nan) for text in texts])[codes]
    if np.isnan(found).any():
        first = np.isnan(found).argmax()
        raise UserError(
            f"{place} {cells.index[first]}: event_kinds does not name the kind '{texts[codes[first]]}'."
            f"{suggest(texts[codes[first]], kinds)} A weight of 0 leaves a kind out."
        )
    return _series(found, cells)


def as_likes(ratings: pd.Series) -> pd.Series:
    """-1 for a negative rating, and 1 for any other."""
    return np.sign(ratings).replace(0, 1)


def sequences(cells: pd.Series, kind: str, separator: str, place: str) -> pd.Series:
    codes, texts = distinct_texts(cells)
    require_readable(texts)
    lines, lists = cells.index[np.unique(codes, return_index=True)[1]], np.empty(len(texts), object)
    for code, text in enumerate(texts):
        lists[code] = parts = np.array([part for part in text.split(separator) if part], object)
        if kind == "float_seq":
            index = [lines[min(code, len(lines) - 1)]] * len(parts) if len(parts) else []
            lists[code] = numbers(pd.Series(parts, index, object, cells.name), place).to_numpy(float)
    return _series(lists[codes], cells)
