"""The sweeps of CBPMF, and the steps that CBPMFPlus adds to them."""

import logging
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.linalg import cholesky, solve_triangular

from recbole_conf.data.arrays import State
from recbole_conf.model.rating.bayesian import EXTRA_FEATURES, projections, rater_features
from recbole_conf.trainer.checkpoint import TrainingRecord
from recbole_conf.trainer.gibbs.conditionals import (
    OrderedProbit,
    Side,
    draw_alpha,
    normal_wishart,
    wishart_root,
)
from recbole_conf.trainer.gradient import Loss, Trainer

logger = logging.getLogger(__name__)

_PROBES = 500
_GOOD_R_HAT = 1.1


class GibbsTrainer(Trainer):
    """An epoch is one sweep over all training rows. Validation is reported, but stops nothing."""

    stops_early = False
    overrelaxation = 0.0

    def __init__(self, config: Any, model: Any) -> None:
        super().__init__(config, model)
        ratings, size = model.ratings, config["embedding_size"]
        values, shape = (ratings.values - ratings.mean) / ratings.std, (model.n_users, model.n_items)
        self.users = Side(ratings.users, ratings.items, values, shape, size, self.device)
        self.items = Side(ratings.items, ratings.users, values, shape[::-1], size, self.device)
        self.alpha = torch.ones((), device=self.device)

    def _build_optimizer(self, **kwargs: Any) -> None:
        return None

    @torch.no_grad()
    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        """One sweep. Returns the draw's weighted mean squared error."""
        for side, other in ((self.users, self.items), (self.items, self.users)):
            squares = side.draw_vectors(other, self.alpha, *self._draw_prior(side), self.overrelaxation)
            side.draw_factors(squares, self.alpha, self.config["precision_shape"])
        total, count = squares @ self.items.factors, len(self.items.ratings)
        self.alpha = draw_alpha(total, count)
        if epoch_idx + 1 in self.model.kept_sweeps:
            self._keep()
        return self._checked(total.item() / count, epoch_idx)

    def _draw_prior(self, side: Side) -> tuple[Tensor, Tensor]:
        """The mean and the precision of this side's vectors."""
        return normal_wishart(side.vectors[side.counts > 0], self.config["wishart_prior"])

    def _keep(self) -> None:
        model, place, shape = self.model, int(self.model.kept), self.config["precision_shape"]
        for side, draws, noise, bias in (
            (self.users, model.user_draws, model.user_noise, -2),
            (self.items, model.item_draws, model.item_noise, -1),
        ):
            # With no rating the posterior is the prior, whose mean needs no sampling.
            warm = side.counts > 0
            vectors = torch.where(warm[:, None], side.vectors, side.prior_mean)
            draws[:, place, -2:] = 1
            draws[:, place, :-2], draws[:, place, bias] = vectors[:, :-1], vectors[:, -1]
            noise[:, place] = torch.where(warm, 1 / side.factors, shape / (shape - 1))
        model.user_noise[:, place] /= self.alpha
        model.kept += 1

    def state(self) -> dict[str, object]:
        return super().state() | {
            "chain": [self.alpha, *([s.vectors, s.factors] for s in (self.users, self.items))]
        }

    def load_state(self, state: State) -> None:
        super().load_state(state)
        alpha, *sides = state["chain"]
        self.alpha = alpha.to(self.device)
        for side, (vectors, factors) in zip((self.users, self.items), sides, strict=True):
            side.vectors, side.factors = vectors.to(self.device), factors.to(self.device)

    def _validates(self, epoch: int) -> bool:
        return super()._validates(epoch) and bool(self.model.kept)

    def _note(self, score: float, epoch: int) -> bool:
        return False

    def summary(self) -> TrainingRecord:
        """Adds the split R-hat of the predictions for some training pairs."""
        ratings = self.model.ratings
        convergence: dict[str, float] = {"draws": int(self.model.kept)}
        if self.model.kept >= 4:
            rows = torch.linspace(0, len(ratings.users) - 1, _PROBES, dtype=torch.float64).long()
            pairs = (ids[rows].to(self.device) for ids in (ratings.users, ratings.items))
            values = split_r_hat(self.model.draw_means(*pairs))
            convergence |= {"r_hat_median": values.median().item(), "r_hat_95": values.quantile(0.95).item()}
            if convergence["r_hat_95"] > _GOOD_R_HAT:
                logger.warning(
                    "The chain has not settled (R-hat %.2f). Raise epochs.", convergence["r_hat_95"]
                )
        return super().summary() | {"convergence": convergence}


def split_r_hat(draws: Tensor) -> Tensor:
    """Gelman and Rubin's ratio between the two halves of each row. It nears 1 as a chain settles."""
    length = draws.shape[1] // 2
    halves = draws[:, -2 * length :].reshape(-1, 2, length).double()
    within = halves.var(dim=2).mean(dim=1)
    return ((length - 1) / length + halves.mean(dim=2).var(dim=1) / within).sqrt()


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
        # Many empty levels must not add up.
        shares = ratings.marginal(smoothing=2.5 / max(len(scale.values), 5))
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
