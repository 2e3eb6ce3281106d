"""Rating heads with normal noise. Inside them a rating is centred and scaled."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from recbole_conf.calibration.distributions import Gaussian, log_normal_mass
from recbole_conf.config.checking import Section
from recbole_conf.config.types import Maybe, Positive, Weight
from recbole_conf.model.rating.base import Offsets, RatingHead, RatingSettings


class PrecisionSettings(RatingSettings):
    precision_prior: Weight


class IntervalSettings(PrecisionSettings):
    mse_weight: Weight
    loss_delta: Maybe[Positive]


class SquaredErrorHead(RatingHead):
    """mean = global mean + b_u + b_i + score, by squared error. One sigma follows the training error."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.bias = Offsets(self.ratings, torch.zeros(()), config["bias_prior"])
        self.mean_square = nn.Parameter(torch.ones(()), requires_grad=False)

    def log_precision(self, users: Tensor, items: Tensor) -> Tensor:
        return -self.mean_square.clamp(min=1e-4).log()

    def distribution(self, users: Tensor, items: Tensor, score: Tensor) -> Gaussian:
        mean = self.ratings.mean + self.ratings.std * (score + self.bias(users, items))
        std = self.ratings.std * torch.exp(-self.log_precision(users, items) / 2)
        return Gaussian(mean, std.expand_as(mean), self.scale)

    def loss(self, users: Tensor, items: Tensor, score: Tensor, ratings: Tensor) -> Tensor:
        error = (ratings - self.ratings.mean) / self.ratings.std - score - self.bias(users, items)
        if self.training:
            self.mean_square.lerp_(error.detach().square().mean(), 0.1)
        return self.error_loss(users, items, error) + self.bias.penalty(users, items)

    def error_loss(self, users: Tensor, items: Tensor, error: Tensor) -> Tensor:
        return error.square().mean()


class GaussianRatingHead(SquaredErrorHead):
    """rating ~ Normal(mean, 1 / (alpha g_u g_i)), by its likelihood (Pires 2026, section 4.3)."""

    settings: ClassVar[type[Section]] = PrecisionSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.precision = Offsets(self.ratings, torch.zeros(()), config["precision_prior"])

    def log_precision(self, users: Tensor, items: Tensor) -> Tensor:
        return self.precision(users, items)

    def error_loss(self, users: Tensor, items: Tensor, error: Tensor) -> Tensor:
        loss = self.row_losses(error, self.precision(users, items)).mean() + self.precision.penalty(
            users, items
        )
        # In units of squared error. Otherwise the weight of the L2 penalty would move with alpha, and
        # the variance would soak up the error while the mean stopped learning.
        return loss * 2 * torch.exp(-self.precision.common.detach())

    def row_losses(self, error: Tensor, log_precision: Tensor) -> Tensor:
        return (error.square() * log_precision.exp() - log_precision) / 2


class IntervalHead(GaussianRatingHead):
    """-log P(r - delta < R <= r + delta) + lambda (r - mean)^2, for the *observed* rating r (equation 6.4)."""

    settings = IntervalSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.mse_weight: float = config["mse_weight"]
        self.delta: float = (config["loss_delta"] or self.scale.step / 2) / self.ratings.std

    def row_losses(self, error: Tensor, log_precision: Tensor) -> Tensor:
        sharpness = torch.exp(log_precision / 2)
        log_mass = log_normal_mass((error - self.delta) * sharpness, (error + self.delta) * sharpness)
        return self.mse_weight * error.square() - log_mass
