"""CBPMF and CBPMFPlus as mixtures of posterior draws, which `trainer/gibbs/` makes."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution, Gaussian, Masses, normal_cdf
from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Number, Positive, Whole
from recbole_conf.model.history import matrices
from recbole_conf.model.rating.base import RatingModel, TrainingRatings
from recbole_conf.model.sparse import Sparse, multiply

EXTRA_FEATURES = 2  # the log count and the constant
_ROUNDS = 4  # of the subspace iteration


class CBPMFSettings(Section):
    embedding_size: Count
    precision_shape: Annotated[Number, Field(gt=1)]
    burn_in: Annotated[Number, Field(ge=0, lt=1)]
    thinning: Count
    wishart_prior: Positive


class CBPMF(RatingModel):
    """Confidence-aware Bayesian matrix factorisation (Wang et al. 2018; Pires 2026, section 4.3).

    In each draw, rating ~ Normal(p_u . q_i + b_u + b_i, 1 / (alpha g_u g_i)), centred and scaled.
    `user_draws` [users, draws, d + 2] holds (p_u, b_u, 1) and `item_draws` holds (q_i, 1, b_i), so a
    draw's mean is a dot product. `user_noise` [users, draws] is 1 / (alpha g_u), and `item_noise` 1 / g_i.
    """

    backbone_class: ClassVar[type | None] = None
    draw_type: ClassVar[torch.dtype] = torch.float32
    user_draws: Tensor
    item_draws: Tensor
    user_noise: Tensor
    item_noise: Tensor
    kept: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if self.backbone_class is not None:
            raise UserError("CBPMF is sampled as a whole and takes no backbone. Extend CPMF instead.")
        self.ratings = TrainingRatings(config, dataset)
        self.kept_sweeps = self.sweeps_to_keep(config)
        draws = len(self.kept_sweeps)
        for side, size in (("user", self.n_users), ("item", self.n_items)):
            vectors = torch.zeros(size, draws, config["embedding_size"] + 2, dtype=self.draw_type)
            self.register_buffer(f"{side}_draws", vectors)
            self.register_buffer(f"{side}_noise", torch.zeros(size, draws))
        self.register_buffer("kept", torch.zeros((), dtype=torch.int64))

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return (CBPMFSettings,)

    @staticmethod
    def sweeps_to_keep(config: Any) -> range:
        """Counted from 1, and back from the last."""
        return range(config["epochs"], int(config["epochs"] * config["burn_in"]), -config["thinning"])

    def draw_means(self, users: Tensor, items: Tensor) -> Tensor:
        """[pairs, draws], centred and scaled."""
        count = int(self.kept)
        means = torch.empty(len(users), count, device=users.device)
        size = 128 if users.is_cpu else len(users) + 1
        for start in range(0, len(users), size):
            left = self.user_draws[:, :count].index_select(0, users[start : start + size])
            right = self.item_draws[:, :count].index_select(0, items[start : start + size])
            means[start : start + size] = left.float().mul_(right.float()).sum(dim=2)
        return means

    def distribution(self, users: Tensor, items: Tensor) -> Distribution:
        """The Gaussian with the mixture's mean and variance."""
        means = self.draw_means(users, items)
        noise = (self.user_noise[users] * self.item_noise[items]).sum(dim=1) / self.kept
        mean = means.mean(dim=1)
        std = self.ratings.std * ((means - mean[:, None]).square().mean(dim=1) + noise).sqrt()
        return self.widen(
            Gaussian(self.ratings.mean + self.ratings.std * mean, std, self.scale), users, items
        )

    def predict(self, interaction: Any) -> Tensor:
        return self.distribution(interaction[self.USER_ID], interaction[self.ITEM_ID]).mean

    def full_sort_predict(self, interaction: Any) -> Tensor:
        totals = self.summed_means(interaction[self.USER_ID])
        return (self.ratings.mean + self.ratings.std * totals / self.kept).view(-1)

    def summed_means(self, users: Tensor) -> Tensor:
        """[users, items]: the sum of the draws' means, by one matrix product."""
        return self.user_draws[users].flatten(1).float() @ self.item_draws.flatten(1).float().T


def projections(pattern: Sparse, count: int) -> tuple[Tensor, Tensor]:
    """Di^-1/2 V [items, count] and Du^-1/2 U [users, count], where Du^-1/2 X Di^-1/2 = U S V'.

    X is `pattern`, and Du and Di are its rows' and columns' counts. The first singular vector, which only repeats
    the counts, is left out. Columns beyond the rank of X are 0.
    """
    starts, columns = pattern.starts.cpu().numpy(), pattern.columns.cpu().numpy()
    rated = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), pattern.shape)
    normalised = matrices.normalised(rated)
    # Removed by its formula: where groups of users share no item, several vectors have its singular value of 1.
    first = (pattern.t_starts.cpu().diff() / len(columns)).sqrt()[:, None]
    singular_values, right = matrices.right_singular_vectors(normalised, count, _ROUNDS, but=first)
    left = matrices.times_dense(normalised, right) / singular_values

    def scaled(vectors: Tensor, counts: np.ndarray) -> Tensor:
        vectors = vectors * torch.from_numpy(counts).float().rsqrt()[:, None]
        return torch.nn.functional.pad(vectors, (0, count - vectors.shape[1])).to(pattern.starts.device)

    of_users, of_items = matrices.degrees(rated)
    return scaled(right, of_items), scaled(left, of_users)


