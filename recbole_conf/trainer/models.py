"""A model as a run holds it: fitted to some data, asked for a scorer, and stored."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.rating_predictor import RatingFeatures, RatingPredictor
from recbole_conf.calibration.scorer import Scorer
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import State
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.model.scoring import scorer_of
from recbole_conf.model.setup import Setup, build_module, training_rows
from recbole_conf.task.base import Task
from recbole_conf.task.features import ItemFeatures
from recbole_conf.task.folds import Fold
from recbole_conf.trainer.checkpoint import Checkpoint, TrainingRecord
from recbole_conf.trainer.training import Training
from recbole_conf.trainer.workers import HERE, Workers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Epochs:
    """Train with no validation, for the best number of epochs of an earlier fit, or else that of the settings."""

    earlier: TrainingRecord | None = None


@dataclass(frozen=True)
class EarlyStopping:
    """Train until the fold's outcomes say stop.

    Attributes:
        score: A model's `valid_metric` on a fold; None where that is undefined.
        greater_is_better: Whether it is so for the `valid_metric` of some settings.
        only_finds_epochs: Whether the weights will be thrown away.
    """

    fold: Fold
    score: Callable[[Model, Fold], float | None]
    greater_is_better: Callable[[Settings], bool]
    only_finds_epochs: bool = False


@dataclass(frozen=True)
class Fitting:
    """How a fit goes.

    Attributes:
        start: An earlier model, from whose weights it starts.
        workers: They fit an ensemble's members.
    """

    stop: Epochs | EarlyStopping = Epochs()
    start: Model | None = None
    checkpoint: Checkpoint | None = None
    workers: Workers = HERE


@dataclass(frozen=True)
class Model(ABC):
    """Attributes:
    dataset: The rows that it was fitted on.
    module: The RecBole model.
    members: The models that it holds.
    """

    setup: Setup
    dataset: Dataset
    module: Any
    members: Sequence[Model] = ()

    @classmethod
    @abstractmethod
    def fit(cls, setup: Setup, data: Data, how: Fitting) -> tuple[Model, TrainingRecord]: ...

    @abstractmethod
    def scorer(
        self, history: Events, task: Task, items: ItemFeatures, of_histories: bool, is_member: bool = False
    ) -> Scorer:
        """For the weights as they are now. `history` may have more users and items than `dataset`."""

    @abstractmethod
    def state(self) -> dict[str, object]:
        """As plain values and arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, setup: Setup, data: Data, state: State) -> Model: ...

    def uncalibrated(self, history: Events, task: Task, of_histories: bool = False) -> CalibratedScorer:
        """With `of_histories`, it scores users by their histories, and not as those that it was trained on."""
        items, module, ratings = task.item_features(history), self.module, None
        scorer = self.scorer(history, task, items, of_histories)
        if self.setup.spec.abilities.predicts_ratings:
            features = RatingFeatures(history, module.scale, module.marginal.cpu().numpy())
            level = self.setup.settings.evaluation.interval_level
            ratings = RatingPredictor(
                scorer.distribution, module.own_confidence, features, module.delta, level
            )
        return CalibratedScorer(scorer, task, items, ratings)


def model_class(setup: Setup) -> type[Model]:
    return Composite if setup.spec.abilities.has_members else Single


class Single(Model):
    """One that holds no others."""

    @classmethod
    def untrained(cls, setup: Setup, data: Data) -> Model:
        dataset = training_rows(setup, data.dataset)
        return cls(setup, dataset, build_module(setup, dataset, data.events))

    @classmethod
    def fit(cls, setup: Setup, data: Data, how: Fitting) -> tuple[Model, TrainingRecord]:
        training, stop = Training(setup, data), how.stop
        model = cls(setup.without_sources(), training.dataset, training.module)
        if how.start:
            training.start_from(how.start.module)
        if isinstance(stop, Epochs):
            training.trainer.epochs = (stop.earlier and stop.earlier["best_epoch"]) or training.trainer.epochs
            return model, training.fit(checkpoint=how.checkpoint)
        validate = partial(stop.score, model, stop.fold)
        return model, training.fit(validate, stop.greater_is_better(setup.settings), how.checkpoint)

    def scorer(
        self, history: Events, task: Task, items: ItemFeatures, of_histories: bool, is_member: bool = False
    ) -> Scorer:
        return scorer_of(self.setup, self.module, self.dataset, history, of_histories, is_member)

    def state(self) -> dict[str, object]:
        """The weights, and the arrays that the module keeps beside them."""
        module = self.module
        if self.setup.spec.abilities.is_fitted_when_built:
            plain = {k: v for k, v in vars(module).items() if not k.startswith("_") and k != "training"}
            others = {
                k: v for k, v in plain.items() if _is_array(v) or isinstance(v, str | int | float | list)
            }
        else:
            others = {
                k: v
                for k, v in module.other_parameter().items()
                if _is_array(v) and not k.startswith("restore_")
            }
        return {"weights": dict(module.state_dict()), "others": others}

    @classmethod
    def restore(cls, setup: Setup, data: Data, state: State) -> Model:
        device = data.dataset.config["device"]
        if setup.spec.abilities.is_fitted_when_built:
            module = _unbuilt(setup.spec.load(), state["weights"], device)
        else:
            module = build_module(setup, data.dataset, data.events)
        module.load_state_dict(state["weights"])
        module.load_other_parameter(
            {k: v.to(device) if torch.is_tensor(v) else v for k, v in state["others"].items()}
        )
        return cls(setup, data.dataset, module)


