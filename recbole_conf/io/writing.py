"""Writing a file so that it appears whole or not at all."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from recbole_conf.core.errors import UserError


class WriteError(UserError):
    """The disk refused. Unlike after a mistake in the settings, the same run can go on later."""


def table_bytes(table: pd.DataFrame, header: bool = True) -> bytes:
    return table.to_csv(sep="\t", index=False, header=header, lineterminator="\n").encode()


def write_table(path: Path, table: pd.DataFrame) -> None:
    starts = range(0, max(len(table), 1), 500_000)
    write_file(path, (table_bytes(table.iloc[start : start + 500_000], start == 0) for start in starts))


def write_json(path: Path, content: object) -> None:
    write_file(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def write_file(path: Path, content: bytes | Iterable[bytes]) -> None:
    with replacing(path) as partial, partial.open("wb") as stream:
        stream.writelines([content] if isinstance(content, bytes) else content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write a file so that it appears at `path` whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # safetensors makes its files private
        with partial.open("r+b") as stream:
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def digest(*paths: Path) -> str:
    """The SHA-256 of the files' bytes."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while block := stream.read(2**22):
                total.update(block)
    return total.hexdigest()
