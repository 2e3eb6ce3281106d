"""A ranking model's scores for users who are given by their items."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.arrays import Columns, Places
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Scores
from recbole_conf.core.queries import Queries
from recbole_conf.model.base import Tables
from recbole_conf.model.fold_in.dot_product import DotProductFoldIn
from recbole_conf.model.history.history_model import no_sigma, sigmoid_confidence
from recbole_conf.model.history.matrices import history_matrix, times_dense
from recbole_conf.model.pairwise import PairwiseRecommender

MatrixScoring = Callable[[sparse.csr_array], Tensor]  # from weighted histories to a new [queries, items]


class RankingFoldInScorer:
    """`prepare` runs at the first call. A head gives the sigma and the confidence that it has for user 0."""

    def __init__(self, model: Any, prepare: Callable[[], MatrixScoring], everyone: Events) -> None:
        self.model, self.prepare, self.everyone = model, prepare, everyone

    @cached_property
    def scoring(self) -> MatrixScoring:
        return self.prepare()

    @torch.no_grad()
    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        values = self.scoring(history_matrix(queries, self.everyone, None))
        values[:, 0] = -torch.inf
        if isinstance(self.model, PairwiseRecommender):
            return Scores(values, self._sigma, self._own_confidences)
        return Scores(values, no_sigma, sigmoid_confidence)

    @torch.no_grad()
    def _sigma(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray | None:
        sigma = self.model.score_sigma(*self._tensors(np.zeros_like(items), items))
        return None if sigma is None else sigma.cpu().numpy()

    @torch.no_grad()
    def _own_confidences(self, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
        raw = self.model.raw_confidence(*self._tensors(np.zeros_like(items), items, values))
        return {"raw_confidence": raw.cpu().numpy()}

    def _tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        return [torch.as_tensor(array, device=self.model.device) for array in arrays]


def by_dot_product(model: Any, dataset: Dataset) -> MatrixScoring:
    users, items = (table.detach().cpu() for table in _final_tables(model))
    return DotProductFoldIn(users, items, dataset.events())


def by_item_weights(model: Any) -> MatrixScoring:
    """The history times the [items, items] weights of EASE, which are dense, or of SLIMElastic."""
    weights = model.item_similarity
    if sparse.issparse(weights):
        by_rows = sparse.csr_array(weights, dtype=np.float32)
        return lambda histories: torch.from_numpy((histories @ by_rows).toarray())
    return partial(times_dense, dense=torch.from_numpy(np.ascontiguousarray(weights, np.float32)))


def _final_tables(model: Any) -> Tables:
    if isinstance(model, PairwiseRecommender):
        users, items = model.tables()
        return model.backbone.user_side(users), items
    from recbole_conf.model.mended.lightgcn import LightGCN  # our own models need no stock ones to serve

    if isinstance(model, LightGCN):
        return model.forward()
    return model.user_embedding.weight, model.item_embedding.weight
