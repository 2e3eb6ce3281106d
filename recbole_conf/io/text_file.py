"""A delimited text file as cells, a block of rows at a time."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import charset_normalizer
import pandas as pd

from recbole_conf.core.errors import UserError

MOST_BYTES = 4 * 2**30  # unpacked
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_ENCODINGS = ("utf_8", "utf_16", "cp1252")  # the first that fits is taken
_BLOCK, _SAMPLE_LINES, _LONGEST_LINE = 2**23, 100, 2**24


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files. Unpack it, and name the one to read.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


class TextFile:
    """`lines` are its first lines, from which the caller works out the header and the separator."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
            raise UserError(f"{path} is a workbook. Save the sheet as CSV.")
        with self._bytes() as stream:
            sample = stream.read(2**20)
        if path.stat().st_size > MOST_BYTES:
            raise self._too_large()
        self.encoding = encoding or self._encoding(
            sample[: sample.rfind(b"\n")] if len(sample) == 2**20 else sample
        )
        with self._text() as text:
            self.lines = [
                line.rstrip("\n") for line in islice(iter(lambda: self._line(text), ""), _SAMPLE_LINES)
            ]

    def _encoding(self, sample: bytes) -> str:
        found = charset_normalizer.from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=10)
        if not found:
            raise self._not_text("UTF-8, UTF-16 or Windows")
        return min((name for match in found for name in match.could_be_from_charset), key=_ENCODINGS.index)

    def sniff_separator(self) -> str | None:
        sample = "\n".join([line for line in self.lines if line.strip()][-30:]).replace("::", "\x1f")
        sniffer = csv.Sniffer()
        sniffer.preferred = [separator.replace("::", "\x1f") for separator in SEPARATORS]
        for allowed in ("".join(sniffer.preferred[:-1]), " "):  # names have spaces, so those come last
            with suppress(csv.Error):
                return sniffer.sniff(sample, allowed).delimiter.replace("\x1f", "::")
        return None

    def cells(self, separator: str, skipped: int, width: int) -> Iterator[pd.DataFrame]:
        """The rows after the first `skipped` lines that are not empty, as text, indexed by line number."""
        with self._text() as text:
            for _ in range(skipped):
                self._line(text)
            first, size = skipped + 1, 0
            while block := text.read(_BLOCK) + self._line(text):
                while (
                    separator != "\t"
                    and block.count('"') % 2
                    and len(block) < 2 * _BLOCK
                    and (more := self._line(text))
                ):
                    block += more  # a quoted cell may hold line ends
                if (size := size + len(block)) > MOST_BYTES:
                    raise self._too_large()
                yield self._parse(block, separator, first, width)
                first += block.count("\n")

    def _parse(self, block: str, separator: str, first: int, width: int) -> pd.DataFrame:
        if len(separator) > 1:
            block, separator = block.replace(separator, "\x1f"), "\x1f"
        try:
            with warnings.catch_warnings():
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
                    # Between tabs a stray quote is part of a name, and must not swallow the next lines.
                    quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL,
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            lines = enumerate(block.split("\n"), first)
            wrong = (
                n for n, line in lines if line.count('"') % 2 or len(split_line(line, separator)) > width + 1
            )
            problem = "there are more values than columns, or a quote is not closed"
            raise UserError(f"{self.path}, line {next(wrong, first)}: {problem}.") from error

        cells.index = cells.index + first
        filled = cells.to_numpy() != ""
        for line, value in cells.loc[filled[:, -1], width].items():
            if value.strip():
                raise UserError(f"{self.path}, line {line}: there are more values than columns.")
        suspects = cells.index[(filled.sum(axis=1) > 1) & ~filled[:, -2]]
        if len(suspects) and len(raw := block.removesuffix("\n").split("\n")) == len(cells):
            # pandas pads a short row at its end, though any of its cells may be the missing one.
            for line in suspects:
                if raw[line - first].count(separator) < width - 1 and raw[line - first].strip():
                    raise UserError(f"{self.path}, line {line}: there are fewer values than columns.")
        return cells[filled.any(axis=1)]

    def _line(self, text: IO[str]) -> str:
        if len(line := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise UserError(
                f"{self.path} has a line of over {_LONGEST_LINE:,} characters, so it is no table."
            )
        return line

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        try:
            with _OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb") as stream:
                yield stream
        except (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise UserError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        try:
            with self._bytes() as stream:
                yield io.TextIOWrapper(
                    stream, "utf-8-sig" if self.encoding in ("utf-8", "utf_8") else self.encoding
                )
        except UnicodeError as error:
            raise self._not_text(self.encoding) from error

    def _not_text(self, encoding: str) -> UserError:
        return UserError(
            f"{self.path} is not {encoding} text. Save it as UTF-8, or add, say, --encoding=cp1252."
        )

    def _too_large(self) -> UserError:
        return UserError(
            f"{self.path} holds more than the limit of {MOST_BYTES >> 30} GiB. Use a sample of its rows."
        )


def split_line(line: str, separator: str) -> list[str]:
    one = "\x1f" if len(separator) > 1 else separator
    cells = next(
        csv.reader(
            [line[:100_000].replace(separator, one).replace("\0", "")], delimiter=one, skipinitialspace=True
        ),
        [],
    )
    return [cell.strip() for cell in cells]
