"""Following a path to the newest run that it leads to."""

import gc
import json
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from recbole_conf.config.errors import UserError
from recbole_conf.runs.store.contents import CURVES, DATA, MODEL
from recbole_conf.runs.store.folder import RESULT
from recbole_conf.server.answers import Answers

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class RunStamp:
    """A finished run as it is on the disk.

    Attributes:
        order: When it says that it was finished, and how many updates it has. Copying a folder changes neither.
        files: They change if one is replaced, or is still being copied.
    """

    order: tuple[float, int]
    folder: Path
    files: tuple[tuple[int, int, int], ...]


def _stamp(folder: Path) -> RunStamp | None:
    """None unless the folder holds a finished run."""
    try:
        folder = Path(os.path.realpath(folder))
        paths = [folder / name for name in (MODEL, DATA, CURVES)]
        stats = [(folder / RESULT).stat(), *(path.stat() for path in paths if path.exists())]
        files = tuple((one.st_ino, one.st_size, one.st_mtime_ns) for one in stats)
        return RunStamp(_order(folder / RESULT, files[0]), folder, files)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _order(result: Path, version: tuple[int, int, int]) -> tuple[float, int]:
    """One that cannot be read could be the newest. `version` tells when to read the file again."""
    try:
        recorded = json.loads(result.read_bytes())
        return float(recorded.get("finished", 0)), len(recorded.get("updates", ()))
    except (ValueError, TypeError, AttributeError):
        return math.inf, 0


def finished_runs(path: Path) -> list[RunStamp]:
    """The run at `path`, or else those directly in it, newest first. A hidden folder is still being written."""
    if own := _stamp(path):
        return [own]
    stamps = []
    with suppress(OSError):  # it is being replaced
        stamps = [_stamp(folder) for folder in path.iterdir() if not folder.name.startswith(".")]
    return sorted(filter(None, stamps), reverse=True)


class NewestRun:
    """Holds the `answers` of the newest run. A request reads that once, so it meets one run only."""

    answers: Answers

    def __init__(self, path: Path, load: Callable[[Path], Answers]) -> None:
        self._path, self._load = path, load
        self._served: RunStamp | None = None
        self._failed: dict[Path, RunStamp] = {}
        if not finished_runs(path):
            raise UserError(f"{path} is neither a finished run nor a folder that holds one.")
        self.refresh()
        if self._served is None:
            raise UserError(f"The latest run at {path} cannot be served. Mend or remove it, or name another.")

    def refresh(self) -> None:
        """It never goes back to an older run of a folder. Only a path that leads to one run can do that."""
        is_one_run = _stamp(self._path) is not None
        for stamp in finished_runs(self._path):
            if stamp == self._served or (
                self._served and stamp.order < self._served.order and not is_one_run
            ):
                return
            if (self._failed.get(stamp.folder) != stamp and self._take_up(stamp)) or not self._served:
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
            if earlier is None or earlier.files[0] != stamp.files[0]:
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
