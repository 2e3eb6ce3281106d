"""Keeping a trainer's state on disk, so that an interrupted run can go on."""

import logging
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from recbole_conf.core.errors import UserError
from recbole_conf.io import tensors
from recbole_conf.store.folder import CHECKPOINT

logger = logging.getLogger(__name__)

_REST = 20  # the wait between saves, in units of a save's own time


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.path, self.due = folder / CHECKPOINT, 0.0

    def restore(self, trainer: Any) -> None:
        if not self.path.exists():
            return
        try:
            trainer.load_state(tensors.read(self.path))
        except (SafetensorError, ValueError, KeyError) as error:
            raise UserError(f"{self.path} is damaged. Delete it to train from the start.") from error
        logger.info("Going on from epoch %d, saved in %s.", len(trainer.history), self.path.parent)

    def save(self, trainer: Any) -> None:
        if (start := time.monotonic()) >= self.due:
            tensors.write(self.path, trainer.state())
            self.due = start + (time.monotonic() - start) * _REST
