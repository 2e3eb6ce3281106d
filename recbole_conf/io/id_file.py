"""The items that a file or a frame lists: one id on each line, or a table's column of them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.core.vocabulary import Vocabulary
from recbole_conf.io.item_table import ItemTable
from recbole_conf.io.text_file import TextFile, split_line


def read_item_ids(
    source: str | PathLike[str] | pd.DataFrame, settings: Mapping[str, Any], items: Vocabulary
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
    is_known = table.items.found(np.array(list(lines.values()), object)) > 0
    spelling = "".join(table.items.ids[1:])
    # What the run's own ids hold, such as the comma of a title, parts no columns. In a workbook it is quoted.
    separators = [one for one in table.separators if one not in spelling or (text.file.sheet and one == ",")]
    ids, crowded = [], {}
    for (number, line), known in zip(lines.items(), is_known, strict=True):
        if "\0" in line:
            raise UserError(f"{table.name} is not text. Save it as UTF-8, with one id on each line.")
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
