"""Scoring a catalogue that has grown since the model was fitted."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from recbole_conf.core.arrays import Places
from recbole_conf.core.protocols import Scorer, Scores
from recbole_conf.core.queries import Queries
from recbole_conf.distributions import Distribution


@dataclass(frozen=True)
class WidenedScorer:
    """The model is told of no user and no item that it lacks. Those have the highest numbers.

    Attributes:
        known: The model's numbers of users and of items, and `n_items` that of the whole catalogue.
        fills_in: Whether a new item gets the user's mean score, which a stack needs of its members; else it has none.
    """

    inner: Scorer
    known: tuple[int, int]
    n_items: int
    fills_in: bool

    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        scores = self.inner.score(self._narrowed(queries))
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
        return self.inner.distribution(self._narrowed(queries), rows, self._known_items(items))  # type: ignore[attr-defined]

    def _known_items(self, items: np.ndarray) -> np.ndarray:
        return items * (items < self.known[1])

    def _narrowed(self, queries: Queries) -> Queries:
        history = queries.history.of_items_below(self.known[1])
        return replace(queries, users=queries.users * (queries.users < self.known[0]), history=history)
