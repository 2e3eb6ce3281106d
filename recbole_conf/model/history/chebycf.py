"""ChebyCF: a polynomial filter on the graph of users and items."""

from functools import cached_property

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebinterpolate
from scipy import sparse
from torch import Tensor

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Count, Maybe, Positive, Share, Weight
from recbole_conf.data.events import Events, Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.base import HistoryModel, Scoring

_COLUMNS_AT_ONCE, _DETAILED_AT_ONCE = 64, 16  # few enough for the tables to stay in the processor's cache
_ITEMS_FOR_EACH_VECTOR, _RANKS = 80, (8, 512)
# For `details`, more vectors may be kept than the score uses.
_FEWEST_VECTORS, _LADDER, _DIRECTIONS = 256, (4, 8, 16, 32, 64, 128, 256, 512), 64


class ChebyCFSettings(Section):
    order: Count
    flatness: Positive
    rank: Maybe[Count]
    low_pass_weight: Weight
    item_exponent: Share
    recent_items: Maybe[Positive]


class ChebyCF(HistoryModel):
    """Kim et al. 2025. A history r scores r Di^-b (sum c_k T_k(I - 2P) + a V V') Di^b.

    P = R'R with R = Du^-1/2 X Di^-1/2, and V holds its top `rank` eigenvectors: the first of `vectors`.
    The c_k interpolate (1 - sign(x) |x|^phi) / 2 at Chebyshev's nodes.
    """

    settings = ChebyCFSettings
    other_parameter_name = ("vectors",)
    vectors: np.ndarray

    def fit(self) -> None:
        self.vectors = matrices.right_singular_vectors(self._graph[0], max(self._rank, _FEWEST_VECTORS))[
            1
        ].numpy()

    def scoring(self, everyone: Events) -> Scoring:
        vectors = torch.from_numpy(self.vectors[:, : self._rank]).contiguous()

        def score(queries: Queries) -> Tensor:
            signals = self._signals(queries, everyone)
            values = (self.own.low_pass_weight * matrices.times_dense(signals, vectors)) @ vectors.T
            for start in range(0, len(queries), _COLUMNS_AT_ONCE):
                rows = slice(start, start + _COLUMNS_AT_ONCE)
                values[rows] += self._filtered(torch.from_numpy(signals[rows].T.toarray(order="C"))).T
            return values.mul_(torch.from_numpy(self._popularity))

        return score

    def details(self, everyone: Events, queries: Queries, items: Tensor, weights: Tensor) -> list[Tensor]:
        """The low-pass score at a ladder of ranks, how much of the item those hold, and its likeness to the others."""
        of_users = matrices.times_dense(self._signals(queries, everyone), torch.from_numpy(self.vectors))
        blocks = zip(*(part.split(_DETAILED_AT_ONCE) for part in (of_users, items, weights)), strict=True)
        return list(torch.cat([self._details(*block) for block in blocks]).unbind(2))

    def _details(self, of_users: Tensor, items: Tensor, weights: Tensor) -> Tensor:
        of_items = torch.nn.functional.embedding(items, torch.from_numpy(self.vectors))
        is_within = torch.arange(of_users.shape[1])[:, None] < torch.tensor(_LADDER)
        low_passes = (
            of_items @ (of_users[:, :, None] * is_within) * torch.from_numpy(self._popularity)[items, None]
        )
        directions = torch.nn.functional.normalize(of_items[..., 1:_DIRECTIONS], dim=2)
        cosines = directions @ directions.mT
        cosines.diagonal(dim1=1, dim2=2).zero_()
        loose = cosines @ weights[..., None]
        close = cosines.clamp_(min=1e-4).square_().square_() @ weights[..., None]
        return torch.cat([(10 * low_passes).asinh(), self._held_shares[items], loose, close], dim=2)

    @cached_property
    def _held_shares(self) -> Tensor:
        squares = torch.from_numpy(self.vectors).square()
        return torch.stack([(squares[:, :rank].sum(dim=1) + 1e-7).log() for rank in _LADDER[2::2]], dim=1)

    def _signals(self, queries: Queries, everyone: Events) -> sparse.csr_array:
        histories = matrices.history_matrix(queries, everyone, self.own.recent_items)
        return matrices.scaled(histories, np.ones(len(queries)), 1 / self._popularity)

    def _filtered(self, signals: Tensor) -> Tensor:
        """sum c_k T_k(L) signals, where L = I - 2P and T_k+1 = 2 L T_k - T_k-1."""
        by_user, by_item = self._graph

        def times_p(columns: Tensor) -> Tensor:
            return matrices.times_dense(by_item, matrices.times_dense(by_user, columns))

        first, second, *others = self._coefficients
        before, term = signals, signals.sub(times_p(signals), alpha=2)
        total = (first * before).add_(term, alpha=second)
        for coefficient in others:
            before, term = term, before.neg_().add_(term, alpha=2).sub_(times_p(term), alpha=4)
            total.add_(term, alpha=coefficient)
        return total

    @property
    def _rank(self) -> int:
        return self.own.rank or int(np.clip(self.n_items // _ITEMS_FOR_EACH_VECTOR, *_RANKS))

    @cached_property
    def _popularity(self) -> np.ndarray:
        return (matrices.degrees(self.training_matrix)[1] ** self.own.item_exponent).astype(np.float32)

    @cached_property
    def _coefficients(self) -> list[float]:
        return chebinterpolate(
            lambda x: (1 - np.sign(x) * np.abs(x) ** self.own.flatness) / 2, self.own.order
        ).tolist()

    @cached_property
    def _graph(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """R and its transpose."""
        normalised = matrices.normalised(self.training_matrix)
        return normalised, normalised.T.tocsr()
