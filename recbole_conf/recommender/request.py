"""What a finished run can be asked. The commands, the Python API and the server all build this.

An option is declared here: its field gives the flag, the help and the check. It imports nothing that is slow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Level, Share

if TYPE_CHECKING:
    from recbole_conf.data.files.item_table import TitleSource

_OF_LISTS, _OF_PAIRS = ("recommend",), ("predict",)
_OF_BOTH = _OF_LISTS + _OF_PAIRS


def _option(
    default: object, metavar: str | None, help: str, kind: object = None, commands: Sequence[str] = _OF_LISTS
) -> Any:
    """Without a `metavar` it is a switch. `kind` is the type as which its value is checked."""
    return field(
        default=default, metadata={"metavar": metavar, "help": help, "kind": kind, "commands": commands}
    )


@dataclass
class Request:
    """For scores of `pairs`, if there are any, and else for lists. A `Reader` reads the ids and the tables."""

    pairs: object = _option(
        None, "FILE", "a user and an item in each row, in any form that --dataset takes", commands=_OF_PAIRS
    )
    users: object = _option(
        None, "1,2", "by default all; an unknown user gets the most popular items, with known=False"
    )
    k: int = _option(10, "N", "the longest list (default: 10)", Count)
    min_confidence: float | None = _option(None, "P", "leave out the items with a lower confidence", Share)
    min_precision: float | None = _option(
        None, "P", "choose that threshold so that the users who get a list have this mean precision", Level
    )
    risk: float = _option(0.1, "P", "the chance allowed for that promise to fail (default: 0.1)", Level)
    held_out: bool = _option(
        False, None, "for a held-out run of timed data, show its figure, which is no forecast"
    )
    at_visit: bool = _option(
        False,
        None,
        "the chance of a hit during the user's next visit, given that they come",
        commands=_OF_BOTH,
    )
    history: object = _option(
        None,
        "FILE",
        "events of new users, or fresh ones of known users, in any form that --dataset takes",
        commands=_OF_BOTH,
    )
    items: object = _option(
        None, "FILE", "the only items that a list may hold: one id on each line, or a table of items"
    )
    exclude: object = _option(None, "FILE", "items that no list may hold")
    titles: TitleSource | None = _option(  # noqa: RUF009
        None, "FILE", "items and their names, for the column title; by default those that the run has"
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.metadata["kind"]
            if kind and value is not option.default:
                setattr(self, option.name, checked(kind, value, option.name))
        if self.min_precision is not None and self.history is not None:
            raise UserError(
                "A precision is promised for the run's own users. With a history, use min_confidence."
            )
        if self.min_precision is not None and self.min_confidence is not None:
            raise UserError("Give min_confidence or min_precision, not both: the second chooses the first.")
