"""Filling the templates of the self-contained pages, and tables of plain text. All text is escaped."""

import io
import re
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("recbole_conf.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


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


@dataclass(frozen=True)
class Illustration:
    figure: Figure
    title: str
    caption: str

    @property
    def svg(self) -> Markup:
        stream = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.title}):
            self.figure.savefig(
                stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        # matplotlib has escaped the text inside the figure.
        return Markup('<svg role="img" aria-label="{}"').format(self.title) + Markup(
            stream.getvalue().partition("<svg")[2]
        )


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
