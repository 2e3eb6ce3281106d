"""A model's row of the table with a run's settings, and the untrained module that follows from them."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import pandas as pd
from recbole.utils import InputType, ModelType

from recbole_conf.config import global_state
from recbole_conf.config.errors import UserError, misspelt, unknown_setting
from recbole_conf.config.machine import gigabytes, usable_memory
from recbole_conf.config.recbole_config import Config
from recbole_conf.config.sections import Settings
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.data.locate import Location
from recbole_conf.model.given_scores import ScoreSource
from recbole_conf.model.sequential.sequences import with_list_fields
from recbole_conf.model.table.lookup import find
from recbole_conf.model.table.models import GIVEN, MODELS
from recbole_conf.model.table.spec import ModelSpec, Workload
from recbole_conf.task.plan import HistoryUse

_warn_once = cache(logging.getLogger(__name__).warning)  # a run may build its model many times


@dataclass(frozen=True)
class Setup:
    """All that is known of a run before its data is read.

    Attributes:
        undeclared: The keys that only a user's own model class can vouch for, by reading them.
        frame: The data, if it came as a DataFrame or as the tables of a split.
        scores: Where they come from, if they were made elsewhere.
        from_files: Those of `undeclared` that only a file gave.
        for_members: For an ensemble, `members` and the training settings as the user gave them.
    """

    spec: ModelSpec
    settings: Settings
    undeclared: frozenset[str] = frozenset()
    frame: pd.DataFrame | Location | None = None
    scores: ScoreSource | None = None
    from_files: frozenset[str] = frozenset()
    for_members: Mapping[str, object] = field(default_factory=dict)

    def config(self) -> Config:
        """The settings as RecBole's classes read them."""
        return Config(self.settings, self.spec.load())

    def to_repeat(self) -> dict[str, object]:
        """The values from which `resolve` gives this again, and to which a search can add training settings."""
        return self.settings.to_repeat() | dict(self.for_members)

    def without_sources(self) -> Setup:
        """All that a fitted model needs of it. A user's frame would otherwise be held, and sent to a cluster."""
        return Setup(self.spec, self.settings)

    @cached_property
    def members(self) -> list[Setup]:
        """Those of an ensemble, with its data and evaluation. No default is read, so a stored run keeps its own."""
        if not self.spec.abilities.has_members:
            return []
        values = self.settings.flat()
        shared = {key: values[key] for key in values.keys() - type(self.settings.of_model).accepted()}
        specs = [(own, find(own["model"], own.get("backbone"))) for own in values["members"] or ()]
        return [
            Setup(spec, Settings.of(shared | own, spec.section({}, own.keys() - {"model"})))
            for own, spec in specs
        ]

    @cached_property
    def takes_histories(self) -> bool:
        return all(spec.abilities.takes_histories for spec in self._scoring_specs)

    @cached_property
    def is_folded_in(self) -> bool:
        """Whether a user who is given by a history is scored otherwise than one whom the model knows."""
        return any(spec.abilities.folds_in for spec in self._scoring_specs)

    @property
    def history_use(self) -> HistoryUse:
        return HistoryUse(
            is_sequential=self.spec.abilities.is_sequential,
            reads_order=any(spec.abilities.is_sequential for spec in self._scoring_specs),
            takes_any_history=self.takes_histories and not self.is_folded_in,
        )

    @property
    def stops_early(self) -> bool:
        """Whether validation decides the number of epochs."""
        if self.members:
            return any(member.stops_early for member in self.members)
        training = self.settings.training
        has_epochs = training.epochs > 1 and self.spec.load().type != ModelType.TRADITIONAL
        return has_epochs and training.eval_step > 0 and self.spec.load_trainer(self.config()).stops_early

    def require_histories(self) -> None:
        if unable := [spec.name for spec in self._scoring_specs if not spec.abilities.takes_histories]:
            able = ", ".join(name for name, spec in MODELS.items() if spec.abilities.takes_histories)
            raise UserError(f"{unable[0]} cannot score a history. These can, and a Stack of them: {able}.")

    @property
    def _scoring_specs(self) -> list[ModelSpec]:
        return [member.spec for member in self.members] if self.spec.abilities.has_members else [self.spec]


def build_module(setup: Setup, dataset: Dataset, history: Events) -> Any:
    """An untrained model for `dataset`, which holds the events `history`. One that cannot fit is refused."""
    settings, config = setup.settings, dataset.config
    if setup.spec is GIVEN and not setup.scores:
        raise UserError(
            f"{GIVEN.name} holds scores that were made elsewhere. Give them to `recbole-conf calibrate`."
        )
    require_memory(setup, history)
    global_state.seed_all(settings.run.seed, settings.run.reproducibility)
    if setup.spec.abilities.is_sequential:
        dataset = with_list_fields(dataset)
    try:
        model = setup.spec.load()(config, dataset).to(config["device"])
    except AssertionError as error:  # how stock models check their settings
        check = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise UserError(f"{settings.model} refuses its settings: {check}") from error
    except ValueError as error:  # as RecBole's attention layers do
        if isinstance(error, UserError) or "attention heads" not in str(error):
            raise
        raise UserError(f"{settings.model} refuses its settings: {error}") from error
    valid = [*config.keys_read, *(settings.flat().keys() - setup.undeclared)]
    for key in sorted(setup.undeclared - config.keys_read):
        if key not in setup.from_files or misspelt(key, valid):
            raise unknown_setting(key, valid)
        _warn_once(f"{settings.model} is built without reading {key}, so it may have no effect.")
    if setup.scores:
        model.hold(setup.scores(dataset.catalogues, history))
    return model


def require_memory(setup: Setup, history: Events) -> None:
    (users, items), longest = history.shape, int(history.pairs.counts.max())
    needed = sum(
        one.spec.memory(Workload(users, items, longest, one.settings.flat()))
        for one in (setup, *setup.members)
    )
    if needed > (usable := usable_memory()):
        raise UserError(
            f"{setup.spec.name} would need about {gigabytes(needed)} for {users - 1:,} users and {items - 1:,} "
            f"items, and this process may use {gigabytes(usable)}. Use UAMF or MF with a modest embedding_size, "
            "or keep fewer items with item_inter_num_interval."
        )


def training_rows(setup: Setup, dataset: Dataset) -> Dataset:
    """The rows and columns that the model may learn from."""
    evaluation = setup.settings.evaluation
    if evaluation.eval_args.mode.is_labeled and evaluation.lowest_hit is not None:
        dataset = dataset.labelled(evaluation.lowest_hit)
    return dataset.for_model(_learns_from_dislikes(setup, dataset))


def _learns_from_dislikes(setup: Setup, dataset: Dataset) -> bool:
    """Whether the model reads a row's rating or label. Any other takes every row for a like."""
    reads_labels = (
        setup.settings.training.train_neg_sample_args is None and dataset.label_field in dataset.inter_feat
    )
    is_pointwise = (
        dataset.config["MODEL_INPUT_TYPE"] == InputType.POINTWISE
        and not setup.spec.abilities.is_fitted_when_built
    )
    return (
        setup.spec.abilities.predicts_ratings
        or dataset.config["pair_loss"] == "ranknet"
        or (reads_labels and is_pointwise)
    )
