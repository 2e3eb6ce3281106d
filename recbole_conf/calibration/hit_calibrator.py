"""Our calibrator of a list's confidence: penalised logistic regression under a ceiling, on fixed units."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from scipy.special import expit

from recbole_conf.calibration.classic import CEILING, LOG_ODDS, RAW_SCORE
from recbole_conf.calibration.logistic import Labels, fit_with_signs
from recbole_conf.calibration.network import Network
from recbole_conf.data.arrays import Columns, State

_HITS_A_UNIT = 12
# What is believed before any label is seen: the slopes of the log odds of a hit. Those of other features are 0.
_PRIOR_SLOPES = {"log_rank": -0.5, "log_activity": 0.3}
_PRIOR_SLOPES_OF_LOG_ODDS = {LOG_ODDS: 1.0}

_BENDS, _SLOPE = (0.5, -0.5, 1.5, -1.5), 2.0  # where a standardised feature's own units turn, and how sharply
_PAIR_OFFSETS = (-0.7, 0.7)
_FEW_INPUTS = 8


class NetworkCalibrator:
    """chance = 1 / (1 / ceiling + exp(-z)), where z is linear in the features and in fixed tanh units of them.

    With a ceiling of 1 that is sigmoid(z). As the units are fixed, the fit has no random start and one answer.
    Given a stack's log odds, z never rises down a user's list. The penalty pulls z towards what the model itself
    says, so with few hits it keeps the model's log odds, or else falls with the rank and rises with activity.

    Args:
        n_hits: The hits in the rows from which its sample is drawn. The fewer, the fewer units it has.
        inputs: The features that it may use; by default all.
    """

    network: Network

    def __init__(self, n_hits: int, inputs: Sequence[str] = ()) -> None:
        self.kind, self.most_units = "network", n_hits // _HITS_A_UNIT
        self.inputs = list(inputs)

    @torch.no_grad()
    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> NetworkCalibrator:
        self.inputs = self.inputs or [name for name in X if name not in (CEILING, RAW_SCORE)]
        size, units = len(self.inputs), self._units()[: self.most_units]
        network = self.network = Network(size, len(units), 1)
        for number, (direction, offset) in enumerate(units):
            network.inner[:, number], network.inner_bias[number] = direction, offset

        design = torch.ones(len(y), 1 + size + len(units))
        design[:, 1 : 1 + size] = inputs = network.adapt_to(self._matrix(X))
        design[:, 1 + size :] = torch.addmm(network.inner_bias, inputs, network.inner).tanh_()
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        ceiling = X.get(CEILING, np.ones(len(y)))
        signs = self._signs(units) if LOG_ODDS in X else torch.zeros(design.shape[1])
        slopes, prior = _PRIOR_SLOPES_OF_LOG_ODDS if LOG_ODDS in self.inputs else _PRIOR_SLOPES, signs * 0
        prior[1 : 1 + size] = torch.tensor([slopes.get(name, 0.0) for name in self.inputs]) * network.spread
        coefficients = fit_with_signs(design, len(units), Labels(y, weights, ceiling), prior.double(), signs)
        network.bias[:], network.linear[:, 0], network.outer[:, 0] = coefficients.split([1, size, len(units)])
        return self

    def _units(self) -> list[tuple[torch.Tensor, float]]:
        """The direction and the offset of each: bends of one feature, and sums and differences of two.

        Those that matter most come first.
        """
        axes = dict(zip(self.inputs, torch.eye(len(self.inputs)), strict=True))
        units = [(_SLOPE * axis, -_SLOPE * bend) for bend in _BENDS for axis in axes.values()]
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
