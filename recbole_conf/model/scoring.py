"""Which scorer asks which model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.data.arrays import Places
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events, Queries
from recbole_conf.model.fold_in.ranking import RankingFoldInScorer, by_dot_product, by_item_weights
from recbole_conf.model.fold_in.rating import RatingFoldInScorer
from recbole_conf.model.given_scores import GivenScorer, GivenScores
from recbole_conf.model.history.base import HistoryModel, HistoryScorer
from recbole_conf.model.history.simple import RecentPop
from recbole_conf.model.rating.base import RatingModel
from recbole_conf.model.scorer import DrawingScorer, ModelScorer
from recbole_conf.model.sequential.scorer import DrawingSequenceScorer, SequenceScorer
from recbole_conf.model.setup import Setup


def fold_in_scorer(
    model: Any, dataset: Dataset, everyone: Events
) -> RankingFoldInScorer | RatingFoldInScorer:
    """A scorer that reads only the queries' histories, for a model whose row in the registry has `folds_in`.

    It prepares itself at its first call, so make a new one whenever the weights have changed. Its scores are
    on the CPU. Threads may share it: a call changes nothing, and two that both prepare it get the same.

    Args:
        dataset: The rows that the model was fitted on.
        everyone: All users' events, which say whether a low rating is a dislike.
    """
    if model.training:  # `eval` drops what the model has cached, so it is not called for nothing
        model.eval()
    if isinstance(model, RatingModel):
        return RatingFoldInScorer(model)
    if hasattr(model, "item_similarity"):  # EASE and SLIMElastic, whose import is slow
        return RankingFoldInScorer(model, partial(by_item_weights, model), everyone)
    return RankingFoldInScorer(model, partial(by_dot_product, model, dataset), everyone)


def scorer_of(
    setup: Setup, module: Any, dataset: Dataset, history: Events, of_histories: bool, is_member: bool
) -> Scorer:
    """For a model that holds no others, with its weights as they are now.

    Args:
        history: It may have more users and items than `dataset`, which the model was fitted on.
        of_histories: Score users by their histories, and not as those that it was trained on.
    """
    known = dataset.user_num, dataset.item_num
    if history.shape != known and not isinstance(module, RecentPop):  # which only counts, and so needs no fit
        narrowed = replace(history.take((history.users < known[0]) & (history.items < known[1])), shape=known)
        inner = scorer_of(setup, module, dataset, narrowed, of_histories, is_member)
        return WidenedScorer(inner, known, history.shape[1], fills_in=is_member)
    if isinstance(module, GivenScores):
        return GivenScorer(module)
    if isinstance(module, HistoryModel):
        return HistoryScorer(module, history)
    abilities = setup.spec.abilities
    if setup.spec.origin == "user":
        abilities = abilities.with_methods_of(module)
    if abilities.is_sequential:
        kind = DrawingSequenceScorer if abilities.draws_to_score else SequenceScorer
        return kind(module, abilities, dataset, forgets_users=of_histories)
    if of_histories:
        return fold_in_scorer(module, dataset, history)
    return (DrawingScorer if abilities.draws_to_score else ModelScorer)(module, abilities, dataset)


@dataclass(frozen=True)
class WidenedScorer(Scorer):
    """The model is told of no user and no item that it lacks. Those have the highest numbers.

    Attributes:
        known: The model's numbers of users and of items, and `n_items` that of the whole catalogue.
        fills_in: Whether a new item gets the user's mean score, as an ensemble's members must give; else it has none.
    """

    inner: Scorer
    known: tuple[int, int]
    n_items: int
    fills_in: bool

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        scores = self.inner.score_all(self._narrowed(queries))
        filling = scores.values[:, 1:].mean(dim=1, keepdim=True) if self.fills_in else scores.values[:, :1]
        values = torch.cat([scores.values, filling.expand(-1, self.n_items - self.known[1])], dim=1)

        def details(items: Tensor, weights: Tensor) -> list[Tensor]:
            return scores.details(items * (items < self.known[1]), weights) if scores.details else []

        return Scores(
            values,
            lambda rows, items: scores.sigma(rows, self._known_items(items)),
            lambda rows, items, found: scores.own_confidences(rows, self._known_items(items), found),
            details,
        )

    def distribution(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Distribution:
        return self.inner.distribution(self._narrowed(queries), rows, self._known_items(items))

    def _known_items(self, items: np.ndarray) -> np.ndarray:
        return items * (items < self.known[1])

    def _narrowed(self, queries: Queries) -> Queries:
        history = queries.history.of_items_below(self.known[1])
        return replace(queries, users=queries.users * (queries.users < self.known[0]), history=history)
