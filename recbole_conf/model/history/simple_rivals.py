"""The rules of thumb that a model must beat on a log."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.core.clock import span_in_seconds
from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.history_model import HistoryModel, Scoring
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
        if everyone.as_of is not None and self.horizon:
            horizon = span_in_seconds(self.horizon)
        else:
            horizon = _ages(everyone).max(initial=1) / _HORIZONS_IN_ALL_TIMES
        return torch.from_numpy(recent_shares(everyone, self.own.memory * horizon)).float()


def recent_shares(everyone: Events, memory: float) -> np.ndarray:
    """Each item's share of all events, in which one of age `memory` weighs 1 / e."""
    weights = (
        np.exp(-_ages(everyone) / memory) + 1e-6
    )  # so items with no recent event keep the order of their counts
    if everyone.has_dislikes or everyone.are_weights:
        weights *= np.nan_to_num(np.asarray(everyone.ratings), nan=1).clip(min=0)
    return np.bincount(everyone.items, weights, everyone.shape[1]) / (weights.sum() or 1)


def _ages(everyone: Events) -> np.ndarray:
    """An event with no time counts as the oldest."""
    if everyone.times is None:
        return np.zeros(len(everyone))
    ages = everyone.last_time - everyone.times
    return np.nan_to_num(ages, nan=np.fmax.reduce(ages, initial=0))


class MostBought(RecentPop):
    """How often the user has taken the item. Recent popularity orders equal counts, and so fills the list."""

    def scoring(self, everyone: Events) -> Scoring:
        shares = self.shares(everyone)
        tie_breaker = shares / (2 * shares.max().clamp(min=1e-30))

        def score(queries: Queries) -> Tensor:
            rows, positions = matrices.liked_entries(queries, everyone)
            values = tie_breaker.repeat(len(queries), 1)
            np.add.at(
                values.numpy(), (rows, queries.history.items[positions]), queries.history.weights(positions)
            )
            return values

        return score
