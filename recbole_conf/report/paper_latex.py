"""A paper's tables in LaTeX, with booktabs. All text is escaped."""

import math
import re
from collections.abc import Sequence

import numpy as np

from recbole_conf.report.paper_table import BETTER, WORSE, Cell, PaperTable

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
    rows = [" & ".join(_cell(row[n], _has_marks(table, n)) for n in columns) for row in table.rows]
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


def _cell(cell: Cell, has_room_for_mark: bool) -> str:
    """All cells of a column leave the same room for a mark, so that their digits line up."""
    text = rf"\textbf{{{latex_text(cell.text)}}}" if cell.is_best else latex_text(cell.text)
    if has_room_for_mark:
        text += rf"\makebox[0.5em][l]{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
    return text + (rf"{{\scriptsize\,$\pm$\,{cell.spread}}}" if cell.spread else "")
