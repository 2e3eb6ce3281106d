"""A rating model's scores and distributions for users who are given by their ratings."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from recbole_conf.calibration.distributions import Distribution, Gaussian, Masses, normal_cdf
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.events import Queries
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.fold_in.algebra import blocks_of_like_length, padded_rows
from recbole_conf.model.fold_in.rating_posterior import (
    FoldedUsers,
    ItemSide,
    fold_users,
    of_gibbs_model,
    of_gradient_model,
)
from recbole_conf.model.rating.bayesian import CBPMF

_SCORES_AT_ONCE = 2**18


class RatingFoldInScorer(Scorer):
    """A prediction is the mixture, over the draws, of a Normal with the noise and the posterior's variance."""

    def __init__(self, model: Any) -> None:
        self.model, self.scale = model, model.scale
        self.ratings = model.ratings if isinstance(model, CBPMF) else model.head.ratings

    @cached_property
    def side(self) -> ItemSide:
        with torch.no_grad():
            return (of_gibbs_model if isinstance(self.model, CBPMF) else of_gradient_model)(self.model)

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        inputs = self.side.inputs
        vectors, noise_factors = torch.empty(len(queries), *inputs.shape[1:]), torch.empty(len(queries))
        for block, users in self._folded(queries, 0):
            vectors[block], noise_factors[block] = users.mean, users.noise_factor
        values = torch.addmm(
            self._mean_offsets, vectors.flatten(1), inputs.flatten(1).T, alpha=1 / inputs.shape[1]
        )
        size = max(_SCORES_AT_ONCE // len(inputs), 1)
        for means, factors in zip(values.split(size), noise_factors.split(size), strict=True):
            means.copy_(self._list_scores(means, factors))
        values[:, 0] = -torch.inf
        return Scores(values, partial(self._sigma, queries), partial(self._own_confidences, queries))

    def distribution(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Distribution:
        """For each pair, in double precision on the CPU."""
        used, rows = np.unique(rows, return_inverse=True)
        n_items = len(self.side.inputs)
        pairs = PairSet(rows, items, (len(used), n_items))
        asked = _matrix(pairs, np.arange(len(pairs)))
        found = torch.empty(len(pairs), 2 if self.side.cut_points is None else len(self.scale.values))
        for block, users in self._folded(queries[used], pairs.counts):
            own_items, places, is_real = padded_rows(asked, block)
            found[places[is_real]] = self._predictions(users, own_items)[is_real]
        found = found[np.searchsorted(pairs.keys, rows * n_items + items)].double()
        if self.side.cut_points is not None:
            return Masses(normalize(found, p=1, dim=1), self.scale)
        return Gaussian(found[:, 0].clamp(self.scale.low, self.scale.high), found[:, 1], self.scale)

    def _folded(
        self, queries: Queries, n_asked: np.ndarray | int
    ) -> Iterator[tuple[np.ndarray, FoldedUsers]]:
        """Blocks of queries, each with its posterior. `n_asked` items of each will then be predicted."""
        side, observed = self.side, self._observed(queries)
        _, draws, width = side.inputs.shape
        means = side.prior_mean(observed) if side.prior_mean else None
        for block in blocks_of_like_length(np.maximum(np.diff(observed.indptr), n_asked), width, draws):
            prior_mean = torch.zeros(len(block), draws, width) if means is None else means[block]
            yield block, fold_users(side, prior_mean, *padded_rows(observed, block))

    def _observed(self, queries: Queries) -> sparse.csr_array:
        """[queries, items]: each item's latest rating, centred and scaled, or for a probit its level."""
        history, (rows, positions) = queries.history, queries.history.entries()
        if history.times is not None:
            order = np.argsort(np.nan_to_num(history.times[positions], nan=-np.inf), kind="stable")
            rows, positions = rows[order], positions[order]
        ratings = np.full(len(rows), np.nan) if history.ratings is None else history.ratings[positions]
        is_rated, n_items = ~np.isnan(ratings), len(self.side.inputs)
        rows, items, ratings = (part[is_rated][::-1] for part in (rows, history.items[positions], ratings))
        _, latest = np.unique(rows * n_items + items, return_index=True)
        values = torch.from_numpy(ratings[latest]).float().clamp(self.scale.low, self.scale.high)
        if self.side.cut_points is None:
            values = (values - self.ratings.mean) / self.ratings.std
        else:
            values = self.scale.index(values)
        return _matrix(PairSet(rows, items, (len(queries), n_items)), values.numpy())

    def _predictions(self, users: FoldedUsers, items: Tensor) -> Tensor:
        """[users, n, ...]: the rating's mean and standard deviation, or for a probit each level's mass."""
        inputs, offsets, noise = self.side.of(items)
        means = offsets + (users.mean[..., None, :] @ inputs.mT)[..., 0, :]
        variances = users.shift.variance_at(inputs) + noise * users.noise_factor[:, None, None]
        if self.side.cut_points is None:
            mean = means.mean(dim=1)
            std = self._widened((variances + (means - mean[:, None]).square()).mean(dim=1), items).sqrt()
            return torch.stack([self.ratings.mean + self.ratings.std * mean, self.ratings.std * std], dim=2)
        sharpness = self._widened(variances, items[:, None]).rsqrt()[..., None]
        below = normal_cdf((self.side.cut_points[:, None] - means[..., None]) * sharpness).mean(dim=1)
        return pad(pad(below, (1, 0)), (0, 1), value=1).diff(dim=2).clamp(min=1e-9)

    def _list_scores(self, means: Tensor, noise_factors: Tensor) -> Tensor:
        """The expected rating. For a probit it is taken at the draws' averages, as in CBPMFPlus's own lists."""
        if self.side.cut_points is None:
            return self.ratings.mean + self.ratings.std * means
        sharpness = (noise_factors[:, None] * self._mean_noise).rsqrt_()
        scores = torch.full_like(means, self.scale.values[0])
        for cut, step in zip(self.side.cut_points.mean(dim=0), self.scale.points(means).diff(), strict=True):
            scores.addcmul_(normal_cdf((means - cut).mul_(sharpness)), step)
        return scores

    @cached_property
    def _mean_offsets(self) -> Tensor:
        return self.side.offsets.mean(dim=1)

    @cached_property
    def _mean_noise(self) -> Tensor:
        return self._widened(self.side.noise.mean(dim=1), torch.arange(len(self.side.noise)))

    def _widened(self, variances: Tensor, items: Tensor) -> Tensor:
        """With what is unknown of an item that has no training rating. That of the user is in the posterior."""
        device, unit = self.model.cold_items.device, self.ratings.std**2
        trained_user = self.ratings.users[:1].to(device)
        return (
            self.model.widen_variance(variances.to(device) * unit, trained_user, items.to(device)).cpu()
            / unit
        )

    def _sigma(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.distribution(queries, rows, items).std.numpy()

    def _own_confidences(
        self, queries: Queries, rows: np.ndarray, items: np.ndarray, values: np.ndarray
    ) -> Columns:
        return {"raw_confidence": self.model.own_confidence(self.distribution(queries, rows, items)).numpy()}


def _matrix(pairs: PairSet, values: np.ndarray) -> sparse.csr_array:
    """`values` are in the order of the pairs. One that is 0 remains an entry."""
    return sparse.csr_array((values, pairs.items, np.r_[0, pairs.counts.cumsum()]), pairs.shape)
