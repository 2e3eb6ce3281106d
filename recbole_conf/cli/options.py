"""Options that several commands take."""

from collections.abc import Callable
from typing import Any, Literal

import click

from recbole_conf.config.checking import checked
from recbole_conf.config.sections import ColumnOrder, Encoding, Guests, Layout
from recbole_conf.config.types import Text

READING: dict[str, object] = {
    "encoding": Encoding,
    "field_separator": Text,
    "layout": Layout,
    "columns": ColumnOrder,
    "time_format": Text,
    "guests": Guests,
    "event_kinds": Literal["all"],
}


def _only_one(context: click.Context, parameter: click.Parameter, values: tuple[object, ...]) -> object:
    if len(set(values)) > 1:
        raise click.BadParameter(f"it is given twice, as '{values[0]}' and as '{values[-1]}'.")
    return values[0] if values else None


def option(name: str, metavar: str, help: str, **more: Any) -> Callable[[Any], Any]:
    """An option with a value, which is None if it is left out. Two differing values are refused."""
    return click.option(name, metavar=metavar, help=help, multiple=True, callback=_only_one, **more)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were typed, so that the function's own defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that reads a user's table."""
    command = option(
        "--columns", "[item,user]", "the columns of a table with no header; skip for one to ignore"
    )(command)
    command = option("--layout", "NAME", "no_header, adjacency or matrix, as for a run")(command)
    command = option("--field_separator", "TEXT", "between its columns, if that is unusual")(command)
    command = option("--guests", "[NA]", "the user ids that stand for guests; by default the run's")(command)
    command = option("--event_kinds", "all", "every event is a hit, though the table has a column of kinds")(
        command
    )
    return option("--encoding", "NAME", "of the table, if it is not UTF-8 and has no byte-order mark")(
        command
    )


def reading_settings(options: dict[str, Any]) -> dict[str, object]:
    return {key: checked(READING[key], value, key) for key, value in given(options).items()}


def own_part_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that opens a run, which never imports a class that the folder names."""
    command = click.option("--use_gpu", type=bool, default=True, help="False keeps it off the GPU")(command)
    command = option("--calibrator", "MODULE:CLASS", "if your own calibrator gave the confidence")(command)
    return option("--model", "MODULE:CLASS", "if the run was of your own model")(command)
