"""Fitting CBPMFPlus: the steps that it adds to CBPMF's sweep."""

from typing import Any

import torch
from torch import Tensor

from recbole_conf.model.who_rated_what import EXTRA_FEATURES, projections, rater_features
from recbole_conf.trainer.conditionals import Side
from recbole_conf.trainer.gibbs import GibbsTrainer
from recbole_conf.trainer.gradient import Loss
from recbole_conf.trainer.probit import OrderedProbit
from recbole_conf.trainer.regression_prior import RegressionPrior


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

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "penalties": [prior.penalties for prior in self.priors.values()],
            "cut_points": self.probit and self.probit.cut_points,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        for prior, penalties in zip(self.priors.values(), state["penalties"], strict=True):
            prior.penalties = penalties.to(self.device)
        if self.probit:
            self.probit.cut_points = state["cut_points"].clone()
