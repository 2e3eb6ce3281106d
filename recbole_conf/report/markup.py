"""Tables in Markdown and LaTeX, with all text escaped."""

import re
from dataclasses import dataclass

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}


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


def latex(table: TextTable) -> str:
    """It needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in (table.header, *table.rows)
    )
    return "\n".join(
        [
            r"\begin{table}\centering",
            rf"\caption{{{table.title.translate(escapes)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            "\\end{tabular}\n\\end{table}\n",
        ]
    )
