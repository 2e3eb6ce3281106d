"""The rules of thumb that a model must beat on a log."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.core.clock import span_in_seconds
from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.base import HistoryModel, Scoring
from recbole_conf.settings.checking import Section
from recbole_conf.settings.types import Positive

_HORIZONS_IN_ALL_TIMES = 12  # for a run that has no horizon


class RecentPopSettings(Section):
    memory: Positive


class RecentPop(HistoryModel):
    """An item's share of all events, each with weight exp(-age / (memory x horizon)). With no times, all weigh 1."""

    settings = RecentPopSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.horizon: str | None = config["horizon"]

    def scoring(self, everyone: Events) -> Scoring:
        shares = self.shares(everyone)
        return lambda queries: shares.repeat(len(queries), 1)

    def shares(self, everyone: Events) -> Tensor:
        weights = self._weights(everyone)
        if everyone.has_dislikes:
            weights *= ~(np.asarray(everyone.ratings) < 1)
        return torch.from_numpy(
            np.bincount(everyone.items, weights, self.n_items) / (weights.sum() or 1)
        ).float()

    def _weights(self, everyone: Events) -> np.ndarray:
        if everyone.times is None or np.isnan(everyone.times).all():
            return np.ones(len(everyone))
        ages = np.nanmax(everyone.times) - everyone.times
        oldest = np.nanmax(ages)
        if everyone.as_of is not None and self.horizon:
            horizon = span_in_seconds(self.horizon)
        else:
            horizon = (oldest or 1) / _HORIZONS_IN_ALL_TIMES
        # The floor lets the items with no recent event keep the order of their counts.
        return np.exp(-np.nan_to_num(ages, nan=oldest) / (self.own.memory * horizon)) + 1e-6


class MostBought(RecentPop):
    """How often the user has taken the item. Recent popularity orders equal counts, and so fills the list."""

    def scoring(self, everyone: Events) -> Scoring:
        shares = self.shares(everyone)
        tie_breaker = shares / (2 * shares.max().clamp(min=1e-30))

        def score(queries: Queries) -> Tensor:
            rows, positions = matrices.liked_entries(queries, everyone)
            values = tie_breaker.repeat(len(queries), 1)
            np.add.at(values.numpy(), (rows, queries.history.items[positions]), np.float32(1))
            return values

        return score
