"""A paper's tables in Markdown, padded so that they can be read in a terminal too."""

from collections.abc import Sequence

from recbole_conf.report.markup import markdown_text
from recbole_conf.report.paper_table import Cell, PaperTable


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
