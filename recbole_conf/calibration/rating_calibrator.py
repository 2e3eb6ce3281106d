"""A calibrated distribution and a conformal interval around a model's predicted rating."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution, Masses
from recbole_conf.calibration.network import Network
from recbole_conf.data.arrays import State

# The fewest rows for which each kind of calibrator is used.
NETWORK_ROWS, LINEAR_ROWS = 5000, 500
_MOST_ROWS = 100_000
_MOST_TRIAL_ROWS = 25_000
_RIDGE = 10.0


@dataclass(frozen=True)
class RatingCalibrator:
    """Starts from the model's distribution, spread out by `widening`, and lets a network correct that.

    The correction is to the log mass of each level or bin. A Gaussian on continuous ratings that bins describe
    no better stays a Gaussian, and then the network has one output, which corrects the log std.
    `reach` is the interval's half-width in calibrated stds; None if there were too few rows for one.
    """

    kind: str
    widening: float
    network: Network | None
    reach: float | None = None

    @classmethod
    def fit(cls, raw: Distribution, features: np.ndarray, ratings: Tensor, level: float) -> RatingCalibrator:
        """Fit on three quarters of the validation rows, and find `reach` on the rest."""
        order = torch.randperm(len(ratings), generator=torch.Generator().manual_seed(0))
        spare = min(max(len(order) // 4, math.ceil(level / (1 - level)) + 1), len(order) // 2)
        held, used = order[:spare], order[spare:][:_MOST_ROWS]

        def part(rows: Tensor) -> tuple[Distribution, np.ndarray]:
            return raw[rows], features[rows.numpy()]

        trial = used[:_MOST_TRIAL_ROWS]
        by_masses = _has_masses(raw) or cls._bins_do_better(*part(trial), ratings[trial])
        fitted = cls._fit_distribution(*part(used), ratings[used], by_masses)
        centre = raw.mean[held]
        errors = (ratings[held] - centre).abs() / spread_about(fitted.distribution(*part(held)), centre)
        return replace(fitted, reach=conformal_quantile(errors.numpy(), level))

    @classmethod
    def _bins_do_better(cls, raw: Distribution, features: np.ndarray, ratings: Tensor) -> bool:
        """Fit both corrections on three quarters of these rows, and compare them on the rest.

        Bins must win on the log density and on the CRPS. Under a long tail, bins that are far too coarse for
        most ratings can still win on the first.
        """
        seen, unseen = torch.arange(len(ratings)).tensor_split([len(ratings) * 3 // 4])
        if len(seen) < LINEAR_ROWS:
            return False

        def losses(by_masses: bool) -> Tensor:
            fitted = cls._fit_distribution(raw[seen], features[seen.numpy()], ratings[seen], by_masses)
            stated, truth = fitted.distribution(raw[unseen], features[unseen.numpy()]), ratings[unseen]
            return torch.stack([-stated.log_prob(truth).mean(), stated.crps(truth).mean()])

        return bool((losses(by_masses=True) < losses(by_masses=False)).all())

    @classmethod
    def _fit_distribution(
        cls, raw: Distribution, features: np.ndarray, ratings: Tensor, by_masses: bool
    ) -> RatingCalibrator:
        squares = ((ratings - raw.mean) / raw.std.clamp(min=raw.scale.span / 100)).square()
        widening = math.sqrt((squares.sum().item() + 1) / (len(ratings) + 1))
        if len(ratings) < LINEAR_ROWS:
            return cls("scale", widening, None)
        kind, scale = "network" if len(ratings) >= NETWORK_ROWS else "linear", raw.scale
        outputs = len(scale.values) if by_masses else 1
        network = Network(features.shape[1], 32 if kind == "network" else 0, outputs)
        # Levels go first, where the softmax is several times faster.
        start, levels = _log_masses(raw, widening).float().T.contiguous(), scale.index(ratings)
        squares = (squares / widening**2).float()

        def loss(corrections: Tensor) -> Tensor:
            if by_masses:
                return -(start + corrections.T).log_softmax(dim=0).gather(0, levels[None]).sum()
            return (corrections[:, 0] + squares * torch.exp(-2 * corrections[:, 0]) / 2).sum()

        network.fit(features, loss, _RIDGE, steps=80)
        if kind == "linear":
            masses = start.softmax(dim=0)
            information = (
                (masses * (1 - masses)).sum(dim=1) if by_masses else torch.tensor(2.0 * len(ratings))
            )
            _shrink(network, network.standardise(features), loss, information)
        return cls(kind, widening, network)

    def state(self) -> dict[str, object]:
        weights = self.network and dict(self.network.state_dict())
        return {"kind": self.kind, "widening": self.widening, "network": weights, "reach": self.reach}

    @classmethod
    def restore(cls, state: State) -> RatingCalibrator:
        network = state["network"] and Network.from_weights(state["network"])
        return cls(state["kind"], state["widening"], network, state["reach"])

    def distribution(self, raw: Distribution, features: np.ndarray) -> Distribution:
        corrections = torch.zeros(1, 1) if self.network is None else self.network.evaluate(features)
        if isinstance(raw, Masses) or raw.scale.has_levels or corrections.shape[1] > 1:
            return Masses((_log_masses(raw, self.widening) + corrections).softmax(dim=1), raw.scale)
        return replace(raw, std=raw.std * self.widening * corrections[:, 0].exp())


@torch.no_grad()
def _shrink(network: Network, inputs: Tensor, loss: Callable[[Tensor], Tensor], information: Tensor) -> None:
    """Keep the share of a linear correction that is more than noise would give (James and Stein).

    Args:
        information: For each output, the loss's curvature in a weight of a standardised feature.
    """
    outputs = network(inputs)
    gain = loss(network.bias.expand_as(outputs)) - loss(outputs)
    free_weights = inputs.square().sum(dim=1).mean() * (information / (information + 2 * _RIDGE)).sum()
    network.linear.mul_((1 - free_weights / (2 * gain).clamp(min=1e-6)).clamp(min=0))


def _has_masses(raw: Distribution) -> bool:
    return isinstance(raw, Masses) or raw.scale.has_levels


def _log_masses(raw: Distribution, widening: float) -> Tensor:
    # The floor is there because real ratings have heavier tails than the models'.
    if isinstance(raw, Masses):
        return (raw.masses + 1e-3).log() / widening**2
    return (replace(raw, std=raw.std * widening).log_masses().exp() + 1e-3).log()


def spread_about(distribution: Distribution, centre: Tensor) -> Tensor:
    """The root of the expected squared distance between the rating and `centre`."""
    return torch.hypot(distribution.std, distribution.mean - centre)


def conformal_quantile(errors: np.ndarray, level: float) -> float | None:
    """A bound that a new error stays within with chance `level` or more; None if only infinity is one."""
    place = math.ceil(round((len(errors) + 1) * level, 9))
    return float(np.sort(errors)[place - 1]) if place <= len(errors) else None
