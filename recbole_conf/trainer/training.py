"""Training one module: its trainer, its batches, and when to stop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import ModelType
from torch import nn

from recbole_conf.config.errors import UserError
from recbole_conf.config.own_code import answer_of
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.model.sequential.sequences import Sequences, scoring_fields
from recbole_conf.model.setup import Setup, build_module, training_rows
from recbole_conf.model.table.models import GENERAL
from recbole_conf.trainer.checkpoint import Checkpoint, TrainingRecord

_SHARE_OF_OLD_WEIGHTS = 0.25


class Training:
    """A module for `data`, by default a new one, with its trainer and its batches.

    Attributes:
        dataset: The rows and the columns that the module may learn from.
    """

    def __init__(self, setup: Setup, data: Data, module: Any = None) -> None:
        dataset = data.dataset
        if setup.spec.abilities.is_sequential:
            dataset = dataset.holding(_in_order(data.events, setup))
        self.setup, self.dataset = setup, (dataset := training_rows(setup, dataset))
        if module is None and setup.spec.origin == "user" and setup.spec.load().type != ModelType.TRADITIONAL:
            self._try_own_model(data.events)
        self.module = build_module(setup, dataset, data.events) if module is None else module
        self.trainer = setup.spec.load_trainer(dataset.config)(dataset.config, self.module)
        self.batches = setup.spec.load_batches()(dataset.config, dataset, self.module)

    def fit(
        self,
        validate: Callable[[], float | None] | None = None,
        greater_is_better: bool = True,
        checkpoint: Checkpoint | None = None,
    ) -> TrainingRecord:
        """Leave the module with the weights for which `validate()` was best."""
        self.trainer.valid_metric_bigger = greater_is_better
        self.trainer.checkpoint = (
            checkpoint if self.trainer.is_resumable and self.trainer.epochs > 1 else None
        )
        self.trainer.fit(self.batches, validate)
        return self.trainer.summary()

    @torch.no_grad()
    def start_from(self, earlier: nn.Module) -> None:
        """Move towards the parameters of a module whose users and items are the first of these.

        Taken whole, they would gather more epochs with every refit, and undo the early stopping.
        """
        old = dict(earlier.named_parameters())
        for name, parameter in self.module.named_parameters():
            if name in old and not self.setup.spec.abilities.is_fitted_when_built:
                parameter[tuple(map(slice, old[name].shape))].lerp_(old[name], _SHARE_OF_OLD_WEIGHTS)

    def _try_own_model(self, history: Events) -> None:
        """One step, so that a broken method shows before the training and not after it."""
        spec, dataset = self.setup.spec, self.dataset
        module = build_module(self.setup, dataset, history)
        has_plain_loss = spec.trainer == GENERAL.trainer
        try_methods(
            module, dataset, spec.load_batches()(dataset.config, dataset, module) if has_plain_loss else None
        )


def try_methods(model: Any, dataset: Dataset, batches: Iterable[Interaction] | None) -> None:
    """The model is changed by this, so give one that is then thrown away. Without batches, no loss is tried."""
    name = type(model).__name__
    if batches is not None:
        model.train()  # in which a model such as SGL prepares its epoch
        loss = answer_of(model, "calculate_loss", next(iter(batches)))
        parts = loss if isinstance(loss, tuple) else (loss,)
        if not all(torch.is_tensor(part) and part.numel() == 1 for part in parts):
            raise UserError(f"{name}.calculate_loss must give one number as a tensor, or a tuple of such.")

    model.eval()
    ids = torch.ones(2, dtype=torch.long)
    scores_rows = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
    fields = {dataset.uid_field: ids} | ({} if scores_rows else {dataset.iid_field: ids})
    if model.type == ModelType.SEQUENTIAL:
        fields |= scoring_fields(dataset, model, Sequences.of(dataset.events()), ids.numpy())
    method, each = ("full_sort_predict", "user and item") if scores_rows else ("predict", "pair")
    with torch.no_grad():
        scores = answer_of(model, method, dataset.join(Interaction(fields)).to(dataset.config["device"]))
    if not torch.is_tensor(scores) or scores.numel() != len(ids) * (dataset.item_num if scores_rows else 1):
        raise UserError(f"{name}.{method} must give a tensor with one score for each {each}.")


def _in_order(history: Events, setup: Setup) -> Events:
    """A sequential model learns from every event, and not from one for each pair."""
    if history.times is None or np.isnan(history.times).all():
        raise UserError(
            f"{setup.spec.name} reads events in time order, and the data has no times. Name their column with "
            "TIME_FIELD; a running number will do. Or use a model that needs none, such as DAN."
        )
    return history
