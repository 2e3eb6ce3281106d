"""Tables in Markdown, with all text escaped."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]


def plain_text(table: TextTable) -> str:
    """For a terminal."""
    rows = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(max(first, 32)), *map(str.rjust, row[1:], widths)]) for row in rows
    )


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*|\[\]&$]|<(?! )|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text).replace("\n", " ")


def markdown(table: TextTable) -> str:
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (table.header, *table.rows)]
    return "\n".join([lines[0], "|" + "---|" * len(table.header), *lines[1:]]) + "\n"
