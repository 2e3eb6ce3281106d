"""OrdRec's head and backbone (Koren and Sill 2011; Pires 2026, equations 4.9 to 4.15)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from recbole_conf.calibration.distributions import Masses
from recbole_conf.config.types import Maybe, Weight
from recbole_conf.model.base import Backbone, BackboneSettings, Pairs, Tables, l2_penalty, training_pairs
from recbole_conf.model.rating.base import BiasSettings, Offsets, RatingHead
from recbole_conf.model.sparse import Sparse


class HistorySettings(BackboneSettings):
    use_history: bool


class OrdinalSettings(BiasSettings):
    factor_prior: Maybe[Weight]
    threshold_prior: Weight


class HistoryBackbone(Backbone):
    """SVD++: a user's vector is p_u + sum of x_j over their n training items / sqrt(n) (equation 2.10)."""

    settings = HistorySettings
    weights: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.history_embedding = None
        if config["use_history"]:
            pairs = training_pairs(dataset)
            self.history = Sparse(pairs.users, pairs.items, pairs.shape)
            weights = torch.from_numpy(pairs.counts[pairs.users] ** -0.5).float()
            self.register_buffer("weights", weights, persistent=False)
            self.history_embedding = nn.Parameter(torch.zeros_like(self.item_embedding))

    def encode(self, batch: Pairs | None = None) -> Tables:
        if self.history_embedding is None:
            return super().encode()
        history = self.history(self.weights, self.history_embedding)
        # What all users share would act as a second item bias, and stall the factors' learning.
        return self.user_embedding + history - history[1:].mean(dim=0), self.item_embedding

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        total = super().penalty(users, items)
        if self.history_embedding is None:
            return total
        return total + l2_penalty(self.history_embedding, items, self.item_decay) / len(users)


class OrdinalHead(RatingHead):
    """P(rating <= level r) = sigmoid(t_r - y), with each user's own thresholds t_(r+1) = t_r + exp(beta_r)."""

    settings = OrdinalSettings
    ranking_weights: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.ratings.require_bins(config["model"])
        start = self.ratings.marginal().cumsum(0)[:-1].logit()  # between the levels, as the ratings fall
        # The user's bias is their first threshold.
        self.bias = Offsets(self.ratings, -start[0], config["bias_prior"])
        self.log_gaps = Offsets(self.ratings, start.diff().log(), config["threshold_prior"], per_item=False)
        self.register_buffer("ranking_weights", torch.tensor(self.scale.values, dtype=torch.float32))

    def logits(self, users: Tensor, items: Tensor, score: Tensor) -> Tensor:
        """t_r - y, [..., levels - 1]."""
        thresholds = pad(self.log_gaps(users, items).exp().cumsum(dim=-1), (1, 0))
        return thresholds - (score + self.bias(users, items))[..., None]

    def distribution(self, users: Tensor, items: Tensor, score: Tensor) -> Masses:
        cdf = self.logits(users, items, score).sigmoid()
        return Masses(pad(cdf, (0, 1), value=1) - pad(cdf, (1, 0)), self.scale)

    def loss(self, users: Tensor, items: Tensor, score: Tensor, ratings: Tensor) -> Tensor:
        logits = pad(pad(self.logits(users, items, score), (1, 0), value=-1e4), (0, 1), value=1e4)
        level = self.scale.index(ratings)[:, None]
        lower, upper = logits.gather(1, level), logits.gather(1, level + 1)
        # log(sigmoid(upper) - sigmoid(lower)), in a form that cannot underflow.
        log_mass = logsigmoid(upper) + logsigmoid(-lower) + torch.log(1e-12 - torch.expm1(lower - upper))
        return self.bias.penalty(users, items) + self.log_gaps.penalty(users, items) - log_mass.mean()

    def ranking_score(self, distribution: Any) -> Tensor:
        return distribution.masses @ self.ranking_weights

    def fit_ranking_weights(self, differences: Tensor) -> None:
        """Stage two (4.13). A row of `differences` is a better rated item's masses less a worse one's."""
        points = self.scale.points(differences)
        start = (points - points.mean()) / points.std()
        weights = start.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            # As printed the objective has no maximum, since it grows with the weights' size.
            value = 1e-3 * (weights - start).square().mean() - (differences @ weights).sigmoid().mean()
            value.backward()
            return value

        optimiser.step(objective)
        fitted = weights.detach() - weights.detach().min()
        self.ranking_weights = points[0] + fitted / fitted.max() * (points[-1] - points[0])
