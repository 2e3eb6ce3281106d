"""CBPMF as a mixture of posterior draws. `trainer/gibbs.py` makes the draws."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution, Gaussian
from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Number, Positive
from recbole_conf.model.rating.base import RatingModel, TrainingRatings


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
