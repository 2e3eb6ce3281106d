"""Tables and numbers as text, and writing a file so that it appears whole or not at all."""

import csv
import glob
import hashlib
import io
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import psutil
import pyarrow
from pyarrow import compute
from pyarrow import csv as arrow_csv

from recbole_conf.config.errors import UserError

_ROWS_AT_ONCE = 500_000


def table_bytes(table: pd.DataFrame, header: bool = True, separator: str = "\t") -> bytes:
    text = table.to_csv(sep=separator, index=False, header=header, lineterminator="\n")
    if "\r" in text:  # before Python 3.13, only the characters of the line end get a cell quoted
        text = table.to_csv(
            sep=separator, index=False, header=header, lineterminator="\n", quoting=csv.QUOTE_ALL
        )
    return text.encode()


def table_blocks(table: pd.DataFrame, header: bool = True) -> Iterator[bytes]:
    """What `table_bytes` gives. Arrow is many times as fast, but quotes otherwise, so it gets only plain cells."""
    if header:
        yield table_bytes(table.iloc[:0])
    columns = [_arrow_cells(column) for _, column in table.items()]
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        plain = _unquoted_bytes([cells(rows) for cells in columns if cells]) if all(columns) else None
        yield plain or table_bytes(table.iloc[rows], header=False)


def _arrow_cells(column: pd.Series) -> Callable[[slice], pyarrow.Array] | None:
    """From some rows to cells that Arrow writes as pandas would; None for a column of another kind."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.inferred_type == "string":
        coded = pyarrow.array(column)
        return lambda rows: coded[rows].cast(pyarrow.string())
    if pd.api.types.infer_dtype(column) == "string":
        return lambda rows: pyarrow.array(column.iloc[rows], pyarrow.string())
    if column.dtype == bool:
        return lambda rows: pyarrow.array(["False", "True"]).take(column.to_numpy(np.int8)[rows])
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "iuf":
        return None
    numbers = column.to_numpy()
    return lambda rows: (_float_texts if numbers.dtype.kind == "f" else pyarrow.array)(numbers[rows])


def _float_texts(numbers: np.ndarray) -> pyarrow.Array:
    """Arrow finds the same shortest digits as numpy, but spells whole, tiny and huge numbers otherwise."""
    sizes = np.abs(numbers, dtype=float)
    is_unusual = (sizes < 1e-4) | (sizes >= 1e6) | (sizes == np.floor(sizes))
    texts = pyarrow.array(numbers, mask=is_unusual | np.isnan(numbers)).cast(pyarrow.string())
    # Each distinct one is formatted once. They are told apart by their bits, since -0.0 equals 0.0.
    codes, bits = pd.factorize(numbers[is_unusual].view(f"i{numbers.itemsize}"))
    unusual = pyarrow.array(bits.view(numbers.dtype).astype(str).tolist(), pyarrow.string()).take(codes)
    return compute.replace_with_mask(texts, pyarrow.array(is_unusual), unusual)


def _unquoted_bytes(columns: list[pyarrow.Array]) -> bytes | None:
    """None if a cell needs quotes, as an empty one may that is alone in its line."""
    if len(columns) < 2:
        return None
    options = arrow_csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    stream = io.BytesIO()
    try:
        arrow_csv.write_csv(pyarrow.table(columns, [""] * len(columns)), stream, options)
    except pyarrow.ArrowInvalid:
        return None
    return stream.getvalue()


def significant(value: float, digits: int) -> str:
    """With that many significant digits and no exponent, so that a tiny chance does not show as 0."""
    if not value or not np.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"


class WriteError(UserError):
    """The disk refused."""


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_file(path, table_blocks(table))


def write_json(path: Path, content: object) -> None:
    write_file(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def write_file(path: Path, content: bytes | Iterable[bytes]) -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream.writelines([content] if isinstance(content, bytes) else content)


@contextmanager
def replacing(path: Path, mode: int | None = None, in_place: bool = False) -> Iterator[Path]:
    """Where to write a file so that it appears at `path` whole or not at all.

    Args:
        mode: Its permissions; by default those of any new file.
        in_place: Once it is whole, copy it into the file at `path`, and do not take that one's place.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path)
        partial.touch(0o666 if mode is None else 0o600)
        mode = partial.stat().st_mode if mode is None else mode
        yield partial
        partial.chmod(mode)  # safetensors makes its files private
        with partial.open("r+b") as stream:
            os.fsync(stream.fileno())
        (shutil.copyfile if in_place else os.replace)(partial, path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _remove_abandoned(path: Path) -> None:
    """What killed processes had begun to write for it."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        process = partial.suffixes[-2][1:]
        if process.isdecimal() and len(process) < 10 and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                partial.unlink()


@contextmanager
def redirecting(path: Path) -> Iterator[IO[bytes]]:
    """As a shell's `>`: links are followed, and a file keeps its permissions. But it appears only when whole."""
    target = path.resolve()
    try:
        if (path.exists() and not path.is_file()) or path.absolute().parts[1] in ("dev", "proc"):
            with path.open("wb") as stream:
                yield stream
            return
        old = target.stat() if target.exists() else None
        if old:
            target.open("ab").close()  # a rename would get past a file that is read-only
        with (
            replacing(
                target, old and stat.S_IMODE(old.st_mode), bool(old and _must_stay_itself(old))
            ) as partial,
            partial.open("wb") as stream,
        ):
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error


def _must_stay_itself(file: os.stat_result) -> bool:
    """Whether a new file in its place would lose its other names or its owner."""
    return file.st_nlink > 1 or (
        os.name == "posix" and (file.st_uid, file.st_gid) != (os.geteuid(), os.getegid())
    )


def digest(*paths: Path) -> str:
    """The SHA-256 of the files' bytes."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while block := stream.read(2**22):
                total.update(block)
    return total.hexdigest()
