"""A user's table, from a text file, a Parquet file or a frame, with ids exactly as typed."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import ArrowException, parquet

from recbole_conf.core.errors import UserError
from recbole_conf.io import columns, values
from recbole_conf.io.text_file import SEPARATORS, TextFile, split_line

logger = logging.getLogger(__name__)

_NOT_RATED = 99  # in Jester's matrix


class Table:
    """Opens a table and finds its columns. `types` gives each found field's atomic type.

    Args:
        ids: Fields that must be there, and are read as text. A row that lacks one is left out.
        wanted: The other fields to read, or None for all the columns.
        unwanted: Fields to skip.
    """

    def __init__(
        self,
        source: Path | pd.DataFrame,
        settings: Mapping[str, Any],
        ids: Sequence[str],
        wanted: Sequence[str] | None,
        unwanted: Sequence[str] = (),
    ) -> None:
        self.source, self.settings, self.ids = source, settings, list(ids)
        self.name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
        self.roles = {settings[role]: role for role in columns.ROLES}
        self.place, self.form = f"{self.name}, row", "a frame"
        self.header: list[str] | None = None
        if isinstance(source, pd.DataFrame):
            numbered = list(source.columns) == list(range(source.shape[1]))
            heads = self._by_position(source.shape[1]) if numbered else list(map(str, source.columns))
            self._cells = iter(
                [source.set_axis(range(source.shape[1]), axis=1).set_axis(range(1, len(source) + 1))]
            )
        elif source.suffix.lower() in (".parquet", ".pq"):
            heads = self._open_parquet(source)
        else:
            heads = self._open_text(TextFile(source, settings["encoding"]))

        self.names = [columns.typed(head)[0] for head in heads]
        kinds = [columns.typed(head)[1] for head in heads]
        self.is_atomic = any(kinds)
        numeric = [settings["RATING_FIELD"], settings["TIME_FIELD"]]
        fields = list(dict.fromkeys([*ids, *(numeric if wanted is None else wanted)]))
        fields = [field for field in fields if field in ids or field not in unwanted]
        self.places = columns.locate_columns(self.name, self.names, fields, self.roles)
        if wanted is None:
            rest = {name: n for n, name in enumerate(self.names) if name and n not in self.places.values()}
            self.places = {name: n for name, n in rest.items() if name not in unwanted} | self.places
        self.types = {
            field: "token" if field in ids else "float" if field in numeric else kinds[place] or "token"
            for field, place in self.places.items()
        }

    def describe(self) -> str:
        """What was understood."""
        used = ", ".join(
            field if field == self.names[place] else f"{field} from '{self.names[place]}'"
            for field, place in self.places.items()
        )
        rest = ", ".join(name for n, name in enumerate(self.names) if name and n not in self.places.values())
        return f"Read {self.name} as {self.form}: {used}." + (f" Not used: {rest}." if rest else "")

    def blocks(self) -> Iterator[pd.DataFrame]:
        """The rows, indexed by line number. Times are not yet converted."""
        for cells in self._cells:
            if self.header:  # files that were joined end to end repeat it
                cells = cells[
                    (cells[0].to_numpy() != self.header[0]) | (cells[1].to_numpy() != self.header[1])
                ]
            frame = pd.DataFrame(
                {field: self._convert(field, cells[place]) for field, place in self.places.items()}
            )
            if (lacking := frame[self.ids].isna().any(axis=1)).any():
                if len(partial := frame.index[lacking & frame[self.ids].notna().any(axis=1)]):
                    logger.warning(
                        "Left out %d rows with no id, from %s %d.", len(partial), self.place, partial[0]
                    )
                frame = frame[~lacking]
            yield frame

    def read(self) -> pd.DataFrame:
        frame = pd.concat([*self.blocks()] or [pd.DataFrame(columns=list(self.places))])
        if (field := self.settings["TIME_FIELD"]) in frame:
            frame[field] = values.times(frame[field], self.settings["time_format"], self.place)
        return frame

    def _convert(self, field: str, cells: pd.Series) -> pd.Series:
        kind, cells = self.types[field], cells.rename(field)
        if kind == "token":
            return values.tokens(cells, self.place)
        if kind != "float":
            return values.sequences(cells, kind, self.settings["seq_separator"], self.place)
        if field == self.settings["TIME_FIELD"]:
            return cells if self.settings["time_format"] else values.plain_times(cells)
        return values.numbers(cells.astype(float) if cells.dtype == bool else cells, self.place)

    def _by_position(self, width: int) -> list[str]:
        if not 2 <= width <= 4:
            raise UserError(
                f"{self.name} has {width} columns and no header that names a user and an item. Add a header, set "
                "USER_ID_FIELD and ITEM_ID_FIELD to its names, or for Jester's matrix add --layout=jester."
            )
        return list(self.roles)[:width]

    def _open_parquet(self, path: Path) -> list[str]:
        def cells() -> Iterator[Any]:
            try:
                with parquet.ParquetFile(path) as file:
                    yield file.schema_arrow.names
                    first = 1
                    for batch in file.iter_batches(500_000):
                        frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                        yield frame.set_axis(range(frame.shape[1]), axis=1).set_axis(
                            range(first, first + len(frame))
                        )
                        first += len(frame)
            except (ArrowException, OSError) as error:
                raise UserError(f"Cannot read {path} as Parquet: {error}") from error

        self._cells, self.form = cells(), "Parquet"
        return next(self._cells)

    def _open_text(self, file: TextFile) -> list[str]:
        self.place, layout = f"{self.name}, line", self.settings["layout"]
        stated = [] if self.settings["field_separator"] == "\t" else [self.settings["field_separator"]]
        if not any(line.strip() for line in file.lines):
            raise UserError(f"{self.name} has no rows to read.")
        found = self._find_header(file.lines, [*stated, *SEPARATORS]) if layout != "no_header" else None
        if found:
            skipped, separator, heads = found
            self.header, note = heads if len(heads) > 1 else None, f"a header in line {skipped}"
        else:
            separator, note = next(iter(stated), None) or file.sniff_separator() or "", "no header"
            if not separator:
                raise UserError(
                    f"Cannot tell what separates the columns of {self.name}. Set field_separator."
                )
            rows = [split_line(line, separator) for line in file.lines]
            skipped = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
            heads = rows[skipped][: max(len(_trimmed(row)) for row in rows[skipped : skipped + 30])]
            if layout == "auto" and heads and _look_like_names(heads, rows[skipped + 1 :]):
                raise UserError(
                    f"{self.place} {skipped + 1} looks like a header ({', '.join(heads[:30])}), but does not name "
                    "both a user and an item. Set USER_ID_FIELD and ITEM_ID_FIELD to its names, or if it is a "
                    "row of data add --layout=no_header."
                )
        self.form = f"{file.encoding.replace('_', '-')} text, split at {separator!r}, with {note}"
        self._cells = file.cells(separator, skipped, len(heads))
        if layout == "jester" and not found:
            self._cells, self.form = self._unfold(self._cells), "Jester's matrix"
            return self._by_position(3)
        return heads if found else self._by_position(len(heads))

    def _find_header(self, lines: list[str], separators: list[str]) -> tuple[int, str, list[str]] | None:
        """The first line that has atomic types, or names for all the ids."""
        for number, line in enumerate(lines, start=1):
            for separator in separators:
                heads = _trimmed(split_line(line, separator))
                names, kinds = zip(*map(columns.typed, heads), strict=True) if heads else ((), ())
                is_atomic = any(kinds) and not any(re.search(":(token|float)", name, re.I) for name in names)
                named = self.ids and all(
                    columns.matches(names, field, self.roles.get(field)) for field in self.ids
                )
                # In prose, such as a title, spaces part words and not columns.
                if is_atomic or (
                    named and (separator != " " or not any(s in "".join(lines) for s in "\t,;|"))
                ):
                    return number, separator, heads
        return None

    def _unfold(self, blocks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Jester's matrix has a line for each user: their number of ratings, then a cell for each joke."""
        first = 1
        for cells in blocks:
            matrix = np.stack(
                [values.numbers(cells[n].rename("a cell"), self.place) for n in cells.columns[:-1]], 1
            )
            rated = (matrix[:, 1:] != _NOT_RATED) & ~np.isnan(matrix[:, 1:])
            if len(lines := cells.index[rated.sum(axis=1) != matrix[:, 0]]):
                raise UserError(
                    f"{self.place} {lines[0]}: the first cell is not the number of ratings, as in Jester."
                )
            users, items = np.nonzero(rated)
            yield pd.DataFrame({0: users + first, 1: items + 1, 2: matrix[:, 1:][rated]}, cells.index[users])
            first += len(cells)


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells


def _look_like_names(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a first row is words alone: above a column of numbers, or unlike any cell below."""
    if any(first[start:] == list(map(str, range(len(first) - start))) for start in {0, int(not first[0])}):
        return True  # pandas' numbered columns
    if any(re.search(r"\d", cell) for cell in first):
        return False
    return len(first) > 2 or not any(a == b for row in rows for a, b in zip(first, row, strict=False))
