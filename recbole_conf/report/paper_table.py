"""A table as a paper has it, and its forms in Markdown and in LaTeX with booktabs. All text is escaped."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
    rows = [list(map(_markdown_cell, row)) for row in table.rows]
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


def _markdown_cell(cell: Cell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.is_best else markdown_text(cell.text)
    mark = f" ({cell.mark})" if cell.mark.isalpha() else cell.mark
    return text + mark + (f" ± {cell.spread}" if cell.spread else "")


_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
        "`": r"\`{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "\N{MINUS SIGN}": "$-$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "→": r"$\rightarrow$",
        BETTER: r"$\dagger$",
        WORSE: r"$\ddagger$",
    }
)
_LINE_LENGTH = 100  # about the characters that fit across a page

# LaTeX sets \@nodocument to \relax at \begin{document}, so the file can tell whether a paper is reading it.
_OPENING = r"""% Compile this file, \input it, or copy a table. A paper needs \usepackage{booktabs,graphicx}.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\EndOfSuiteTables{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs,graphicx}
  \extrafloats{COUNT}\maxdeadcycles=10000 % for many tables with no text between them
  \def\EndOfSuiteTables{\end{document}}
  \begin{document}
\fi
"""


def latex_document(tables: Sequence[PaperTable]) -> str:
    opening = _OPENING.replace("COUNT", str(len(tables)))
    return "\n".join([opening, *map(_float, tables), "\\EndOfSuiteTables\n"])


def latex_text(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", printable.translate(_ESCAPES))  # or -- would become a dash


def _float(table: PaperTable) -> str:
    notes = " ".join(map(latex_text, table.notes))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{latex_text(table.title)}. {latex_text(table.caption)}}}",
        r"\medskip\small",
        "\n\\par\\medskip\n".join(_tabular(table, columns) for columns in _panels(table)),
        *([rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _panels(table: PaperTable) -> list[list[int]]:
    """The columns of each panel. Figures that are too many for a line go on below, beside the rows' names."""
    first, *others = (
        2 + max(len(str(head)), *(len(cell.text + cell.spread) + 2 * bool(cell.spread) for cell in cells))
        for head, *cells in zip(table.header, *table.rows, strict=True)
    )
    room = max(_LINE_LENGTH - first, _LINE_LENGTH / 2)
    can_be_cut = others and all(head.is_numeric for head in table.header[1:])
    count = min(math.ceil(sum(others) / room), len(others)) if can_be_cut else 1
    return [[0, *part.tolist()] for part in np.array_split(np.arange(1, len(table.header)), count)]


def _tabular(table: PaperTable, columns: Sequence[int]) -> str:
    """It shrinks if it is still wider than the line, as in a paper of two columns."""
    header = " & ".join(latex_text(str(table.header[column])) for column in columns)
    rows = [" & ".join(_latex_cell(row[n], _has_marks(table, n)) for n in columns) for row in table.rows]
    return "\n".join(
        [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(_alignment(table, column) for column in columns)}}}",
            r"\toprule",
            rf"{header} \\",
            r"\midrule",
            *(rf"{row} \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
    )


def _alignment(table: PaperTable, column: int) -> str:
    if table.header[column].is_numeric:
        return "r"
    is_prose = any(len(row[column].text) > _LINE_LENGTH / 2 for row in table.rows)
    return r"p{0.5\linewidth}" if is_prose else "l"


def _has_marks(table: PaperTable, column: int) -> bool:
    return any(row[column].mark for row in table.rows)


def _latex_cell(cell: Cell, has_room_for_mark: bool) -> str:
    """All cells of a column leave the same room for a mark, so that their digits line up."""
    text = rf"\textbf{{{latex_text(cell.text)}}}" if cell.is_best else latex_text(cell.text)
    if has_room_for_mark:
        text += rf"\makebox[0.5em][l]{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
    return text + (rf"{{\scriptsize\,$\pm$\,{cell.spread}}}" if cell.spread else "")
