"""Following a path to the newest run that it leads to."""

import gc
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from recbole_conf.config.errors import UserError
from recbole_conf.runs.store.contents import CURVES, DATA, MODEL
from recbole_conf.runs.store.folder import RESULT
from recbole_conf.server.answers import Answers

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class RunStamp:
    """A finished run as it is on the disk. `files` changes if one is replaced, or is still being copied."""

    finished_at: int
    folder: Path
    files: tuple[tuple[int, int, int], ...]


def _stamp(folder: Path) -> RunStamp | None:
    """None unless the folder holds a finished run."""
    try:
        folder = Path(os.path.realpath(folder))
        paths = [folder / name for name in (MODEL, DATA, CURVES)]
        files = [(folder / RESULT).stat(), *(path.stat() for path in paths if path.exists())]
    except OSError:
        return None
    return RunStamp(files[0].st_mtime_ns, folder, tuple((f.st_ino, f.st_size, f.st_mtime_ns) for f in files))


def finished_runs(path: Path) -> list[RunStamp]:
    """The run at `path`, or else those directly in it, newest first. A hidden folder is still being written."""
    if own := _stamp(path):
        return [own]
    stamps = []
    with suppress(OSError):  # it is being replaced
        stamps = [_stamp(folder) for folder in path.iterdir() if not folder.name.startswith(".")]
    return sorted(filter(None, stamps), reverse=True)


class NewestRun:
    """Holds the `answers` of the newest run that opens. A request reads that once, so it meets one run only."""

    answers: Answers

    def __init__(self, path: Path, load: Callable[[Path], Answers]) -> None:
        self._path, self._load = path, load
        self._served: RunStamp | None = None
        self._failed: dict[Path, RunStamp] = {}
        if not finished_runs(path):
            raise UserError(f"{path} is neither a finished run nor a folder that holds one.")
        self.refresh()
        if self._served is None:
            raise UserError(f"No run at {path} can be served.")

    def refresh(self) -> None:
        for stamp in finished_runs(self._path):
            if stamp == self._served or (self._failed.get(stamp.folder) != stamp and self._take_up(stamp)):
                return

    @contextmanager
    def watching(self, seconds: float) -> Iterator[None]:
        """Refresh this often, in the background."""
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(seconds):
                self.refresh()

        watcher = threading.Thread(target=watch, name="run watcher")
        watcher.start()
        try:
            yield
        finally:
            stopped.set()
            watcher.join()

    def _take_up(self, stamp: RunStamp) -> bool:
        try:
            answers = self._load(stamp.folder)
        except Exception as error:  # whatever is wrong with this run, the old one must go on serving
            earlier = self._failed.get(stamp.folder)
            if earlier is None or earlier.finished_at != stamp.finished_at:
                is_a_bug = not isinstance(error, UserError)
                logger.error("Cannot serve %s: %s", stamp.folder, error, exc_info=is_a_bug)
            self._failed[stamp.folder] = stamp
            return False
        if _stamp(stamp.folder) != stamp:  # it was replaced meanwhile, so two runs' files may have been read
            return False
        self.answers, self._served = answers, stamp
        gc.collect()  # the old run's memory is needed for the next
        logger.info("Serving the run %s", stamp.folder)
        return True