def rater_features(rated: Tensor, projection: Tensor, usual_count: Tensor) -> Tensor:
    """For each row of the sparse 0/1 matrix `rated`: its projection at unit length, its log count, and 1.

    The count is taken relative to `usual_count`, which also stands in for that of a row with no rating.
    """
    counts = rated.crow_indices().diff()[:, None]
    direction = torch.nn.functional.normalize(multiply(rated, projection), dim=1, eps=1e-6)
    log_count = torch.where(counts > 0, counts / usual_count, 1.0).log()
    return torch.cat([direction, log_count, torch.ones_like(log_count)], dim=1)


class CBPMFPlusSettings(CBPMFSettings):
    singular_vectors: Whole
    ordered_probit: bool
    overrelaxation: Annotated[Number, Field(ge=0, lt=1)]


class CBPMFPlus(CBPMF):
    """CBPMF with a prior from who rated what (as in Simm et al.'s Macau) and an ordered probit (Albert and Chib).

    A user's (p_u, b_u) ~ Normal(B' f_u, Lambda^-1), with f_u from `rater_features`, and an item's likewise.
    Where ratings have levels, CBPMF's Normal is that of a latent value, and the rating is the level between whose
    cut points it falls.

    Attributes:
        cut_points: [draws, levels - 1]; only with the probit.
        user_prior_precision: [draws, d + 1, d + 1], the users' Lambda.
        user_prior_weights: [draws, features, d + 1], their B. With no singular vectors, the one feature is 1.
        user_projection, usual_user_count: [items, singular vectors] and a number, with which `rater_features`
            gives f for any set of rated items.
    """

    draw_type: ClassVar[torch.dtype] = torch.float16  # its rounding is far below the draws' own spread
    cut_points: Tensor
    user_prior_precision: Tensor
    user_prior_weights: Tensor
    user_projection: Tensor
    usual_user_count: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.has_probit: bool = config["ordered_probit"] and self.scale.has_levels
        draws, size = len(self.kept_sweeps), config["embedding_size"] + 1
        vectors = min(config["singular_vectors"], self.n_users, self.n_items)
        features = vectors + EXTRA_FEATURES if vectors else 1
        self.register_buffer("user_prior_precision", torch.zeros(draws, size, size))
        self.register_buffer("user_prior_weights", torch.zeros(draws, features, size))
        self.register_buffer("user_projection", torch.zeros(self.n_items, vectors))
        self.register_buffer("usual_user_count", torch.ones(()))
        if self.has_probit:
            self.register_buffer("cut_points", torch.zeros(draws, len(self.scale.values) - 1))

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return (CBPMFPlusSettings,)

    def distribution(self, users: Tensor, items: Tensor) -> Distribution:
        """With the probit, the average of the draws' masses."""
        if not self.has_probit:
            return super().distribution(users, items)
        count, means = int(self.kept), self.draw_means(users, items)
        noise = self.user_noise[users, :count] * self.item_noise[items, :count]
        sharpness = self._sharpness(noise, users[:, None], items[:, None])
        below = [normal_cdf((cut - means).mul_(sharpness)).mean(dim=1) for cut in self.cut_points[:count].T]
        totals = torch.stack([torch.zeros_like(below[0]), *below, torch.ones_like(below[0])], dim=1)
        return Masses(totals.diff(dim=1).clamp(min=1e-9), self.scale)

    def predict(self, interaction: Any) -> Tensor:
        if not self.has_probit:
            return super().predict(interaction)
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return self._list_score(self.draw_means(users, items).mean(dim=1), users, items)

    def full_sort_predict(self, interaction: Any) -> Tensor:
        if not self.has_probit:
            return super().full_sort_predict(interaction)
        users = interaction[self.USER_ID]
        items = torch.arange(self.n_items, device=users.device)
        return self._list_score(self.summed_means(users) / self.kept, users[:, None], items).view(-1)

    def _list_score(self, latent_mean: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """The expected rating at the draws' average score, noise and cut points.

        It is close to the mixture's mean, which for all items would take a pass over them for every draw.
        """
        count = int(self.kept)
        noise = self.user_noise[users, :count].mean(dim=-1) * self.item_noise[items, :count].mean(dim=-1)
        sharpness = self._sharpness(noise, users, items)
        levels = self.scale.points(latent_mean)
        score = torch.full_like(latent_mean, self.scale.values[0])
        for cut, step in zip(self.cut_points[:count].mean(dim=0), levels.diff(), strict=True):
            score.addcmul_(normal_cdf((latent_mean - cut).mul_(sharpness)), step)
        return score

    def _sharpness(self, noise: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """1 / the latent value's std, widened for an id with no training rating as a standardised rating is."""
        unit = self.ratings.std**2
        return self.widen_variance(noise * unit, users, items).div_(unit).rsqrt_()
