"""Claiming a folder for a run, and writing to it so that it never looks finished before it is."""

import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from recbole_conf.config.files import dump_settings
from recbole_conf.errors import UserError

FORMAT_VERSION = 1
RESULT = "result.json"
_UNFINISHED = ".unfinished"  # marks a folder as ours while it has no result
_LOCK = ".lock"


def check_free(output_dir: str | None) -> None:
    """Refuse a folder that holds anything but an unfinished run."""
    if output_dir is None:
        return
    path = Path(output_dir).expanduser()
    if (path / RESULT).exists():
        raise UserError(f"{path} holds a finished run. Choose another output_dir, or delete that one.")
    if path.exists() and not (path.is_dir() and ((path / _UNFINISHED).exists() or not any(path.iterdir()))):
        raise UserError(f"{path} exists and is not a run folder. Choose a new or empty output_dir.")


@contextmanager
def claim(settings: Mapping[str, Any]) -> Iterator[Path]:
    """The run's folder, which no other run can enter meanwhile."""
    try:
        check_free(settings["output_dir"])
        path = Path(settings["output_dir"]).expanduser() if settings["output_dir"] else _new_folder(settings)
        is_new = not (settings["output_dir"] and path.exists())
        path.mkdir(parents=True, exist_ok=True)
        (path / _UNFINISHED).touch()
        lock = FileLock(path / _LOCK)
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is writing to {path}. Choose another output_dir.") from None
    except OSError as error:
        raise UserError(f"Cannot make the run folder {error.filename}: {error.strerror}.") from error
    try:
        check_free(str(path))  # a run that held the lock may have finished since the first check
        yield path
    finally:
        if (path / RESULT).exists():
            (path / _UNFINISHED).unlink(missing_ok=True)
        lock.release()
        (path / _LOCK).unlink(missing_ok=True)
        if [entry.name for entry in path.iterdir()] == [_UNFINISHED]:
            (path / _UNFINISHED).unlink()
            if is_new:
                path.rmdir()


def _new_folder(settings: Mapping[str, Any]) -> Path:
    name = re.sub(r"[^\w.-]+", "_", f"{settings['model']}-{Path(settings['dataset']).name}")[:150]
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    parent = Path(settings["checkpoint_dir"]).expanduser()
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = parent / (stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def write_run(
    path: Path, settings: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], result: Mapping[str, Any]
) -> None:
    """Write every file, and `result.json` last."""
    repeatable = {key: value for key, value in settings.items() if key != "output_dir"}
    try:
        for name, table in tables.items():
            write_file(
                path / f"{name}.tsv", table.to_csv(sep="\t", index=False, lineterminator="\n").encode()
            )
        write_file(path / "config.yaml", dump_settings(repeatable).encode())
        write_file(path / RESULT, json.dumps(result, indent=1, allow_nan=False).encode() + b"\n")
    except OSError as error:
        raise UserError(f"Cannot write the run to {path}: {error.strerror}.") from error


def write_file(path: Path, content: bytes) -> None:
    """Write a file that appears whole or not at all."""
    path.parent.mkdir(exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
