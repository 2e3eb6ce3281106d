"""DAN: a linear autoencoder that discounts popular items and busy users."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Count, Dropout, Maybe, Positive, Share
from recbole_conf.data.events import Events, Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.base import HistoryModel, Scoring
from recbole_conf.model.history.matrices import gram_of, inverse_columns
from recbole_conf.model.kernels import links
from recbole_conf.model.kernels.links import rows_of

_CORE_SHARE = 8  # a block holds this many times the items that it is solved for
_STRONG_LINKS = 100  # for each item, on average
_MAP_SIZE = 64  # dimensions of the map on which like items are grouped


class DANSettings(Section):
    reg_weight: Positive
    dropout_prob: Dropout
    item_exponent: Share
    user_exponent: Share
    recent_items: Maybe[Positive]
    dense_items: Count
    block_items: Count
    neighbours: Count


class DAN(HistoryModel):
    """Data-adaptive normalisation (Park et al. 2025). A history r scores r W.

    G = X' Du^-b X and C = (G + diag(lambda + p / (1 - p) diag G))^-1. W_ij = -(C_ij / C_jj) (n_i / n_j)^a, with a
    zero diagonal, where n counts an item's users. `weights` is W [items, items].

    Beyond `dense_items`, W is sparse (after Steck 2019). Like items are grouped, each group's columns are solved
    among the `block_items` items that are nearest to it, and a column keeps its `neighbours` largest entries.
    """

    settings = DANSettings
    other_parameter_name = ("weights",)
    weights: np.ndarray | sparse.csr_array

    def fit(self) -> None:
        matrix = self.training_matrix
        of_users, of_items = matrices.degrees(matrix)
        by_item = matrices.scaled(
            matrix, of_users ** (-self.own.user_exponent / 2), np.ones(self.n_items)
        ).T.tocsr()
        popularity = (of_items**self.own.item_exponent).astype(np.float32)
        if self.n_items <= self.own.dense_items + 1:
            self.weights = self._columns(by_item, popularity, self.n_items)
        else:
            self.weights = self._sparse_weights(by_item, popularity)

    def scoring(self, everyone: Events) -> Scoring:
        def score(queries: Queries) -> Tensor:
            histories = matrices.history_matrix(queries, everyone, self.own.recent_items)
            if isinstance(self.weights, np.ndarray):
                return matrices.times_dense(histories, torch.from_numpy(self.weights))
            return torch.from_numpy(links.product(rows_of(histories), rows_of(self.weights), self.n_items))

        return score

    def details(self, everyone: Events, queries: Queries, items: Tensor, weights: Tensor) -> list[Tensor]:
        """Sums of powers of the strong weights from the history, which tell one close link from many loose ones."""
        histories = matrices.history_matrix(queries, everyone, self.own.recent_items)
        sums = links.power_sums(rows_of(histories), rows_of(self._strong_links), items.numpy())
        roots = torch.from_numpy(sums) ** (1 / torch.tensor([1, 2, 4]))
        return list((roots + 1e-3).log().unbind(2))

    @cached_property
    def _strong_links(self) -> sparse.csr_array:
        values = self.weights.ravel() if isinstance(self.weights, np.ndarray) else self.weights.data
        positive, most = values[values > 0], _STRONG_LINKS * self.n_items
        weakest = np.partition(positive, -most)[-most] if len(positive) > most else 0
        return sparse.csr_array(self.weights * (self.weights > weakest))

    def _columns(self, by_item: sparse.csr_array, popularity: np.ndarray, count: int) -> np.ndarray:
        """The first `count` columns of W, if these were the only items. `by_item` is X' Du^-b/2."""
        gram, own = gram_of(by_item), np.arange(count)
        dropout = self.own.dropout_prob
        gram[np.diag_indices_from(gram)] += self.own.reg_weight + dropout / (1 - dropout) * gram.diagonal()
        columns = inverse_columns(gram, count)
        columns *= -1 / (columns[own, own] * popularity[:count])
        columns *= popularity[:, None]
        columns[own, own] = 0
        return columns

    def _sparse_weights(self, by_item: sparse.csr_array, popularity: np.ndarray) -> sparse.csr_array:
        normalised = matrices.normalised(self.training_matrix)
        normalised_by_item = normalised.T.tocsr()
        block_size = min(self.own.block_items, self.n_items)
        kept = min(self.own.neighbours, block_size)
        rows, values = np.zeros((self.n_items, kept), np.int32), np.zeros((self.n_items, kept), np.float32)
        for core in _like_items(normalised, max(block_size // _CORE_SHARE, 1)):
            nearness = (normalised_by_item[core] @ normalised).power(2).sum(axis=0)
            nearness[core] = -1
            block = np.r_[core, np.argsort(-nearness, kind="stable")[: block_size - len(core)]]
            columns = torch.from_numpy(self._columns(by_item[block], popularity[block], len(core)).T)
            largest = columns.abs().topk(kept, sorted=False).indices
            rows[core], values[core] = block[largest.numpy()], columns.gather(1, largest).numpy()
        starts = np.arange(0, rows.size + 1, kept, dtype=np.int32 if rows.size < 2**31 else np.int64)
        weights = sparse.csc_array((values.ravel(), rows.ravel(), starts), (self.n_items,) * 2).tocsr()
        weights.eliminate_zeros()
        return weights


def _like_items(normalised: sparse.csr_array, most: int) -> Iterator[np.ndarray]:
    """Groups of at most `most` items: all are halved again and again, along the way in which they differ most."""
    places = torch.nn.functional.normalize(
        matrices.right_singular_vectors(normalised, _MAP_SIZE, rounds=3)[1]
    )
    groups = [torch.arange(len(places))]
    while groups:
        if len(group := groups.pop()) <= most:
            yield group.numpy()
            continue
        centred = places[group] - places[group].mean(dim=0)
        direction = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        groups += group[(centred @ direction).argsort(stable=True)].chunk(2)
