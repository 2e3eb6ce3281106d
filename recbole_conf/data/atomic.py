"""Reading one of RecBole's atomic files, with ids exactly as typed."""

import csv
import logging
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_conf.errors import UserError, suggest

logger = logging.getLogger(__name__)

_TYPES = r"token_seq|float_seq|token|float"
_FIRST_FIELD = re.compile(rf':(?:{_TYPES})\b"? *?(\t|::|[,;|]| (?=[\w"])|$)', re.IGNORECASE)
_HEADER_LINES = 100
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none"}


def read_atomic(
    path: Path,
    *,
    ids: Sequence[str],
    wanted: Sequence[str] | None,
    numeric: Sequence[str] = (),
    unwanted: Sequence[str] = (),
    encoding: str = "utf-8",
    separator: str = "\t",
    seq_separator: str = " ",
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The file's rows, indexed by line number, and the type of each column.

    Args:
        ids: Columns that must be there, and are read as text. A row that lacks one is left out.
        wanted: The other columns to read, or None for all.
        numeric: Columns that are read as numbers. Under their default names they may be absent.
        unwanted: Columns to skip.
        separator: Used if the header has it; otherwise the header shows which is.
    """
    cells, header = _read_cells(path, "utf-8-sig" if encoding == "utf-8" else encoding, separator)
    spelling = {name.casefold(): name for name in (*numeric, *(wanted or ()), *ids)}
    names = [spelling.get(name.casefold(), name) for name, _ in header]
    for name in (*ids, *(wanted or ())):
        if names.count(name) > 1:
            raise UserError(f"{path} has two columns named '{name}'.")
        if name not in names and name not in ("rating", "timestamp"):
            raise UserError(
                f"{path} has no column '{name}'; its columns are {', '.join(names)}.{suggest(name, names)} "
                "USER_ID_FIELD, ITEM_ID_FIELD, RATING_FIELD, TIME_FIELD and load_col name the columns."
            )

    columns, types = {}, {}
    for position, (name, (_, kind)) in enumerate(zip(names, header, strict=True)):
        if name in ids or (name not in unwanted and (wanted is None or name in wanted)):
            types[name] = "token" if name in ids else "float" if name in numeric else kind
            columns[name] = _convert(
                cells[position], types[name], seq_separator, f"{path}, line {{}}: {name}"
            )
    frame = pd.DataFrame(columns)

    if ids and (lacking := frame[list(ids)].isna().any(axis=1)).any():
        partial = frame.index[lacking & frame[list(ids)].notna().any(axis=1)]
        if len(partial):
            logger.warning("Left out %d rows of %s with no id, from line %d.", len(partial), path, partial[0])
        frame = frame[~lacking]
    return frame, types


def _read_cells(path: Path, encoding: str, stated: str) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The text of the rows that are not empty, and the header's (name, type) pairs."""
    try:
        with path.open(encoding=encoding) as stream:
            header_line, separator, header = _find_header(path, list(islice(stream, _HEADER_LINES)), stated)
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                path,
                sep=separator,
                engine="c" if len(separator) == 1 else "python",
                encoding=encoding,
                skiprows=header_line,
                names=range(len(header) + 1),  # one more, to catch a value that has no column
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                # Between tabs a stray quote is part of a name, and must not swallow the next lines.
                quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL,
            )
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding=cp1252 or --encoding=utf-16."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise UserError(f"{path} has rows that do not fit its header: {str(error).strip()}") from error

    cells.index = cells.index + header_line + 1
    if len(separator) > 1:
        cells = cells.fillna("")
    filled = cells.to_numpy() != ""
    for line, value in cells.loc[filled[:, -1], len(header)].items():
        if value.strip():
            raise UserError(f"{path}, line {line}: there are more values than the header has columns.")
    if len(suspect := cells.index[(filled.sum(axis=1) > 1) & ~filled[:, -2]]):
        # pandas pads a short row at its end, though any of its cells may be the missing one.
        lines = path.read_text(encoding).split("\n")
        for line in suspect:
            if lines[line - 1].count(separator) < len(header) - 1 and lines[line - 1].strip():
                raise UserError(f"{path}, line {line}: there are fewer values than the header has columns.")
    repeats_header = cells[0].to_numpy() == ":".join(header[0])
    return cells[filled.any(axis=1) & ~repeats_header], header


def _find_header(path: Path, lines: list[str], stated: str) -> tuple[int, str, list[tuple[str, str]]]:
    for number, line in enumerate(lines, start=1):
        if not (match := _FIRST_FIELD.search(line.rstrip("\n"))):
            continue
        separator = stated if stated in line.strip() else match[1] or "\t"
        header = []
        for cell in line.rstrip().rstrip(separator).split(separator):
            name, _, kind = cell.strip().strip('"').rpartition(":")
            if cell.strip() and not re.fullmatch(_TYPES, kind.lower()):
                raise UserError(
                    f"{path}, line {number}: the column '{cell}' must be written as name:type, "
                    "where the type is token, float, token_seq or float_seq."
                )
            header.append((name.strip(), kind.lower() or "token"))
        return number, separator, header
    raise UserError(
        f"{path} is not an atomic file: it has no header such as user_id:token<TAB>item_id:token."
    )


def _convert(cells: pd.Series, kind: str, seq_separator: str, place: str) -> pd.Series:
    """A column of text as its type. Each distinct value is converted once."""
    codes, distinct = pd.factorize(cells.to_numpy())
    texts = [_unquote(text.strip()) for text in distinct]

    def numbers(values: list[str], first_code: int | None = None) -> np.ndarray:
        parsed = np.asarray(pd.to_numeric(np.array(values, object), errors="coerce"))
        for bad in np.flatnonzero(~np.isfinite(parsed)):
            if values[bad].lower() not in _NO_NUMBER:
                line = cells.index[np.argmax(codes == (bad if first_code is None else first_code))]
                raise UserError(f"{place.replace('{}', str(line))} must be a number, not '{values[bad]}'.")
        return parsed

    values = np.empty(len(texts), object)
    if kind == "float":
        values = numbers(texts)
    elif kind == "token":
        values[:] = [text or None for text in texts]
    else:
        for code, text in enumerate(texts):
            parts = [part for part in text.split(seq_separator) if part]
            values[code] = np.array(parts, object) if kind == "token_seq" else numbers(parts, code)
    return pd.Series(values[codes], cells.index, values.dtype)


def _unquote(text: str) -> str:
    if text.startswith('"') and re.fullmatch(r'"([^"]|"")*"', text):
        return text[1:-1].replace('""', '"')
    return text
