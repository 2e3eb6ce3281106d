"""Training one model, repeatably."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from recbole_conf.assembly import build_model, build_recommender
from recbole_conf.backend.dataset import Dataset
from recbole_conf.configure import Setup
from recbole_conf.evaluation.evaluate import measured_names, valid_score
from recbole_conf.evaluation.list_metrics import needs_gains
from recbole_conf.model.training_ratings import TrainingRatings
from recbole_conf.splitting.folds import Fold
from recbole_conf.store.checkpoint import Checkpoint


class Training:
    """A new model of the fold's history, which `dataset` holds, with its trainer and its batches."""

    def __init__(self, setup: Setup, dataset: Dataset, fold: Fold) -> None:
        self.setup, self.dataset, self.fold = setup, dataset, fold
        self.model = build_model(setup, dataset, fold.history)
        require_ratings(setup, dataset)
        self.trainer = setup.spec.load_trainer(dataset.config)(dataset.config, self.model)
        self.batches = setup.spec.load_batches()(dataset.config, dataset, self.model)

    def fit(self, checkpoint: Checkpoint | None = None) -> dict[str, Any]:
        """Train until the fold's outcomes say stop. Returns what `result.json` records of that."""
        self.trainer.checkpoint = (
            checkpoint if self.trainer.is_resumable and self.trainer.epochs > 1 else None
        )
        self.trainer.fit(self.batches, self.valid_score)
        return self.trainer.summary()

    def valid_score(self) -> float | None:
        """`valid_metric` for the weights as they are now."""
        recommender = build_recommender(
            self.setup, self.model, self.dataset, self.fold.history, self.fold.event
        )
        return valid_score(recommender, self.fold, self.setup.settings)


def require_ratings(setup: Setup, dataset: Dataset) -> None:
    """Refuse data that lacks the ratings which the model or a metric needs."""
    if needs_gains(measured_names(setup.settings, setup.spec.abilities.predicts_ratings)):
        TrainingRatings(setup.config(), dataset)


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Without this, even on a CPU, threads add up an embedding's gradients in a changing order."""
    before = torch.get_deterministic_debug_mode()
    flags: Any = torch.utils.deterministic
    filled, flags.fill_uninitialized_memory = flags.fill_uninitialized_memory, False
    torch.set_deterministic_debug_mode(max(before, int(wanted)))
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
        flags.fill_uninitialized_memory = filled
