"""A user's file as bytes that can be read more than once, whether it is packed, a workbook or a pipe."""

import bz2
import csv
import gzip
import io
import lzma
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from recbole_conf.config.errors import UserError

MOST_BYTES = 4 * 2**30  # unpacked
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_GROUPLENS_RATINGS = ("ratings.csv", "ratings.dat", "u.data")
_CHUNK = 2**22


class InputFile:
    """A pipe is copied once to a temporary file, and so is a workbook's first sheet, as CSV.

    Attributes:
        suffix: That of the contents, in lower case: `.csv` for `ratings.csv.gz`.
        sheet: For a workbook, which sheet is read.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.sheet = path, str(path), ""
        self._packing = path.suffix.lower()
        self.suffix = (path.with_suffix("") if self._packing in COMPRESSIONS else path).suffix.lower()
        self._copy: IO[bytes] | None = None
        if self.suffix in (".xls", ".ods"):
            raise UserError(f"{path} is a workbook of a kind that is not read. Save it as .xlsx or CSV.")
        if not path.is_file():
            self._keep(self._copy_pipe)
        if self.suffix in (".xlsx", ".xlsm"):
            self._keep(self._copy_sheet)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self._stored() as stored:
                if self._packing == ".zip":
                    with ZipFile(stored) as archive:
                        yield archive.open(self._member(archive))
                else:
                    yield COMPRESSIONS[self._packing](stored) if self._packing in COMPRESSIONS else stored
        except (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise UserError(f"Cannot read {self.name}: {cause}.") from error

    def has_more_lines_than(self, most: int) -> bool:
        """It reads no further than it must, and refuses a file past the limit of bytes."""
        size = lines = 0
        with self.open() as stream:
            while lines <= most and (chunk := stream.read(_CHUNK)):
                size, lines = size + len(chunk), lines + (chunk.count(b"\n") or chunk.count(b"\r"))
                self.check_size(size)
        return lines > most

    def check_size(self, size: int) -> None:
        if size > MOST_BYTES:
            raise UserError(
                f"{self.name} holds more than the limit of {MOST_BYTES >> 30} GiB. Use a sample of its rows."
            )

    def _stored(self) -> IO[bytes]:
        if self._copy is None:
            return self.path.open("rb")
        stream = open(self._copy.fileno(), "rb", closefd=False)  # noqa: SIM115
        stream.seek(0)
        return stream

    def _member(self, archive: ZipFile) -> str:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        chosen = (
            names if len(names) == 1 else [n for n in names if PurePosixPath(n).name in _GROUPLENS_RATINGS]
        )
        if len(chosen) != 1:
            raise UserError(f"{self.name} holds {len(names)} files. Unpack it, and name the one to read.")
        return chosen[0]

    def _keep(self, write: Callable[[IO[bytes], IO[bytes]], None]) -> None:
        copy = tempfile.TemporaryFile()  # noqa: SIM115, since it lasts as long as this object
        try:
            with self._stored() as source:
                write(source, copy)
            copy.flush()
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        self._copy = copy

    def _copy_pipe(self, source: IO[bytes], copy: IO[bytes]) -> None:
        while chunk := source.read(_CHUNK):
            copy.write(chunk)
            self.check_size(copy.tell())

    def _copy_sheet(self, source: IO[bytes], copy: IO[bytes]) -> None:
        import openpyxl  # slow to import, and seldom needed
        from openpyxl.utils.escape import unescape

        text = io.TextIOWrapper(copy, "utf-8", newline="")
        try:
            self.check_size(sum(member.file_size for member in ZipFile(source).infolist()))
            first, *others = openpyxl.load_workbook(source, read_only=True, data_only=True).worksheets
            first.reset_dimensions()  # the size that a sheet states may be out of date
            self.sheet = f"the sheet '{first.title}'"
            if others:  # so that any message shows it, should the data be in another
                self.name += f" (the first of its {len(others) + 1} sheets)"
            csv.writer(text).writerows(
                [unescape(cell) if isinstance(cell, str) else cell for cell in row]
                for row in first.iter_rows(values_only=True)
            )
        except UserError:
            raise
        except (BadZipFile, KeyError, SyntaxError, ValueError, zlib.error) as error:
            raise UserError(f"Cannot read {self.name} as a workbook: {error}.") from error
        finally:
            text.detach()
