"""What calibration, and all that follows it, asks of a fitted model. `model/` has the scorers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution
from recbole_conf.calibration.samples import Reranker
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.events import Queries


def no_sigma(rows: np.ndarray, items: np.ndarray) -> None:
    return None


def sigmoid_confidence(rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
    return {"raw_confidence": expit(values.astype(float))}


@dataclass(frozen=True)
class Scores:
    """What a model says of a batch of queries. A pair is given as its query's row and its item.

    Attributes:
        values: [queries, items], with the padding item, and any pair that has no score, at minus infinity.
        sigma: From rows and items to the spread of those scores; None if the model has none.
        own_confidences: From rows, items and their scores to `raw_confidence`, and to any other
            confidence of the model's own.
        details: From some items of each query and a weight for each, both [queries, n], to further evidence on
            those pairs for a model that holds this one: tensors of the same shape.
        are_log_odds: Whether the values are meant as the log odds of a hit. A confidence then follows their order.
    """

    values: Tensor
    sigma: Callable[[np.ndarray, np.ndarray], np.ndarray | None] = no_sigma
    own_confidences: Callable[[np.ndarray, np.ndarray, np.ndarray], Columns] = sigmoid_confidence
    details: Callable[[Tensor, Tensor], list[Tensor]] | None = None
    are_log_odds: bool = False


class Scorer(ABC):
    """A subclass needs `score_all` alone. One that has a short cut to the best items or to some pairs adds it.

    Attributes:
        reranker: What it learns from outcomes.
    """

    reranker = Reranker()

    @abstractmethod
    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        """Every item's score for every query. If `needed` says which will be read, the rest may be 0."""

    def candidates(
        self, queries: Queries, n: int, closed: Places, allowed: np.ndarray | None = None
    ) -> Columns:
        """The `row`, `item`, `rank`, `score` and own confidences of each query's best `n` items.

        Args:
            closed: The pairs to pass over.
            allowed: For each item, whether it may be among them.
        """
        scores = self.score_all(queries)
        best = best_places(only_allowed(hide(scores.values, closed), allowed), n)
        return best | scores.own_confidences(best["row"], best["item"], best["score"])

    def score(self, queries: Queries, pairs: Places) -> Columns:
        """The `score` and own confidences of just these pairs. One that has no score gets NaN throughout."""
        scores = self.score_all(queries, pairs)
        return where_scored(values_at(scores.values, pairs), partial(scores.own_confidences, *pairs))

    def distribution(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Distribution:
        """A rating model's own, for each pair."""
        raise NotImplementedError

    def with_reranker(self, reranker: Reranker) -> Scorer:
        return self

    def queries_at_once(self, wanted: int) -> int:
        """How many of that many it can hold."""
        return wanted


def values_at(scores: Tensor, places: Places) -> np.ndarray:
    return scores[tuple(torch.as_tensor(part, device=scores.device) for part in places)].cpu().numpy()


def hide(scores: Tensor, places: Places) -> Tensor:
    """Set these places to minus infinity, in place."""
    rows, items = places
    flat = torch.as_tensor(rows * scores.shape[1] + items, device=scores.device)
    scores.view(-1).index_fill_(0, flat, -torch.inf)
    return scores


def only_allowed(scores: Tensor, allowed: np.ndarray | None) -> Tensor:
    """Likewise for every item that is not allowed."""
    if allowed is None:
        return scores
    return scores.masked_fill_(torch.as_tensor(~allowed, device=scores.device), -torch.inf)


def best_places(scores: Tensor, k: int) -> Columns:
    """The `row`, `item`, `rank` and `score` of each filled place in the lists of length `k`."""
    values, items = (part.cpu().numpy() for part in scores.topk(min(k, scores.shape[1])))
    rows, places = np.nonzero(values > -np.inf)
    return {"row": rows, "item": items[rows, places], "rank": places + 1, "score": values[rows, places]}


def where_scored(values: np.ndarray, confidences: Callable[[np.ndarray], Columns]) -> Columns:
    """The `score` and the confidences that follow from it, with NaN where there is none."""
    has_score = np.isfinite(values)
    values = np.where(has_score, values, 0)
    columns = {"score": values} | confidences(values)
    return {name: np.where(has_score, column, np.nan) for name, column in columns.items()}
