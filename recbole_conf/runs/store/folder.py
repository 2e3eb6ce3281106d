"""Claiming a folder for a run, and writing to it so that it never looks finished before it is."""

import itertools
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.files.writing import WriteError, write_file

RESULT, _CHECKPOINTS = "result.json", "checkpoint*.safetensors"
_UNFINISHED = ".unfinished"  # marks a folder as ours while it has no result, and holds the run's fingerprint
_LOCK = ".lock"
_OPTIONAL_FILES = (
    "predictions.tsv",
    "topk.tsv",
    "valid_scores.tsv",
    "report.html",
    "audit.html",
    "audit.json",
)
RUN_FILES = (RESULT, "config.yaml", "curves.json", "*.safetensors", "split/*.tsv", *_OPTIONAL_FILES)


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
def claim(
    settings: Settings, fingerprint: str, private_as: Sequence[Path] = (), last_file: str | None = None
) -> Iterator[Path]:
    """The run's folder, which no other run can enter meanwhile. `fingerprint` stands for its settings and data.

    The folder counts as finished once it has `last_file`, by default the result. It is no more readable than the files
    and folders `private_as`.
    """
    stated = settings.run.output_dir
    try:
        check_free(stated)
        path = Path(stated).expanduser() if stated else _default_folder(settings, fingerprint)
        is_new = not (stated and path.exists())
        path.mkdir(parents=True, exist_ok=True)
        _keep_private(path, private_as)
        (path / _UNFINISHED).touch()
        lock = FileLock(path / _LOCK)
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is writing to {path}. Choose another output_dir.") from None
    except OSError as error:
        raise UserError(f"Cannot make the run folder {error.filename}: {error.strerror}.") from error
    try:
        check_free(str(path))  # a run that held the lock may have finished since the first check
        if any(path.glob(_CHECKPOINTS)) and (path / _UNFINISHED).read_text() != fingerprint:
            raise UserError(
                f"{path} holds an interrupted run with other settings or data. Repeat its command to finish it, "
                "delete the folder, or choose another output_dir."
            )
        for stale in (*path.glob(".*.partial"), *(path / name for name in _OPTIONAL_FILES)):
            stale.unlink(missing_ok=True)
        write_file(path / _UNFINISHED, fingerprint.encode())
        yield path
    finally:
        if (path / (last_file or RESULT)).exists():
            _drop_checkpoints(path)
            (path / _UNFINISHED).unlink(missing_ok=True)
        lock.release()
        (path / _LOCK).unlink(missing_ok=True)
        if [entry.name for entry in path.iterdir()] == [_UNFINISHED]:
            (path / _UNFINISHED).unlink()
            if is_new:
                path.rmdir()


@contextmanager
def appearing_whole(target: Path, private_as: Sequence[Path]) -> Iterator[Path]:
    """Where to write a run so that `target` appears whole or not at all. What a killed attempt left is replaced."""
    target = target.resolve()
    partial = target.with_name(f".{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := partial.with_suffix(".lock"), blocking=False):
            check_free(str(target))
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            _keep_private(partial, [*private_as, target])
            try:
                yield partial
                if target.exists():
                    target.rmdir()
                partial.rename(target)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        lock.unlink(missing_ok=True)
    except Timeout:
        raise UserError(f"Another run is writing to {target}. Choose another output_dir.") from None
    except OSError as error:
        raise WriteError(f"Cannot write {target}: {error.strerror}.") from error


def _keep_private(path: Path, sources: Sequence[Path]) -> None:
    """Shut out of the folder whoever cannot read one of the sources."""
    own = path.stat()
    mode = stat.S_IMODE(own.st_mode)
    for source in (one.stat() for one in sources if one.is_file() or one.is_dir()):
        if not source.st_mode & stat.S_IROTH:
            is_of_group = source.st_mode & stat.S_IRGRP and source.st_gid == own.st_gid
            mode &= ~(stat.S_IRWXO | (0 if is_of_group else stat.S_IRWXG))
    if mode != stat.S_IMODE(own.st_mode):
        path.chmod(mode)


def _drop_checkpoints(path: Path) -> None:
    for checkpoint in path.glob(_CHECKPOINTS):
        checkpoint.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)[:60]


def _default_folder(settings: Settings, fingerprint: str) -> Path:
    """That of the same run, if it was interrupted; else a new one."""
    name = safe_name(f"{settings.model}-{Path(settings.dataset).name}")
    parent = Path(settings.run.checkpoint_dir).expanduser()
    parent.mkdir(parents=True, exist_ok=True)
    for marker in sorted(parent.glob(f"{name}-*/{_UNFINISHED}")):
        with suppress(OSError):  # it is still running, or has just ended
            if marker.read_text() == fingerprint and not (marker.parent / RESULT).exists():
                with FileLock(marker.parent / _LOCK, blocking=False):
                    return marker.parent
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for number in itertools.count(1):
        path = parent / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path
