"""Models with nothing to fit: the rules of thumb that a model must beat on a log, and what like users took."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Count, Maybe, Positive, Share, span_in_seconds
from recbole_conf.data.events import Events, Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.base import HistoryModel, Scoring
from recbole_conf.task.features import ages_of, recent_shares

_HORIZONS_IN_ALL_TIMES = 12  # for a run that has no horizon


class RecentPopSettings(Section):
    memory: Positive


class RecentPop(HistoryModel):
    """An item's share of all events, each with weight exp(-age / (memory x horizon)). With no times, all weigh 1."""

    settings = RecentPopSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.horizon: str | None = config["horizon"]
        self.heavy_users: int = config["heavy_users"]

    def scoring(self, everyone: Events) -> Scoring:
        shares = self.shares(everyone)
        return lambda queries: shares.repeat(len(queries), 1)

    def shares(self, everyone: Events) -> Tensor:
        if everyone.as_of is not None and self.horizon:
            horizon, heavy_users = span_in_seconds(self.horizon), self.heavy_users
        else:
            horizon, heavy_users = ages_of(everyone).max(initial=1) / _HORIZONS_IN_ALL_TIMES, 0
        return torch.from_numpy(recent_shares(everyone, self.own.memory * horizon, heavy_users)).float()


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


class SimilarUsersSettings(Section):
    sharpness: Annotated[Count, Field(le=16)]
    item_exponent: Share
    recent_items: Maybe[Positive]


class SimilarUsers(HistoryModel):
    """Every training user votes for their items with weight cosine^sharpness.

    The cosine is between the two histories, in which an item counts n^-a for its n users.
    """

    settings = SimilarUsersSettings

    def scoring(self, everyone: Events) -> Scoring:
        matrix = self.training_matrix
        rarity, by_item = matrices.degrees(matrix)[1] ** -self.own.item_exponent, matrix.T.tocsr()

        def at_unit_length(histories: sparse.csr_array) -> sparse.csr_array:
            lengths = np.sqrt(histories.power(2) @ rarity**2)
            return matrices.scaled(histories, 1 / np.maximum(lengths, 1e-12), rarity)

        voters = at_unit_length(matrix)

        def score(queries: Queries) -> Tensor:
            histories = at_unit_length(matrices.history_matrix(queries, everyone, self.own.recent_items))
            cosines = matrices.times_dense(voters, torch.from_numpy(histories.T.toarray(order="C")))
            own = np.flatnonzero(queries.users < len(cosines))
            cosines[queries.users[own], own] = 0  # a user is not their own neighbour
            votes = cosines.clone()
            for _ in range(self.own.sharpness - 1):  # several times as fast as `pow`
                votes *= cosines
            return matrices.times_dense(by_item, votes).T.contiguous()

        return score
