"""Fitting CBPMFPlus: the steps that it adds to CBPMF's sweep, with a prior whose mean is a regression."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.linalg import cholesky, solve_triangular

from recbole_conf.data.arrays import State
from recbole_conf.model.rating.bayesian_plus import EXTRA_FEATURES, projections, rater_features
from recbole_conf.trainer.gibbs.conditionals import Side, wishart_root
from recbole_conf.trainer.gibbs.probit import OrderedProbit
from recbole_conf.trainer.gibbs.sampler import GibbsTrainer
from recbole_conf.trainer.gradient import Loss


class RegressionPrior:
    """vector ~ Normal(B' f, Lambda^-1), and row j of B ~ Normal(0, (lambda_j Lambda)^-1).

    Lambda is Wishart, as in `normal_wishart`. The features of a group share one lambda, whose prior is Gamma(1, 1).

    Args:
        features: [n, features].
        is_rated: [n]. The other rows get a mean, but say nothing of B.
        groups: [features], each one's group, counted from 0.

    Attributes:
        weights: [features, d + 1], the last draw of B.
        penalties: [groups], the last draw of lambda.
    """

    def __init__(self, features: Tensor, is_rated: Tensor, groups: Tensor) -> None:
        self.features, self.is_rated, self.inputs = features, is_rated, features[is_rated].double()
        self.gram = self.inputs.T @ self.inputs
        self.members = torch.nn.functional.one_hot(groups).to(self.gram)
        self.penalties = self.gram.new_ones(self.members.shape[1])
        self.weights = features.new_zeros(0)

    def draw(self, vectors: Tensor, wishart_prior: float) -> tuple[Tensor, Tensor]:
        """Draw Lambda and B jointly, and then lambda. Returns each row's mean, and Lambda."""
        targets = vectors[self.is_rated].double()
        count, size = targets.shape
        # With F'F + diag(lambda) = L L', B's mean is L'^-1 `explained`.
        lower = cholesky(self.gram + (self.members @ self.penalties).diag())
        explained = solve_triangular(lower, self.inputs.T @ targets, upper=False)
        unexplained = targets.T @ targets - explained.T @ explained
        root = wishart_root(wishart_prior * torch.eye(size).to(targets) + unexplained, size + count)
        noise = torch.linalg.solve(root, torch.randn_like(explained), left=False)
        weights = solve_triangular(lower.T, explained + noise, upper=True)

        squares = (weights @ root).square().sum(dim=1)
        self.penalties = Gamma(
            1 + size * self.members.sum(dim=0) / 2, 1 + squares @ self.members / 2
        ).sample()
        self.weights = weights.to(vectors)
        return self.features @ self.weights, (root @ root.T).to(vectors)


def feature_groups(vectors: int) -> Tensor:
    """Which features share a prior precision: singular vectors in bands of half an octave, and no others.

    So the chain learns how fast their worth falls off, and a surplus of them does little harm.
    """
    half_octaves = (2 * torch.arange(1, vectors + 1).double().log2()).long()
    bands = half_octaves.unique(return_inverse=True)[1]
    return torch.cat([bands, bands[-1] + 1 + torch.arange(EXTRA_FEATURES)])


class GibbsPlusTrainer(GibbsTrainer):
    """With the probit, a sweep first draws the latent values, which then stand in for the ratings."""

    def __init__(self, config: Any, model: Any) -> None:
        super().__init__(config, model)
        self.overrelaxation = config["overrelaxation"]
        self.priors: dict[Side, RegressionPrior] = {}
        self.probit: OrderedProbit | None = None
        if vectors := model.user_projection.shape[1]:
            self._add_priors(vectors)
        if model.has_probit:
            self._add_probit()

    def _add_priors(self, vectors: int) -> None:
        sides = self.users, self.items
        for side, projection in zip(sides, projections(self.users.pattern, vectors), strict=True):
            is_rated = side.counts > 0
            usual_count = side.counts[is_rated].log().mean().exp()
            features = rater_features(
                side.pattern.matrix(torch.ones_like(side.ratings)), projection, usual_count
            )
            self.priors[side] = RegressionPrior(features, is_rated, feature_groups(vectors))
            if side is self.users:
                self.model.user_projection.copy_(projection)
                self.model.usual_user_count.copy_(usual_count)

    def _add_probit(self) -> None:
        scale, ratings = self.model.scale, self.model.ratings
        levels = scale.index(ratings.values).to(self.device)
        shares = ratings.marginal(
            smoothing=2.5 / max(len(scale.values), 5)
        )  # many empty levels must not add up
        self.probit = OrderedProbit(levels.bincount(minlength=len(scale.values)), shares)
        # The probit holds the ratings by level, and each side by its own ids. These lead from one to the other.
        self.by_level = levels[self.users.order].argsort(stable=True)
        places = self.users.order[self.by_level].argsort()
        self.from_levels = {side: places[side.order] for side in (self.users, self.items)}

    @torch.no_grad()
    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        if self.probit:
            pattern = self.users.pattern
            precisions = (self.alpha * self.users.factors).index_select(0, pattern.rows)
            precisions *= self.items.factors.index_select(0, pattern.columns)
            scores = self.users.scores(self.items).index_select(0, self.by_level)
            sharpness = precisions.sqrt_().index_select(0, self.by_level)
            self.probit.move_cut_points(scores, sharpness, parity=epoch_idx % 2)
            latent = self.probit.draw_latent(scores, sharpness)
            for side, places in self.from_levels.items():
                side.ratings = latent.index_select(0, places)
        return super()._train_epoch(train_data, epoch_idx)

    def _draw_prior(self, side: Side) -> tuple[Tensor, Tensor]:
        if not self.priors:
            return super()._draw_prior(side)
        return self.priors[side].draw(side.vectors, self.config["wishart_prior"])

    def _keep(self) -> None:
        model, place = self.model, int(self.model.kept)
        model.user_prior_precision[place] = self.users.prior_precision
        model.user_prior_weights[place] = (
            self.priors[self.users].weights if self.priors else self.users.prior_mean
        )
        if self.probit:
            model.cut_points[place] = self.probit.cut_points
        super()._keep()

    def state(self) -> dict[str, object]:
        return super().state() | {
            "penalties": [prior.penalties for prior in self.priors.values()],
            "cut_points": self.probit and self.probit.cut_points,
        }

    def load_state(self, state: State) -> None:
        super().load_state(state)
        for prior, penalties in zip(self.priors.values(), state["penalties"], strict=True):
            prior.penalties = penalties.to(self.device)
        if self.probit:
            self.probit.cut_points = state["cut_points"].clone()
