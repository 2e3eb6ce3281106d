"""Scores that were made elsewhere, as a model and its scorer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from scipy.special import expit

from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet, spans


@dataclass(frozen=True)
class ScoredPairs:
    """`values[n]` is the score of the n-th of `pairs`."""

    pairs: PairSet
    values: np.ndarray

    @classmethod
    def of(
        cls, users: np.ndarray, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> "ScoredPairs":
        """From distinct pairs in any order."""
        return cls(
            PairSet(users, items, shape), values[np.argsort(users.astype(np.int64) * shape[1] + items)]
        )


ScoreSource = Callable[
    [Catalogues, Events], ScoredPairs
]  # the scores of a model that was fitted on that history


class GivenScores(GeneralRecommender):
    """Holds each user's scores as the arrays of a CSR matrix, and learns nothing."""

    input_type, type = InputType.LISTWISE, ModelType.TRADITIONAL

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.unused = torch.nn.Parameter(torch.zeros(1))  # an optimiser needs one

    def hold(self, scored: ScoredPairs) -> None:
        self.starts, self.counts = scored.pairs.starts, scored.pairs.counts
        self.columns, self.values = scored.pairs.items.astype(np.int32), scored.values
        self.are_chances = bool(((scored.values >= 0) & (scored.values <= 1)).all())

    def calculate_loss(self, interaction: Any) -> torch.Tensor:
        return self.unused.sum() * 0


class GivenScorer(Scorer):
    """A pair with no score is at minus infinity. Scores that all lie in 0..1 are their own raw confidence."""

    def __init__(self, model: GivenScores) -> None:
        self.model = model

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        model = self.model
        rows, positions = spans(model.starts[queries.users], model.counts[queries.users])
        values = np.full((len(queries), model.n_items), -np.inf, model.values.dtype)
        values[rows, model.columns[positions]] = model.values[positions]
        return Scores(torch.from_numpy(values), own_confidences=self._own_confidences)

    def _own_confidences(self, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
        exact = values.astype(float)
        return {"raw_confidence": exact if self.model.are_chances else expit(exact)}
