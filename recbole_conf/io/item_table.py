"""A user's table about items, such as a stock list or a catalogue. Unlike a log, it may have a single column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.core.vocabulary import Vocabulary
from recbole_conf.io import columns, values
from recbole_conf.io.grid import Grid, open_grid
from recbole_conf.io.input_file import InputFile
from recbole_conf.io.text_file import SEPARATORS, TextFile, split_line

_BARE_ID = ("id", "ids", "items", "itemids")


class ItemTable:
    """Attributes:
    names: Those of the columns; empty if there is no header.
    text: The file, if it is text or a workbook and has no header. The caller then says how its lines are read.
    """

    def __init__(
        self, source: str | PathLike[str] | pd.DataFrame, settings: Mapping[str, Any], items: Vocabulary
    ) -> None:
        self.settings, self.items = settings, items
        self.text: TextFile | None = None
        origin = source if isinstance(source, pd.DataFrame) else InputFile(Path(source).expanduser())
        self.name = "the DataFrame" if isinstance(origin, pd.DataFrame) else origin.name
        # In a list of ids or of titles a space parts words, and not columns.
        self.separators = list(dict.fromkeys([settings["field_separator"], *SEPARATORS[:-1]]))
        if isinstance(origin, pd.DataFrame) or origin.suffix in (".parquet", ".pq"):
            self.grid = open_grid(origin, settings, self._is_header)
        else:
            self.grid = self._text_grid(origin)
        self.names = [columns.typed(head)[0] for head in self.grid.heads or ()]

    def user_columns(self) -> list[int]:
        return self._matches(self.names, "USER_ID_FIELD", "user_id")

    def item_column(self) -> int:
        found, bare = self._matches(self.names, "ITEM_ID_FIELD", "item_id"), _bare_ids(self.names)
        if len(found) == 1 and bare and not columns.is_like_an_id(self.names[found[0]]):
            # Beside `id`, a column such as `product` may hold either the ids or the titles.
            found = found if self.knows_any(self.grid.peek()[found[0]]) else []
        if len(found := found or bare) != 1:
            raise UserError(
                f"{self.name} needs one column of item ids, and has {', '.join(map(repr, self.names[:30]))}. "
                "Name that one item_id."
            )
        return found[0]

    def read(self, places: Sequence[int]) -> Iterator[pd.DataFrame]:
        """Blocks of those columns as text, without the rows that lack one of them."""
        for cells in self.grid.blocks:
            yield pd.DataFrame({place: values.tokens(cells[place]) for place in places}).dropna()

    def knows_any(self, cells: Sequence[str] | pd.Series) -> bool:
        ids = values.tokens(pd.Series(cells, dtype=object)).dropna()
        return bool(self.items.found(ids.to_numpy(object)).any())

    def _text_grid(self, file: InputFile) -> Grid:
        text = TextFile(file, self.settings["encoding"])
        if re.match(r"""\[?\s*\{\s*["']""", "".join(text.lines).lstrip()):
            return open_grid(file, {**self.settings, "layout": "auto"}, self._is_header)
        separators = [","] if file.sheet else self.separators
        for number, line in enumerate(text.lines, start=1):
            splits = {separator: split_line(line, separator) for separator in separators}
            if self.knows_any([cells[0] for cells in splits.values() if cells]):
                break  # the rows have begun, and an item may be called Book
            for separator, heads in sorted(splits.items(), key=lambda split: -len(split[1])):
                if self._is_header([columns.typed(head)[0] for head in heads]):
                    return Grid(heads, text.cells(separator, number, len(heads)), "text", "line")
        self.text = text
        return Grid(None, iter(()), "text", "line")

    def _is_header(self, names: Sequence[str]) -> bool:
        return bool(
            self._matches(names, "ITEM_ID_FIELD", "item_id")
            or self._matches(names, "USER_ID_FIELD", "user_id")
            or _bare_ids(names)
        )

    def _matches(self, names: Sequence[str], role: str, usual: str) -> list[int]:
        """Under the name in the training data, and then under the usual ones."""
        return columns.matches(names, self.settings[role], role) or columns.matches(names, usual, role)


def _bare_ids(names: Sequence[str]) -> list[int]:
    return [place for name in _BARE_ID for place in columns.matches(names, name, None)][:1]
