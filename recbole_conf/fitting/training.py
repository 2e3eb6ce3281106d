"""Training one model, repeatably."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from recbole.utils import ModelType

from recbole_conf.assembly import build_model, build_recommender, training_rows
from recbole_conf.backend.dataset import Dataset
from recbole_conf.configure import Setup
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Event
from recbole_conf.evaluation.evaluate import measured_names, valid_score
from recbole_conf.evaluation.list_metrics import needs_gains
from recbole_conf.fitting.trial import try_methods
from recbole_conf.metrics import keys
from recbole_conf.model.training_ratings import TrainingRatings
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.registry.models import GENERAL
from recbole_conf.splitting.folds import Fold
from recbole_conf.stack_members import member_setups
from recbole_conf.store.checkpoint import Checkpoint

_SHARE_OF_OLD_WEIGHTS = 0.25


class Training:
    """A model of `history`, whose pairs `dataset` holds, with its trainer and its batches. By default a new one."""

    def __init__(self, setup: Setup, dataset: Dataset, history: Events, model: Any = None) -> None:
        require_ratings(setup, dataset)
        if setup.spec.abilities.is_sequential:
            dataset = dataset.holding(_in_order(history, setup))
        dataset = training_rows(setup, dataset)
        self.setup, self.dataset, self.history = setup, dataset, history
        if model is None and setup.spec.origin == "user" and setup.spec.load().type != ModelType.TRADITIONAL:
            self._try_own_model()
        self.model = build_model(setup, dataset, history) if model is None else model
        self.trainer = setup.spec.load_trainer(dataset.config)(dataset.config, self.model)
        self.batches = setup.spec.load_batches()(dataset.config, dataset, self.model)

    def fit_until_no_gain(self, fold: Fold, checkpoint: Checkpoint | None = None) -> dict[str, Any]:
        """Train until the fold's outcomes say stop. Returns what `result.json` records of that."""
        return self._fit(partial(self.valid_score, fold), checkpoint)

    find_epochs = fit_until_no_gain

    def fit_like(
        self, earlier: Mapping[str, Any] | None, checkpoint: Checkpoint | None = None
    ) -> dict[str, Any]:
        """Train with no validation, for the best number of epochs of an earlier fit, or that of the settings."""
        self.trainer.epochs = (earlier and earlier["best_epoch"]) or self.trainer.epochs
        return self._fit(None, checkpoint)

    @torch.no_grad()
    def start_from(self, earlier: Any) -> None:
        """Move towards the parameters of a model whose users and items are the first of these.

        Taken whole, they would gather more epochs with every refit, and undo the early stopping.
        """
        old = dict(earlier.named_parameters())
        for name, parameter in self.model.named_parameters():
            if name in old and not self.setup.spec.abilities.is_fitted_when_built:
                parameter[tuple(map(slice, old[name].shape))].lerp_(old[name], _SHARE_OF_OLD_WEIGHTS)

    def recommender(self, event: Event, of_histories: bool = False) -> CalibratedRecommender:
        """For the weights as they are now, with no calibrator yet."""
        return build_recommender(self.setup, self.model, self.dataset, self.history, event, of_histories)

    def valid_score(self, fold: Fold) -> float | None:
        return valid_score(self.recommender(fold.event), fold, self.setup.settings)

    def _try_own_model(self) -> None:
        spec, dataset = self.setup.spec, self.dataset
        model = build_model(self.setup, dataset, self.history)
        has_plain_loss = spec.trainer == GENERAL.trainer
        try_methods(
            model, dataset, spec.load_batches()(dataset.config, dataset, model) if has_plain_loss else None
        )

    def _fit(
        self, validate: Callable[[], float | None] | None, checkpoint: Checkpoint | None
    ) -> dict[str, Any]:
        self.trainer.checkpoint = (
            checkpoint if self.trainer.is_resumable and self.trainer.epochs > 1 else None
        )
        self.trainer.fit(self.batches, validate)
        return self.trainer.summary()


def _in_order(history: Events, setup: Setup) -> Events:
    """A sequential model learns from every event, and not from one for each pair."""
    if history.times is None or np.isnan(history.times).all():
        raise UserError(
            f"{setup.spec.name} reads events in time order, and the data has no times. Name their column with "
            "TIME_FIELD; a running number will do. Or use a model that needs none, such as DAN."
        )
    return history


def stops_early(setup: Setup) -> bool:
    """Whether validation decides the number of epochs."""
    if setup.spec.abilities.has_members:
        return any(map(stops_early, member_setups(setup)))
    training = setup.settings.training
    has_epochs = training.epochs > 1 and setup.spec.load().type != ModelType.TRADITIONAL
    return has_epochs and training.eval_step > 0 and setup.spec.load_trainer(setup.config()).stops_early


def require_ratings(setup: Setup, dataset: Dataset) -> None:
    """Refuse data that lacks the ratings which the model or a metric needs."""
    names = measured_names(setup.settings, setup.spec.abilities.predicts_ratings)
    if needs_gains(names):
        TrainingRatings(setup.config(), dataset)
    if any(map(keys.is_of_labels, names)) and setup.settings.evaluation.lowest_hit is None:
        raise UserError(
            "AUC, LogLoss and mode labeled need to know which rows are liked: load a column of 0 and 1, "
            "or set a threshold such as {rating: 4}."
        )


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
