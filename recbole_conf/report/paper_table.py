"""A table as a paper has it, and its form in Markdown. All its text is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbole_conf.report.pages import markdown_text

BETTER, WORSE = "†", "‡"


@dataclass(frozen=True)
class Cell:
    """`spread` is a standard deviation, and `mark` a superscript that the caption or a note explains."""

    text: str
    spread: str = ""
    mark: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class ColumnHead:
    """`aim` says where the best values lie: `↑`, `↓`, or such as `→ 1`."""

    text: str
    aim: str = ""
    is_numeric: bool = True

    def __str__(self) -> str:
        return f"{self.text} {self.aim}" if self.aim else self.text


@dataclass(frozen=True)
class PaperTable:
    """The first column names the rows. The `caption` follows the title, and the `notes` stand below."""

    title: str
    caption: str
    header: list[ColumnHead]
    rows: list[list[Cell]]
    notes: tuple[str, ...] = ()


def markdown_document(tables: Sequence[PaperTable]) -> str:
    return "\n".join(map(_section, tables))


def _section(table: PaperTable) -> str:
    header = [markdown_text(str(head)) for head in table.header]
    rows = [list(map(_cell, row)) for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    columns = list(zip(table.header, widths, strict=True))
    rule = ["-" * (width - 1) + (":" if head.is_numeric else "-") for head, width in columns]

    def line(texts: Sequence[str]) -> str:
        padded = (
            text.rjust(width) if head.is_numeric else text.ljust(width)
            for text, (head, width) in zip(texts, columns, strict=True)
        )
        return f"| {' | '.join(padded)} |"

    paragraphs = [
        f"### {markdown_text(table.title)}",
        markdown_text(table.caption),
        "\n".join(map(line, [header, rule, *rows])),
        *map(markdown_text, table.notes),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _cell(cell: Cell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.is_best else markdown_text(cell.text)
    mark = f" ({cell.mark})" if cell.mark.isalpha() else cell.mark
    return text + mark + (f" ± {cell.spread}" if cell.spread else "")
