"""Our calibrator of a list's confidence: penalised logistic regression under a ceiling, on fixed units."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import softplus

from recbole_conf.calibration.classic import CEILING, LOG_ODDS, RAW_SCORE
from recbole_conf.calibration.network import Network
from recbole_conf.data.arrays import Columns, State

# The fewest hits for which each kind of calibrator is used.
NETWORK_HITS, LOGISTIC_HITS = 2000, 200


_BENDS, _SLOPE = (-1.5, -0.5, 0.5, 1.5), 2.0  # where a standardised feature's own units turn, and how sharply
_PAIR_OFFSETS = (-0.7, 0.7)
_FEW_INPUTS = 8

_MOST_STEPS, _ROWS_AT_ONCE = 50, 8192
_MANY_ROWS, _THINNING = 100_000, 11
_INTERCEPT_RIDGE, _PLAIN_RIDGE = 0.01, 1.0
_FLEXIBLE_RIDGE = 0.5, 100.0  # its least and its most
_CAUTION = 5  # the evidence takes rows as independent, which a user's are not. Chosen on validation rows


class NetworkCalibrator:
    """chance = 1 / (1 / ceiling + exp(-z)), where z is linear in the features and in fixed tanh units of them.

    With a ceiling of 1 that is sigmoid(z). As the units are fixed, the fit has no random start and one answer.
    Given a stack's log odds, z never rises down a user's list.

    Args:
        n_hits: The hits in the rows from which its sample is drawn. The fewer, the simpler it is.
        inputs: The features that it may use; by default all.
    """

    network: Network

    def __init__(self, n_hits: int, inputs: Sequence[str] = ()) -> None:
        self.kind = "network" if n_hits >= NETWORK_HITS else "logistic" if n_hits >= LOGISTIC_HITS else "rank"
        self.inputs = list(inputs)

    @torch.no_grad()
    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> NetworkCalibrator:
        if self.kind == "rank":
            self.inputs = ["log_rank"]
        self.inputs = self.inputs or [name for name in X if name not in (CEILING, RAW_SCORE)]
        size, units = len(self.inputs), self._units() if self.kind == "network" else []
        network = self.network = Network(size, len(units), 1)
        for number, (direction, offset) in enumerate(units):
            network.inner[:, number], network.inner_bias[number] = direction, offset

        design = torch.ones(len(y), 1 + size + len(units))
        design[:, 1 : 1 + size] = inputs = network.adapt_to(self._matrix(X))
        design[:, 1 + size :] = torch.addmm(network.inner_bias, inputs, network.inner).tanh_()
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        ceiling = X.get(CEILING, np.ones(len(y)))
        signs = self._signs(units) if LOG_ODDS in X else torch.zeros(design.shape[1])
        coefficients = fit_with_signs(design, len(units), y, weights, ceiling, signs)
        network.bias[:], network.linear[:, 0], network.outer[:, 0] = coefficients.split([1, size, len(units)])
        return self

    def _units(self) -> list[tuple[torch.Tensor, float]]:
        """The direction and the offset of each: bends of one feature, and sums and differences of two."""
        axes = dict(zip(self.inputs, torch.eye(len(self.inputs)), strict=True))
        units = [(_SLOPE * axis, -_SLOPE * bend) for axis in axes.values() for bend in _BENDS]
        if LOG_ODDS in axes:  # a unit of two features could rise and fall
            return units
        # Each feature is paired with the rank. Among a forecast's many, more pairs cost time and gain nothing.
        paired = {"log_rank", "log_activity"} if len(axes) <= _FEW_INPUTS else {"log_rank"}
        for first, second in combinations(axes, 2):
            if paired & {first, second}:
                units += [
                    (axes[first] + sign * axes[second], offset)
                    for sign in (1, -1)
                    for offset in _PAIR_OFFSETS
                ]
        return units

    def _signs(self, units: list[tuple[torch.Tensor, float]]) -> torch.Tensor:
        """For each column of the design: 1 if its weight may not be negative, -1 if not positive, and else 0."""
        of_inputs = torch.tensor([{LOG_ODDS: 1.0, "log_rank": -1.0}.get(name, 0.0) for name in self.inputs])
        return torch.tensor([0, *of_inputs, *((direction @ of_inputs).sign() for direction, _ in units)])

    def predict(self, X: Columns) -> np.ndarray:
        ceiling = X.get(CEILING, 1.0)
        return ceiling * expit(self.network.evaluate(self._matrix(X))[:, 0].numpy() - np.log(ceiling))

    def describe(self) -> dict[str, object]:
        return {"kind": self.kind, "features": self.inputs}

    def state(self) -> dict[str, object]:
        return self.describe() | {"network": dict(self.network.state_dict())}

    def restore(self, state: State) -> NetworkCalibrator:
        self.kind, self.inputs = state["kind"], state["features"]
        self.network = Network.from_weights(state["network"])
        return self

    def _matrix(self, X: Columns) -> np.ndarray:
        return np.stack([X[name] for name in self.inputs], axis=1)


def fit_logistic(
    design: Tensor, n_flexible: int, labels: np.ndarray, weights: np.ndarray, ceiling: np.ndarray
) -> Tensor:
    """The coefficients b of chance = 1 / (1 / ceiling + exp(-design b)), under the penalty ridge . b^2.

    With a ceiling of 1 the loss is the log loss. Under a lower one, the residuals are weighted by 1 / (1 - chance),
    so that the odds come out right on average. The log loss would all but ignore the rows near the ceiling, whose
    odds are the highest, and leave those too low.

    The first column of `design` must be all ones. The ridge of the last `n_flexible` columns follows the evidence
    for them (MacKay 1992), so they stay near 0 unless the labels clearly need them.
    """
    # Either way a row's loss is scale x softplus(z + offset) - label x z, where z is its row of design b.
    headroom = np.where(ceiling < 1, 1 / ceiling - 1, 1)
    parts = weights * np.where(ceiling < 1, ~labels / headroom, 1), weights * labels, np.log(headroom)
    scale, hit_weight, offset = (torch.from_numpy(np.asarray(part, float)) for part in parts)
    flexible = slice(design.shape[1] - n_flexible, None)
    ridge = torch.full([design.shape[1]], _PLAIN_RIDGE, dtype=torch.float64)
    ridge[0], ridge[flexible] = _INTERCEPT_RIDGE, _FLEXIBLE_RIDGE[1]

    def loss_at(coefficients: Tensor) -> tuple[Tensor, Tensor]:
        logits = (design @ coefficients.float()).double()
        return scale @ softplus(logits + offset) - hit_weight @ logits, logits

    coefficients = torch.zeros_like(ridge)
    coefficients[0] = np.log((weights @ labels + 0.5) / (weights.sum() + 1))
    if len(labels) > _MANY_ROWS:  # most steps are then taken on a part of the rows, where they cost less
        rows = np.flatnonzero(labels | (np.arange(len(labels)) % _THINNING == 0))
        thinned = weights[rows] * np.where(labels[rows], 1, _THINNING)
        if len(rows) < len(labels) / 2:
            coefficients = fit_logistic(design[rows], n_flexible, labels[rows], thinned, ceiling[rows])
    (loss, logits), gain = loss_at(coefficients), torch.inf
    for _ in range(_MOST_STEPS):
        share = torch.sigmoid(logits + offset)
        gradient, information = _sums(design, scale * share - hit_weight, scale * share * (1 - share))
        if n_flexible and gain < 0.01 * abs(loss):  # near enough to the optimum for the loss to be quadratic
            ridge = _by_evidence(ridge, flexible, information, information @ coefficients - gradient)

        gradient += 2 * ridge * coefficients
        step = torch.linalg.solve(information + torch.diag(2 * ridge), gradient)
        if (gain := (gradient @ step).item() / 2) < 1e-3:
            return coefficients - step
        for size in 0.5 ** torch.arange(20):
            tried = coefficients - size * step
            tried_loss, tried_logits = loss_at(tried)
            if tried_loss + ridge @ tried.square() < loss + ridge @ coefficients.square():
                break
        else:
            break  # rounding hides any further gain
        coefficients, loss, logits = tried, tried_loss, tried_logits
    return coefficients


def fit_with_signs(
    design: Tensor,
    n_flexible: int,
    labels: np.ndarray,
    weights: np.ndarray,
    ceiling: np.ndarray,
    signs: Tensor,
) -> Tensor:
    """`fit_logistic`, where a column whose coefficient goes against its sign is left out. A sign of 0 allows both."""
    is_used, used = torch.ones(len(signs), dtype=torch.bool), design
    while True:
        coefficients = torch.zeros(len(signs), dtype=torch.float64)
        flexible = int(is_used[len(signs) - n_flexible :].sum())
        coefficients[is_used] = fit_logistic(used, flexible, labels, weights, ceiling)
        if (coefficients * signs).min() >= 0:
            return coefficients
        is_used[(coefficients * signs).argmin()] = False
        used = design[:, is_used]


def _by_evidence(ridge: Tensor, flexible: slice, information: Tensor, pull: Tensor) -> Tensor:
    """A multiple of the ridge that makes the labels likeliest, if the loss is b' information b / 2 - pull . b."""
    ridge = ridge.clone()
    for _ in range(30):
        covariance = torch.linalg.inv(information + torch.diag(2 * ridge))
        determined = (1 - 2 * ridge * covariance.diagonal())[flexible].sum()  # how many the labels pin down
        size = (covariance @ pull)[flexible].square().sum().clamp(min=1e-12)
        ridge[flexible] = (determined / (2 * size)).clamp(1e-2, 1e3)
    ridge[flexible] = (_CAUTION * ridge[flexible]).clamp(*_FLEXIBLE_RIDGE)
    return ridge


def _sums(design: Tensor, residuals: Tensor, curvatures: Tensor) -> tuple[Tensor, Tensor]:
    """design' residuals and design' diag(curvatures) design. Blocks are single precision, and their sum is double."""
    size = design.shape[1]
    gradient = torch.zeros(size, dtype=torch.float64)
    information = torch.zeros(size, size, dtype=torch.float64)
    parts = (part.split(_ROWS_AT_ONCE) for part in (design, residuals.float(), curvatures.sqrt().float()))
    for rows, residual, root in zip(*parts, strict=True):
        scaled = rows * root[:, None]
        gradient += residual @ rows
        information += scaled.T @ scaled
    return gradient, information
