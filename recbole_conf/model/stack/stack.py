"""`Stack`: its settings, its default members, and its scorer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from recbole_conf.calibration.samples import Reranker
from recbole_conf.calibration.scorer import Scorer
from recbole_conf.config.recbole_config import Config
from recbole_conf.config.types import Count
from recbole_conf.data.arrays import Places
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.ensemble import Ensemble, EnsembleSettings
from recbole_conf.model.stack.reranker import StackReranker
from recbole_conf.model.stack.shortlist import Shortlist, StackScores, last_log_odds
from recbole_conf.task.base import Task
from recbole_conf.task.features import ItemFeatures

_STEP_DOWN = 0.01  # from the last candidate to the best of the other items
_CANDIDATES_AT_ONCE = 50_000  # each with all its features
_RECENT_ITEMS = 10
_MOST_ROWS_FOR_FACTORS = 3_000_000
_DENSE = 0.005  # the share of all pairs that users have, from which the data counts as dense


class StackSettings(EnsembleSettings):
    candidates: Annotated[Count, Field(ge=2, le=2000)]


class Stack(Ensemble):
    """The members put candidates forward, and small networks rank those by the chance of a hit."""

    settings = StackSettings

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.n_candidates: int = config["candidates"]

    @classmethod
    def default_members(cls, history: Events, task: Task) -> list[dict[str, object]]:
        is_dense = len(history.pairs) >= _DENSE * history.shape[0] * history.shape[1]
        members: list[dict[str, object]] = [{"model": "DAN"}, {"model": "ChebyCF"}]
        members.append({"model": "SimilarUsers", "sharpness": 6 if is_dense else 2})
        if task.is_in_time:
            members += [{"model": "DAN", "recent_items": _RECENT_ITEMS}, {"model": "RecentPop"}]
        elif is_dense and len(history.pairs) <= _MOST_ROWS_FOR_FACTORS:
            members.append({"model": "UAMF"})
        if task.allows_repeats or history.are_weights:
            members.append({"model": "MostBought"})
        return members

    def scorer(self, members: Sequence[Scorer], task: Task, items: ItemFeatures) -> Scorer:
        return StackScorer(members, task, items, self.n_candidates, StackReranker(len(members)))


@dataclass(frozen=True)
class StackScorer(Scorer):
    """A candidate's score is the log odds of a hit. All other items follow, in the order of a blend of the members.

    `size` is the number of candidates.
    """

    members: Sequence[Scorer]
    task: Task
    items: ItemFeatures
    size: int
    reranker: StackReranker

    @torch.no_grad()
    def score_all(self, queries: Queries, needed: Places | None = None) -> StackScores:
        scores = [member.score_all(queries) for member in self.members]
        of_pairs = partial(self.task.pair_features, queries, items=self.items)
        of_users = self.task.user_features(queries, self.items)
        shortlist = Shortlist.of(scores, self._closed(queries), of_pairs, of_users, self.size)
        log_odds = self.reranker.log_odds(shortlist, queries.users)
        values = shortlist.below + (last_log_odds(log_odds, shortlist.items > 0)[:, None] - _STEP_DOWN)
        values.scatter_(1, shortlist.items, log_odds)
        values[:, 0] = -torch.inf
        return StackScores(values, are_log_odds=True, shortlist=shortlist)

    def with_reranker(self, reranker: Reranker) -> Scorer:
        assert isinstance(reranker, StackReranker)
        return replace(self, reranker=reranker)

    def queries_at_once(self, wanted: int) -> int:
        return min(wanted, _CANDIDATES_AT_ONCE // self.size)

    def _closed(self, queries: Queries) -> Places:
        """The padding item and, unless repeats are allowed, the histories; each place once."""
        rows, items = np.arange(len(queries)), np.zeros(len(queries), np.int64)
        if not self.task.allows_repeats:
            owners, had = queries.history.had()
            rows, items = np.r_[rows, owners], np.r_[items, had]
        closed = PairSet(rows, items, (len(queries), self.items.n_items))
        return closed.users, closed.items
