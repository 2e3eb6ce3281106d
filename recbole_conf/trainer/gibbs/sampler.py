"""Fitting CBPMF by Gibbs sampling."""

import logging
from typing import Any

import torch
from torch import Tensor

from recbole_conf.data.arrays import State
from recbole_conf.trainer.checkpoint import TrainingRecord
from recbole_conf.trainer.gibbs.conditionals import Side, draw_alpha, normal_wishart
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
