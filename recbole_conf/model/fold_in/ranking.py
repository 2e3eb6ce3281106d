"""A ranking model's scores for users who are given by their items."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events, Queries
from recbole_conf.model.base import Tables
from recbole_conf.model.fold_in.algebra import Posterior, blocks_of_like_length, padded_rows
from recbole_conf.model.history.matrices import history_matrix, times_dense
from recbole_conf.model.pairwise import PairwiseRecommender

# Chosen on the validation rows of ml-100k and ml-1m.
EXTRA_WEIGHT = 1.0  # of an item in the history, beyond the 1 that every item has
RIDGE = 0.1  # as a share of the items' mean eigenvalue
MAP_RIDGE = 2.0  # of the map from tastes to users' vectors
HALF_TRUST = 4.0  # the length at which a history counts as much as popularity
_EXAMPLE_USERS = 2000

MatrixScoring = Callable[[sparse.csr_array], Tensor]  # from weighted histories to a new [queries, items]


class DotProductFoldIn:
    """Scores for weighted histories w [queries, items], from the trained vectors of users and of items Q.

    1. A taste z minimises sum_i (z . q_i)^2 + EXTRA_WEIGHT w_i (1 - z . q_i)^2 + ridge |z|^2 (after Hu et al. 2008).
    2. A linear map takes the direction of z to a user's vector p. It is fitted on the trained users.
    3. With n = sum_i w_i, the scores are Q p and popularity, mixed as n to HALF_TRUST.
    """

    def __init__(self, users: Tensor, items: Tensor, training_rows: Events) -> None:
        self.items, self.inputs = items, _whitened(items)
        trained = np.flatnonzero(training_rows.pairs.counts)
        examples = trained[:: -(-len(trained) // _EXAMPLE_USERS)]
        features = self._features(
            history_matrix(training_rows.queries(examples), training_rows, None)
        ).double()
        average = users[examples].mean(dim=0)
        gram = features.T @ features + MAP_RIDGE * torch.eye(features.shape[1])
        self.to_vector = torch.linalg.solve(gram, features.T @ (users[examples] - average).double()).float()
        self.to_vector[-1] += average
        self.popular = _popular_scores(training_rows.pairs.item_counts, items @ average)

    def __call__(self, histories: sparse.csr_array) -> Tensor:
        lengths = torch.from_numpy(histories @ np.ones(histories.shape[1], np.float32))[:, None]
        trust = lengths / (lengths + HALF_TRUST)
        vectors = self._features(histories) @ self.to_vector
        return ((trust * vectors) @ self.items.T).addcmul_(1 - trust, self.popular)

    def tastes(self, histories: sparse.csr_array) -> Tensor:
        """z, in the coordinates of `inputs`."""
        tastes = torch.empty(histories.shape[0], self.inputs.shape[1])
        for block in blocks_of_like_length(np.diff(histories.indptr), tastes.shape[1]):
            items, weights, _ = padded_rows(histories, block)
            tastes[block] = Posterior.given(
                self.inputs[items], torch.ones_like(weights), EXTRA_WEIGHT * weights
            ).mean
        return tastes

    def _features(self, histories: sparse.csr_array) -> Tensor:
        return pad(normalize(self.tastes(histories), dim=1), (0, 1), value=1)


def _whitened(items: Tensor) -> Tensor:
    """The items' vectors with a constant, in coordinates where Q'Q + ridge is the identity."""
    size = items[1:].double().square().mean().sqrt().clamp(min=1e-12)
    inputs = pad(items.double() / size, (0, 1), value=1)
    gram = inputs[1:].T @ inputs[1:]
    root = torch.linalg.cholesky(gram + RIDGE * gram.diagonal().mean() * torch.eye(len(gram)))
    return torch.linalg.solve_triangular(root, inputs.T, upper=False).T.float().contiguous()


def _popular_scores(counts: np.ndarray, average_scores: Tensor) -> Tensor:
    """The items' log counts, with the mean and the spread of the average user's scores."""
    logs = torch.from_numpy(np.log1p(counts)).float()
    standard = (logs - logs[1:].mean()) / logs[1:].std(correction=0).clamp(min=1e-6)
    return average_scores[1:].mean() + average_scores[1:].std(correction=0) * standard


class RankingFoldInScorer(Scorer):
    """`prepare` runs at the first call. A head gives the sigma and the confidence that it has for user 0."""

    def __init__(self, model: Any, prepare: Callable[[], MatrixScoring], everyone: Events) -> None:
        self.model, self.prepare, self.everyone = model, prepare, everyone

    @cached_property
    def scoring(self) -> MatrixScoring:
        return self.prepare()

    @torch.no_grad()
    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        values = self.scoring(history_matrix(queries, self.everyone, None))
        values[:, 0] = -torch.inf
        if isinstance(self.model, PairwiseRecommender):
            return Scores(values, self._sigma, self._own_confidences)
        return Scores(values)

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
    from recbole_conf.model.mended.graph_models import LightGCN  # our own models need no stock ones to serve

    if isinstance(model, LightGCN):
        return model.forward()
    return model.user_embedding.weight, model.item_embedding.weight
