"""Opening a table that a user hands to a finished run."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.io.input_file import InputFile
from recbole_conf.io.table import Table
from recbole_conf.settings.sections import Settings

TableSource: TypeAlias = pd.DataFrame | str | PathLike[str]

_USUAL_NAMES = {
    "USER_ID_FIELD": "user_id",
    "ITEM_ID_FIELD": "item_id",
    "RATING_FIELD": "rating",
    "TIME_FIELD": "timestamp",
}


def readable(source: TableSource | InputFile) -> InputFile | pd.DataFrame:
    """A source that can be opened more than once, as a pipe cannot."""
    return source if isinstance(source, pd.DataFrame | InputFile) else InputFile(Path(source).expanduser())


def reading_settings_of(trained: Settings, reading: Mapping[str, object]) -> dict[str, Any]:
    """The run's settings, but for how its own data was written."""
    return trained.flat() | {
        "layout": "auto",
        "columns": None,
        "encoding": None,
        "field_separator": "\t",
        **reading,
    }


def open_table(
    source: TableSource | InputFile,
    trained: Settings,
    wanted: Sequence[str] | None,
    reading: Mapping[str, object],
) -> tuple[Table, dict[str, str]]:
    """The table, and a mapping from its fields to the usual names.

    Each column is looked for under its name in the training data, and then under the usual names.

    Args:
        wanted: The columns to read beside the ids, by their usual names; None for all.
        reading: Settings that say how this file is written.
    """
    origin = readable(source)
    settings = reading_settings_of(trained, reading)

    def opened(changes: dict[str, str]) -> tuple[Table, dict[str, str]]:
        fields = {usual: (settings | changes)[key] for key, usual in _USUAL_NAMES.items()}
        columns = None if wanted is None else [fields.get(name, name) for name in wanted]
        table = Table(origin, settings | changes, [fields["user_id"], fields["item_id"]], columns)
        return table, {field: usual for usual, field in fields.items()}

    renamed = [key for key, usual in _USUAL_NAMES.items() if settings[key] != usual]
    attempts = [
        {},
        {key: _USUAL_NAMES[key] for key in renamed if key in ("RATING_FIELD", "TIME_FIELD")},
        _USUAL_NAMES,
    ]
    for changes in attempts[:-1] if renamed else ():
        try:
            return opened(changes)
        except UserError:
            continue
    return opened(_USUAL_NAMES)
