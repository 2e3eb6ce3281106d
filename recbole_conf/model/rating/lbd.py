"""LBD's backbone and head (Knyazev and Oosterhuis 2023; Pires 2026, equations 4.16 to 4.24)."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from recbole_conf.calibration.distributions import Masses
from recbole_conf.config.types import Choice, Weight
from recbole_conf.model.base import Backbone
from recbole_conf.model.incomplete_beta import betainc
from recbole_conf.model.rating.base import Offsets, RatingHead, RatingSettings

_TINY = 1e-6
_MANY_EDGES = 50_000


class ShapeBackbone(Backbone):
    """Gives a pair two numbers, mu nu and (1 - mu) nu, where mu = (1 + cos(u, v)) / 2 and nu = |u + v|."""

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return _shapes(super().score(users, items), users.square().sum(dim=1), items.square().sum(dim=1))

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        return _shapes(users @ items.T, users.square().sum(dim=1, keepdim=True), items.square().sum(dim=1))


def _shapes(dot: Tensor, user_square: Tensor, item_square: Tensor) -> Tensor:
    mu = (1 + dot * (user_square * item_square + _TINY**2).rsqrt()) / 2
    nu = (user_square + item_square + 2 * dot).clamp(min=_TINY).sqrt()
    return torch.stack([mu * nu, (1 - mu) * nu], dim=-1)


class BetaSettings(RatingSettings):
    bins: Choice[Literal["adaptive", "fixed"]]
    bin_prior: Weight


class BetaHead(RatingHead):
    """A level's mass is that of its bin under a Beta distribution. Adaptive bins move with the pair."""

    settings = BetaSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.ratings.require_bins(config["model"])
        self.bias = Offsets(self.ratings, torch.ones(2), config["bias_prior"])
        self.log_widths = None
        if config["bins"] == "adaptive":
            self.log_widths = Offsets(self.ratings, self.ratings.marginal().log(), config["bin_prior"])

    def _parts(self, users: Tensor, items: Tensor, score: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The two shapes [..., 1] and the inner edges [..., levels - 1]."""
        # A smooth form of equation 4.19's max(., epsilon), under which a shape at the floor still learns.
        a, b = (softplus(score + self.bias(users, items), beta=5) + 1e-3).split(1, dim=-1)
        count = len(self.scale.values)
        if self.log_widths is None:
            return a, b, (torch.arange(1, count).to(a) / count).expand(*a.shape[:-1], -1)
        totals = self.log_widths(users, items).exp().cumsum(dim=-1)
        return a, b, (totals[..., :-1] / totals[..., -1:]).clamp(_TINY, 1 - _TINY)

    def distribution(self, users: Tensor, items: Tensor, score: Tensor) -> Masses:
        a, b, edges = self._parts(users, items, score)
        if edges.numel() >= _MANY_EDGES and a.is_cpu and a.dtype == torch.float32 and not a.requires_grad:
            from recbole_conf.model.kernels import beta  # one user's list is not worth numba's import

            cdf = betainc(a, b, edges, beta.fraction)
        else:
            cdf = betainc(a, b, edges)
        return Masses((pad(cdf, (0, 1), value=1) - pad(cdf, (1, 0))).clamp(min=0), self.scale)

    def loss(self, users: Tensor, items: Tensor, score: Tensor, ratings: Tensor) -> Tensor:
        a, b, edges = self._parts(users, items, score)
        level, last = self.scale.index(ratings), edges.shape[1]
        bounds = edges.gather(1, torch.stack([level - 1, level], dim=1).clamp(0, last - 1))
        lower, upper = betainc(a, b, bounds).unbind(dim=1)
        mass = torch.where(level == last, 1, upper) - torch.where(level == 0, 0, lower)
        loss = self.bias.penalty(users, items) - (mass.clamp(min=0) + _TINY).log().mean()
        return loss if self.log_widths is None else loss + self.log_widths.penalty(users, items)
