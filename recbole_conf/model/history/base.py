"""What the models of histories share, and their scorer."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from scipy import sparse
from torch import Tensor

from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.config.checking import Section
from recbole_conf.data.arrays import Places
from recbole_conf.data.events import Events, Queries

Scoring = Callable[[Queries], Tensor]  # gives [queries, items], in a new tensor


class HistoryModel(GeneralRecommender):
    """It is fitted in one step, on the CPU. What it learns are the arrays that `other_parameter_name` lists."""

    input_type, type = InputType.LISTWISE, ModelType.TRADITIONAL
    settings: ClassVar[Any] = Section

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.training_rows: Events = dataset.events()
        self.own = self.settings.model_construct(**{key: config[key] for key in self.settings.model_fields})

    @classmethod
    def settings_classes(cls) -> tuple[Any, ...]:
        return (cls.settings,)

    def fit(self) -> None:
        """Learn from `training_rows`."""

    def scoring(self, everyone: Events) -> Scoring:
        """`everyone` has all users' events up to now, which may be more than the model was fitted on."""
        raise NotImplementedError

    def details(self, everyone: Events, queries: Queries, items: Tensor, weights: Tensor) -> list[Tensor]:
        """What lies behind the scores of these items, as `Scores.details` gives it."""
        return []

    def full_sort_predict(self, interaction: Any) -> Tensor:
        users = interaction[self.USER_ID]
        return self._own_scoring(self.training_rows.queries(users.cpu().numpy())).to(users.device).reshape(-1)

    def predict(self, interaction: Any) -> Tensor:
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return self.full_sort_predict({self.USER_ID: users}).view(len(users), -1)[
            rows, interaction[self.ITEM_ID]
        ]

    @cached_property
    def _own_scoring(self) -> Scoring:
        return self.scoring(self.training_rows)

    @cached_property
    def training_matrix(self) -> sparse.csr_array:
        """[users, items], with a 1 for each training pair, or the weight of its kind of event."""
        rows, pairs = self.training_rows, self.training_rows.pairs
        starts = np.r_[pairs.starts, len(pairs)].astype(np.int32 if len(pairs) < 2**31 else np.int64)
        values = np.ones(len(pairs), np.float32)
        if rows.are_weights:
            values[pairs.position(rows.users, rows.items)] = rows.ratings
        return sparse.csr_array((values, pairs.items.astype(starts.dtype), starts), pairs.shape)


class HistoryScorer(Scorer):
    """The raw confidence is the sigmoid of the score, as for RecBole's own models."""

    def __init__(self, model: HistoryModel, everyone: Events) -> None:
        self.scoring, self.details = model.scoring(everyone), partial(model.details, everyone)

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        values = self.scoring(queries)
        values[:, 0] = -torch.inf
        return Scores(values, details=partial(self.details, queries))