class Composite(Model):
    """One whose module is an `Ensemble`. Each member is fitted as in a run of its own."""

    @classmethod
    def fit(cls, setup: Setup, data: Data, how: Fitting) -> tuple[Model, TrainingRecord]:
        module, setups = build_module(setup, data.dataset, data.events), setup.members
        twins = [
            next((n for n in range(number) if _learn_alike(setups[n], one)), None)
            for number, one in enumerate(setups)
        ]
        of_members = replace(how, workers=HERE, checkpoint=how.checkpoint if how.workers.are_here else None)
        fitted = how.workers.map(
            partial(_fit_member, setup, data, of_members),
            [number for number, twin in enumerate(twins) if twin is None],
        )
        members: list[Model] = []
        records: list[TrainingRecord] = []
        for number, (own, twin) in enumerate(zip(setups, twins, strict=True)):
            logger.info("Member %d of %d: %s.", number + 1, len(setups), own.spec.name)
            member, record = (
                next(fitted) if twin is None else (_sharing(own, data, members[twin]), records[twin])
            )
            members.append(member)
            records.append({"model": own.spec.name, **record})
        module.members.extend(member.module for member in members)
        record = TrainingRecord(epochs=1, best_epoch=1, history=[], members=records)
        return cls(setup.without_sources(), data.dataset, module, members), record

    def scorer(
        self, history: Events, task: Task, items: ItemFeatures, of_histories: bool, is_member: bool = False
    ) -> Scorer:
        members = [
            member.scorer(history, task, items, of_histories, is_member=True) for member in self.members
        ]
        return self.module.scorer(members, task, items)

    def state(self) -> dict[str, object]:
        return {"members": [member.state() for member in self.members]}

    @classmethod
    def restore(cls, setup: Setup, data: Data, state: State) -> Model:
        module, members = build_module(setup, data.dataset, data.events), []
        for own, own_state in zip(setup.members, state["members"], strict=True):
            rows = training_rows(own, _of_member(own, data).dataset)
            members.append(Single.restore(own, replace(data, dataset=rows), own_state))
        module.members.extend(member.module for member in members)
        return cls(setup, data.dataset, module, members)


def _of_member(member: Setup, data: Data) -> Data:
    return replace(data, dataset=data.dataset.configured(member.config()))


def _fit_member(setup: Setup, data: Data, how: Fitting, number: int) -> tuple[Model, TrainingRecord]:
    own, stop = setup.members[number], how.stop
    if isinstance(stop, Epochs):
        stop = Epochs(stop.earlier and stop.earlier["members"][number])
    elif stop.only_finds_epochs and not own.stops_early:
        return Single.untrained(own, _of_member(own, data)), {"best_epoch": None}
    start = how.start and how.start.members[number]
    checkpoint = how.checkpoint and how.checkpoint.of_part(f"member-{number + 1}")
    return Single.fit(own, _of_member(own, data), Fitting(stop, start, checkpoint))


def _learn_alike(first: Setup, second: Setup) -> bool:
    """Whether two models of histories differ only in how they weigh the history that they score."""
    own, other = (setup.settings.flat() for setup in (first, second))
    return "recent_items" in own and own | {"recent_items": None} == other | {"recent_items": None}


def _sharing(setup: Setup, data: Data, twin: Model) -> Model:
    """A member with what its twin has learned."""
    member = Single.untrained(setup, _of_member(setup, data))
    learned = getattr(twin.module, "other_parameter_name", ())
    member.module.load_other_parameter(
        {name: value for name, value in vars(twin.module).items() if name in learned}
    )
    return member


def _is_array(value: object) -> bool:
    is_dense = (isinstance(value, torch.Tensor) and not value.is_sparse) or isinstance(value, np.ndarray)
    return is_dense or sparse.issparse(value)


def _unbuilt(model_class: Any, weights: dict[str, torch.Tensor], device: torch.device) -> Any:
    """The model without its constructor, which would fit it again."""
    model = model_class.__new__(model_class)
    torch.nn.Module.__init__(model)
    model.device = device
    for name, values in weights.items():
        model.register_parameter(name, torch.nn.Parameter(values.to(device)))
    return model
