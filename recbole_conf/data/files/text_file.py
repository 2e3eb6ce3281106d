"""A text file as lines, or as cells a block of rows at a time. No line is lost without an error."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd
import pyarrow.csv
from pyarrow import compute

from recbole_conf.config.errors import UserError
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.values import UNREADABLE

SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_BLOCK, _SAMPLE_LINES, _LONGEST_LINE = 2**23, 100, 2**24
_MOST_CELLS = 2**24  # in a block
_LONGEST_SPLIT = 100_000  # characters of a single line that is looked at
_LINES_IN_A_CELL = 1000  # at most
_UNIT = "\x1f"  # stands in for a separator that is not one byte
_LINE_END = r"\r\n|\r|\n"
_TOO_MANY = (
    "there are more values than columns (for a user and their items in each line, add --layout=adjacency)"
)

# Such bytes are refused only in a column that is used.
codecs.register_error("mark_unreadable", lambda error: (UNREADABLE, error.end))


class TextFile:
    """UTF-8, unless a byte-order mark or `encoding` says otherwise.

    `lines` are its first lines, from which the caller works out the header and the separator.
    """

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file, self.name = file, file.name
        with file.open() as stream:
            start = stream.read(4)
        marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        self.encoding = "utf-8" if file.sheet else marked or encoding or "utf-8"
        with self._text() as text:
            self.lines = [
                self._as_text(line).rstrip("\r\n")
                for line in islice(iter(lambda: self._line(text), ""), _SAMPLE_LINES)
            ]

    def sniff_separator(self) -> str | None:
        sample = "\n".join([line[:2000] for line in self.lines if line.strip()][-30:]).replace("::", _UNIT)
        sniffer = csv.Sniffer()
        sniffer.preferred = [separator.replace("::", _UNIT) for separator in SEPARATORS]
        for allowed in ("".join(sniffer.preferred[:-1]), " "):  # names have spaces, so those come last
            with suppress(csv.Error):
                return sniffer.sniff(sample, allowed).delimiter.replace(_UNIT, "::")
        return None

    def line_blocks(self) -> Iterator[list[tuple[int, str]]]:
        """The lines that are not empty, with their numbers."""
        with self._text() as text:
            first = 1
            for block in self._blocks(text, _BLOCK):
                lines = _lines_of(block)
                yield [(number, line) for number, line in enumerate(lines, first) if line.strip()]
                first += len(lines)

    def cells(self, separator: str, skipped: int, width: int) -> Iterator[pd.DataFrame]:
        """The rows after the first `skipped` lines that are not empty, as text, indexed by line number."""
        one = separator if len(separator.encode()) == 1 else _UNIT
        with self._text() as text:
            for _ in range(skipped):
                self._line(text)
            first = skipped + 1
            # Even a block of empty lines, each padded to the width, must stay small.
            for block in self._blocks(text, min(_BLOCK, max(2 * _MOST_CELLS // (width + 1), 2**14))):
                block = _unpadded((block + self._rest_of_cell(block, text)).replace(separator, one), one)
                cells = self._parsed(block, one, first, width)
                yield cells[(cells.to_numpy() != "").any(axis=1)]
                first += _line_ends(block)

    def _rest_of_cell(self, block: str, text: IO[str]) -> str:
        """The further lines of a quoted cell that the block may end in."""
        lines: list[str] = []
        quotes = block.count('"')
        while quotes % 2 and len(lines) < _LINES_IN_A_CELL and (line := self._line(text)):
            lines.append(self._as_text(line))
            quotes += line.count('"')
        return "".join(lines)

    def _parsed(self, block: str, separator: str, first: int, width: int) -> pd.DataFrame:
        """Arrow splits the block. It sets aside the rows of another width, which are then filled up or refused."""
        bad_quote = _first_bad_quote(block, separator, width)
        if bad_quote is not None and separator not in ("\t", _UNIT):
            raise UserError(
                f"{self.name}, line {first + _line_ends(block[:bad_quote])}: a quote is not closed at the end of its "
                'cell. Wrap the whole cell in quotes, and write a quote inside it as "" and not with a backslash.'
            )
        are_quotes_letters = (
            bad_quote is not None
        )  # such files are seldom quoted, and a name may start with one
        names, odd = list(map(str, range(width))), dict[int, str]()

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            odd[row.number - 1] = row.text
            return "skip"

        table = pyarrow.csv.read_csv(
            io.BytesIO(content := block.encode() or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=not are_quotes_letters and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string()), check_utf8=False),
        )
        heights = np.ones(len(table) + len(odd), int)  # of the rows, in lines
        regular = np.delete(np.arange(len(heights)), list(odd))
        if len(heights) < _line_ends(block) + (not block.endswith(("\r", "\n"))):
            heights[regular] += sum(
                compute.count_substring_regex(one, _LINE_END).to_numpy() for one in table.columns
            )
            heights[list(odd)] += np.array(list(map(_line_ends, odd.values())), int)
        lines = first + np.cumsum(heights) - heights
        columns = {place: column.to_numpy() for place, column in enumerate(table.columns)}
        cells = pd.DataFrame(columns, lines[regular], dtype=object)
        if odd:
            rows = {
                int(lines[row]): split_line(text, separator)
                if '"' in text and not are_quotes_letters
                else text.split(separator)
                for row, text in odd.items()
            }
            cells = pd.concat([cells, self._checked(rows, width)]).sort_index()
        return cells.map(_unwrapped) if are_quotes_letters else cells

    def _checked(self, rows: dict[int, list[str]], width: int) -> pd.DataFrame:
        """Rows by their line numbers, each with exactly `width` cells."""
        for line, row in rows.items():
            if any(cell.strip() for cell in row[width:]):
                raise UserError(f"{self.name}, line {line}: {_TOO_MANY}.")
            # A workbook's row simply ends at its last value. A lone cell, such as a footer, gives no row of data.
            if len(row) < width and sum(bool(cell.strip()) for cell in row) > 1 and not self.file.sheet:
                raise UserError(f"{self.name}, line {line}: there are fewer values than columns.")
            rows[line] = row[:width] + [""] * (width - len(row))
        return pd.DataFrame(list(rows.values()), list(rows), range(width), object)

    def _blocks(self, text: IO[str], size: int) -> Iterator[str]:
        total = 0
        while block := text.read(size) + self._line(text):
            self.file.check_size(total := total + len(block))
            yield self._as_text(block)

    def _as_text(self, text: str) -> str:
        if "\0" in text:
            raise self._not_text()
        return text

    def _line(self, text: IO[str]) -> str:
        if len(line := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise UserError(
                f"{self.name} has a line of over {_LONGEST_LINE:,} characters, so it is no table."
            )
        return line

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        try:
            with self.file.open() as stream:
                encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
                yield io.TextIOWrapper(stream, encoding, "mark_unreadable", newline="")
        except UnicodeError as error:  # as UTF-16 with no mark
            raise self._not_text() from error

    def _not_text(self) -> UserError:
        return UserError(
            f"{self.name} is not {self.encoding} text. Save it as UTF-8, or name its encoding: --encoding=NAME."
        )


def _lines_of(block: str) -> list[str]:
    return io.StringIO(block, newline="").readlines()


def _line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _unwrapped(cell: str) -> str:
    is_wrapped = '"' in cell and re.fullmatch(r'"([^"]|"")*"', cell.strip())
    return cell.strip()[1:-1].replace('""', '"') if is_wrapped else cell


def _unpadded(block: str, separator: str) -> str:
    """Without the spaces around quoted cells; and where spaces part the cells, with one between each two."""
    if separator == " ":
        return re.sub(r'("[^"\r\n]*")|(?<![^\r\n]) +| +(?![^ \r\n])', r"\1", block)
    if ' "' not in block and '" ' not in block:
        return block
    inside = rf"[^{re.escape(separator)}\r\n]"
    return re.sub(rf'(?<!{inside}) *("[^"]*(?:""[^"]*)*") *(?!{inside})', r"\1", block)


def _first_bad_quote(block: str, separator: str, width: int) -> int | None:
    """Where a cell starts with a quote that does not wrap it. Arrow would let that swallow the rows that follow."""
    inside = rf"[^{re.escape(separator)}\r\n]"
    in_one_line = rf'"(?<!{inside}")[^"\r\n]*(?:""[^"\r\n]*)*"(?!{inside})'
    if '"' not in block or '"' not in re.sub(in_one_line, "", block):
        return None
    for cell in re.finditer(rf'"(?<!{inside}")([^"]*(?:""[^"]*)*"(?!{inside}))?', block):
        if cell[1] is None:
            return cell.start()
        if _line_ends(cell[1]):  # two stray quotes can pair up, and make one cell of the rows between them
            start = block.rfind("\n", 0, cell.start()) + 1
            start = max(start, block.rfind("\r", start, cell.start()) + 1)
            rest = re.compile(r"[^\r\n]*").match(block, cell.end())
            lines = _lines_of(block[start : rest.end() if rest else None])
            are_rows = [line.count(separator) == width - 1 for line in lines]
            if are_rows[0] and np.mean(are_rows[1:]) > 0.5:
                return cell.start()
    return None


def split_line(line: str, separator: str) -> list[str]:
    one = _UNIT if len(separator) > 1 else separator
    text = line[:_LONGEST_SPLIT].replace(separator, one)
    return [cell.strip() for cell in next(csv.reader([text], delimiter=one, skipinitialspace=True), [])]
