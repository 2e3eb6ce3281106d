"""A text file as lines, or as cells a block of rows at a time. No line is lost without an error."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow.csv

from recbole_conf.config.errors import UserError
from recbole_conf.data.files.input_file import InputFile

SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_ENCODINGS = ("utf_8", "utf_16", "cp1252")  # the first that fits is taken
_BLOCK, _SAMPLE_BYTES, _SAMPLE_LINES, _LONGEST_LINE = 2**23, 2**20, 100, 2**24
_MOST_CELLS = 2**24  # in a block
_UNIT = "\x1f"  # stands in for a separator of several characters
_TOO_MANY = (
    "there are more values than columns (for a user and their items in each line, add --layout=adjacency)"
)


class _BadQuoteError(Exception):
    """The argument is the line in the block, from 0, on which the row starts."""


class TextFile:
    """`lines` are its first lines, from which the caller works out the header and the separator."""

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.file, self.name = file, file.name
        self.encoding = "utf-8" if file.sheet else encoding or self._encoding()
        with self._text() as text:
            self.lines = [
                line.rstrip("\r\n") for line in islice(iter(lambda: self._line(text), ""), _SAMPLE_LINES)
            ]

    def _encoding(self) -> str:
        with self.file.open() as stream:
            sample = stream.read(_SAMPLE_BYTES)
        sample = sample[: sample.rfind(b"\n")] if len(sample) == _SAMPLE_BYTES else sample
        # Another alphabet also decodes as Windows-1252, into nonsense, so that must read like Western text.
        found = charset_normalizer.from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=10)
        fitting = [name for name in _ENCODINGS if any(name in match.could_be_from_charset for match in found)]
        if not fitting or (
            fitting[0] == "cp1252" and _NOT_WESTERN.search(sample.decode("cp1252", "replace"))
        ):
            raise self._not_text("UTF-8, UTF-16 or Western Windows")
        return fitting[0]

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
        one = separator if len(separator) == 1 else _UNIT
        with self._text() as text:
            for _ in range(skipped):
                self._line(text)
            first = skipped + 1
            # Even a block of empty lines, each padded to the width, must stay small.
            for block in self._blocks(text, min(_BLOCK, max(2 * _MOST_CELLS // (width + 1), 2**14))):
                lines: list[str] = []  # those that a search for quotes has read
                block, cells = block.replace(separator, one), None
                if '"' in block and (cells := _neatly_quoted(block, one, first, width)) is None:
                    lines = _lines_of(block)
                    cells = self._quoted(
                        lines, lambda: self._line(text).replace(separator, one), one, first, width
                    )
                if cells is None:
                    block = ("".join(lines) or block).replace("\r\n", "\n").replace("\r", "\n")
                    cells = self._plain(block, one, first, width)
                yield cells[(cells.to_numpy() != "").any(axis=1)]
                first += len(lines) or block.count("\n")

    def _plain(self, block: str, separator: str, first: int, width: int) -> pd.DataFrame:
        """Each line is a row, and a quote is a letter unless it wraps a whole cell."""
        cells = None
        with suppress(pd.errors.ParserError, pd.errors.ParserWarning), warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                io.BytesIO(block.encode()),
                sep=separator,
                names=range(width + 1),  # one more, to catch a value that has no column
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=separator in ",; ",
                quoting=csv.QUOTE_NONE,
            )
        if cells is None:
            cells = self._checked(
                dict(enumerate((_split(line, separator) for line in block.split("\n")), first)), width
            )
        else:
            # pandas pads a short row at its end, though any of its cells may be the missing one.
            filled = cells.to_numpy()[:, -2:] != ""
            if len(suspects := np.flatnonzero(filled[:, 1] | ~filled[:, 0])):
                lines = block.split("\n")
                self._checked(
                    {first + n: _split(lines[n], separator) for n in suspects.tolist() if lines[n]}, width
                )
            cells = cells.drop(columns=width).set_axis(cells.index + first)
        return cells.map(_unwrapped) if '"' in block else cells

    def _quoted(
        self, lines: list[str], next_line: Callable[[], str], separator: str, first: int, width: int
    ) -> pd.DataFrame | None:
        """Quoted cells may hold separators and line ends. None if the quotes are better taken as letters."""
        try:
            rows = _quoted_rows(lines, next_line, separator, width)
        except _BadQuoteError as error:
            if separator in ("\t", _UNIT):  # such files are seldom quoted, and a name may start with a quote
                return None
            raise UserError(
                f"{self.name}, line {first + error.args[0]}: a quote is not closed at the end of its cell. "
                'Wrap the whole cell in quotes, and write a quote inside it as "" and not with a backslash.'
            ) from None
        return self._checked({first + start: row for start, row in rows.items()}, width)

    def _checked(self, rows: dict[int, list[str]], width: int) -> pd.DataFrame:
        """Rows by their line numbers, each with exactly `width` cells."""
        for line, row in rows.items():
            if len(row) == width:
                continue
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
            if "\0" in block:
                raise self._not_text(self.encoding)
            yield block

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
                encoding = "utf-8-sig" if self.encoding in ("utf-8", "utf_8") else self.encoding
                yield io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError as error:
            raise self._not_text(self.encoding) from error

    def _not_text(self, encoding: str) -> UserError:
        return UserError(
            f"{self.name} is not {encoding} text. Save it as UTF-8, or name its encoding, as in --encoding=cp1251."
        )


# Three accented letters or signs in a row, two away from any plain letter, or a sign that stands for a letter.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7f]{3}|(?<![A-Za-z])[^\0-\x7f]{2}(?![A-Za-z])|[a-z][¹³¼¾¿£¥¯]|[£¥¯][a-z]|\ufffd"
    r"|[A-Za-z][„“”†‡‰\u02c6\u02dc\u2039\u203a][A-Za-z]|ƒ[A-Za-z]"
)


def _lines_of(block: str) -> list[str]:
    return io.StringIO(block, newline="").readlines()


def _split(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.split(separator)


def _unwrapped(cell: str) -> str:
    is_wrapped = '"' in cell and re.fullmatch(r'"([^"]|"")*"', cell.strip())
    return cell.strip()[1:-1].replace('""', '"') if is_wrapped else cell


def _neatly_quoted(block: str, separator: str, first: int, width: int) -> pd.DataFrame | None:
    """The quick way, for a block in which each line is a whole row and quotes only wrap whole cells; else None."""
    edge = rf"[^{re.escape(separator)}\r\n]"
    wrapped = rf'"(?<!{edge}")[^"\r\n]*(?:""[^"\r\n]*)*"(?!{edge})'
    if separator == " " or not separator.isascii() or '"' in re.sub(wrapped, "", block):
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    if len(table) != block.count("\n") + (not block.endswith("\n")):  # an empty line would shift the numbers
        return None
    cells = {place: column.to_numpy() for place, column in enumerate(table.columns)}
    return pd.DataFrame(cells, range(first, first + len(table)), dtype=object)


def _quoted_rows(
    lines: list[str], next_line: Callable[[], str], separator: str, width: int
) -> dict[int, list[str]]:
    """The rows by the line on which each starts. Lines that the last row runs on into are added to `lines`."""
    count, rows = len(lines), {}
    padding = re.compile(rf'(?<!")" +(?=[{re.escape(separator)}\r\n])' if separator != " " else "(?!)")

    def further_lines() -> Iterator[str]:
        while line := next_line():
            lines.append(line)
            yield line

    unpadded = (
        padding.sub('"', line) if '" ' in line else line for line in chain(lines[:count], further_lines())
    )
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < count:
        try:
            rows[start] = next(reader)
        except csv.Error:
            raise _BadQuoteError(start) from None
        if reader.line_num > start + 1:
            # Two stray quotes can pair up, and swallow the rows between them as one cell.
            are_rows = [line.count(separator) == width - 1 for line in lines[start : reader.line_num]]
            if are_rows[0] and np.mean(are_rows[1:]) > 0.5:
                raise _BadQuoteError(start)
    return rows


def split_line(line: str, separator: str) -> list[str]:
    one = _UNIT if len(separator) > 1 else separator
    text = line[:100_000].replace(separator, one).replace("\0", "")
    return [cell.strip() for cell in next(csv.reader([text], delimiter=one, skipinitialspace=True), [])]
