"""Writing a file so that it appears whole or not at all."""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.files.table_text import table_blocks


class WriteError(UserError):
    """The disk refused. Unlike after a mistake in the settings, the same run can go on later."""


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
