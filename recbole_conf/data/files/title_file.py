"""Items' titles from a catalogue, a log with a description in each row, a frame or a mapping."""

import re
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.item_table import ItemTable
from recbole_conf.data.files.text_file import TextFile, split_line

TitleSource: TypeAlias = str | PathLike[str] | pd.DataFrame | pd.Series | Mapping[Any, Any]

_THING = "(item|product|prod|movie|film|book|song|track|artist|game|video|article|business|anime)"
# An earlier one wins. They are held against a column's name in lower case, without its signs and spaces.
_TITLE_NAMES = (f"{_THING}title", f"{_THING}name", "title", "name", f"{_THING}?desc(ription)?", _THING)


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
