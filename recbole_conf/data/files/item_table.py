"""A user's table about items, such as a stock list or a catalogue: the ids that it lists, and their titles."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.files import columns, values
from recbole_conf.data.files.grid import FileForm, Grid, open_grid
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.text_file import SEPARATORS, TextFile, split_line

_BARE_ID = ("id", "ids", "items", "itemids")

TitleSource: TypeAlias = str | PathLike[str] | pd.DataFrame | pd.Series | Mapping[Any, Any]

_THING = "(item|product|prod|movie|film|book|song|track|artist|game|video|article|business|anime)"
# An earlier one wins. They are held against a column's name in lower case, without its signs and spaces.
_TITLE_NAMES = (f"{_THING}title", f"{_THING}name", "title", "name", f"{_THING}?desc(ription)?", _THING)


class ItemTable:
    """Attributes:
    names: Those of the columns; empty if there is no header.
    text: The file, if it is text or a workbook and has no header. The caller then says how its lines are read.
    """

    def __init__(
        self, source: str | PathLike[str] | pd.DataFrame, settings: FileForm, items: Catalogue
    ) -> None:
        self.settings, self.items = settings, items
        self.text: TextFile | None = None
        origin = source if isinstance(source, pd.DataFrame) else InputFile(Path(source).expanduser())
        self.name = "the DataFrame" if isinstance(origin, pd.DataFrame) else origin.name
        # In a list of ids or of titles a space parts words, and not columns.
        self.separators = list(dict.fromkeys([settings.field_separator, *SEPARATORS[:-1]]))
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
        text = TextFile(file, self.settings.encoding)
        if re.match(r"""\[?\s*\{\s*["']""", "".join(text.lines).lstrip()):
            return open_grid(file, replace(self.settings, layout="auto"), self._is_header)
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
        return columns.matches(names, getattr(self.settings, role), role) or columns.matches(
            names, usual, role
        )


def _bare_ids(names: Sequence[str]) -> list[int]:
    return [place for name in _BARE_ID for place in columns.matches(names, name, None)][:1]


def read_item_ids(
    source: str | PathLike[str] | pd.DataFrame, settings: FileForm, items: Catalogue
) -> list[str]:
    """The run's `items` tell an id from a header, and from a row of several values."""
    table = ItemTable(source, settings, items)
    if table.text:
        return _one_on_each_line(table, table.text)
    if users := table.user_columns():
        raise UserError(
            f"{table.name} has a column of users, {table.names[users[0]]!r}, but items and exclude hold for all "
            "users alike. Remove that column if that is meant, or ask for each user's list apart."
        )
    if not table.names and table.grid.peek().shape[1] > 1:
        raise UserError(f"{table.name} has several columns and no names. Name that of the items item_id.")
    place = table.item_column() if len(table.names) > 1 else 0
    return [one for block in table.read([place]) for one in block[place]]


def _one_on_each_line(table: ItemTable, text: TextFile) -> list[str]:
    lines = {number: line.strip() for block in text.line_blocks() for number, line in block}
    values.require_readable(list(lines.values()))
    is_known = table.items.found(np.array(list(lines.values()), object)) > 0
    spelling = "".join(table.items.ids[1:])
    # What the run's own ids hold, such as the comma of a title, parts no columns. In a workbook it is quoted.
    separators = [one for one in table.separators if one not in spelling or (text.file.sheet and one == ",")]
    ids, crowded = [], {}
    for (number, line), known in zip(lines.items(), is_known, strict=True):
        cells = [line] if known else _filled_cells(line, separators)
        if len(cells) > 1:
            crowded[number] = cells
        ids += cells if len(cells) < 2 else [line]
    if not table.knows_any(ids):  # then spaces and the ids' own signs may part columns after all
        every = [*table.separators, " "]
        crowded |= {n: cells for n, line in lines.items() if len(cells := _filled_cells(line, every)) > 1}
    if table.knows_any([cell for cells in crowded.values() for cell in cells]):
        number = next(number for number, cells in sorted(crowded.items()) if table.knows_any(cells))
        raise UserError(
            f"{table.name}, line {number} has several values ({lines[number][:80]!r}), and no header says which is "
            "the item. Put one id on each line, or add a header that names that column item_id."
        )
    return ids


def _filled_cells(line: str, separators: list[str]) -> list[str]:
    """Without their quotes, split at the first separator that the line has."""
    separator = next((one for one in separators if one in line), "\t")
    return [cell for cell in split_line(line, separator) if cell]


class NoTitlesError(UserError):
    """The table is sound, but none of its columns is plainly a title."""


def read_titles(
    source: TitleSource, settings: FileForm, items: Catalogue, is_of_titles: bool = True
) -> dict[str, str]:
    """By item id, also for items that the run does not know yet. Of an item's several titles, the commonest.

    Args:
        is_of_titles: The user gave it as such, so a lone column of words beside the ids holds them, whatever its name.
    """
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["item_id", "title"], dtype=object)
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise UserError(f"titles must be a file, a frame or a mapping, not {type(source).__name__}.")
    table = ItemTable(source, settings, items)
    if table.names:
        item = table.item_column()
        title = _title_column(table, item, is_of_titles)
    else:
        item, title = 0, 1
        if table.text:
            _split_into_columns(table, table.text)
        _require_ids_then_titles(table)
    counts: Counter[tuple[str, str]] = Counter()
    for block in table.read([item, title]):
        counts.update(zip(block[item].tolist(), block[title].tolist(), strict=True))
    rarest_first = [pair for pair, _ in reversed(counts.most_common())]
    ids = items.respelt(np.array([one for one, _ in rarest_first], object))
    if not items.numbers(ids).any():
        found = (
            f"Its ids are like {ids[-1]!r}, and the run's like {items.ids[1]!r}"
            if len(ids)
            else "It has none"
        )
        raise UserError(f"{table.name} has no title for any item of the run. {found}.")
    return dict(zip(ids, (text for _, text in rarest_first), strict=True))


def _title_column(table: ItemTable, item: int, is_of_titles: bool) -> int:
    taken = [item, *table.user_columns()]
    others = {
        place: re.sub(r"[\W_]", "", name).casefold()
        for place, name in enumerate(table.names)
        if name and place not in taken
    }
    for pattern in _TITLE_NAMES:
        for place, name in others.items():
            if re.fullmatch(pattern, name):
                return place
    if is_of_titles and len(others) == len(taken) == 1 and _is_words(table.grid.peek()[min(others)]):
        return min(others)
    raise NoTitlesError(
        f"{table.name} has no column of titles beside {table.names[item]!r}; its columns are "
        f"{', '.join(map(repr, table.names[:30]))}. Name one title, name or description."
    )


def _is_words(cells: pd.Series) -> bool:
    """A column of numbers is of prices, or of a log's items."""
    return bool(cells.astype(str).str.contains(r"^[-+\d.,\s]+$").sum() <= len(cells) / 2)


def _split_into_columns(table: ItemTable, text: TextFile) -> None:
    """At the separator that follows the first id which the run knows."""
    for line in text.lines:
        for separator in table.separators:
            if len(cells := split_line(line, separator)) > 1 and table.knows_any(cells[:1]):
                table.grid.blocks = text.cells(separator, 0, len(cells))
                return


def _require_ids_then_titles(table: ItemTable) -> None:
    sample = table.grid.peek()
    if sample.shape[1] < 2 or not _is_words(sample[1]):
        raise NoTitlesError(
            f"{table.name} has no header that names an item column, and its rows do not start with an id of the "
            "run and a title. Give it the columns item_id and title."
        )
