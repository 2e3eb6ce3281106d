"""Keeping finished work on disk, so that an interrupted run can go on."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from safetensors import SafetensorError

from recbole_conf.config.errors import UserError
from recbole_conf.data.files import tensors

logger = logging.getLogger(__name__)

_REST = 20  # the wait between saves, in units of a save's own time


Result = TypeVar("Result")


class TrainingRecord(TypedDict, total=False):
    """What `result.json` records of a fit. An ensemble's has one for each of its `members`, which names its `model`."""

    model: str
    epochs: int
    best_epoch: int | None
    history: list[dict[str, float]]
    members: list["TrainingRecord"]
    convergence: dict[str, float]


class Checkpoint:
    """A trainer's state, under the name of its stage."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path, self.due = folder / f"checkpoint-{name}.safetensors", 0.0
        self.name = name

    def of_part(self, name: str) -> "Checkpoint":
        """For one of several trainers that share this step."""
        return Checkpoint(self.path.parent, f"{self.name}-{name}")

    def restore(self, trainer: Any) -> None:
        if self.path.exists():
            _read(self.path, trainer.load_state)
            logger.info("Going on from epoch %d, saved in %s.", len(trainer.history), self.path.parent)

    def save(self, trainer: Any) -> None:
        if (start := time.monotonic()) >= self.due:
            tensors.write(self.path, trainer.state())
            self.due = start + (time.monotonic() - start) * _REST


def once(folder: Path | None, name: str, step: Callable[[], Result]) -> Result:
    """What `step` returns, which must be plain values and arrays. If it finished before, it is not run again."""
    if folder is None:
        return step()
    if (path := _result_file(folder, name)).exists():
        logger.info("Going on after the step '%s', saved in %s.", name, folder)
        return _read(path, dict)
    tensors.write(path, found := step())
    Checkpoint(folder, name).path.unlink(missing_ok=True)
    return found


def is_done(folder: Path | None, name: str) -> bool:
    """Whether `once` would skip this step."""
    return folder is not None and _result_file(folder, name).exists()


def _result_file(folder: Path, name: str) -> Path:
    return folder / f"checkpoint-{name}-done.safetensors"


def _read(path: Path, use: Callable[[Any], Any]) -> Any:
    try:
        return use(tensors.read(path))
    except (SafetensorError, ValueError, KeyError) as error:
        raise UserError(f"{path} is damaged. Delete it to do that work again.") from error
