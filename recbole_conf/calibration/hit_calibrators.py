"""The calibrators of a list's confidence, and the table of those that every run fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import logsigmoid

from recbole_conf.calibration.network import Network
from recbole_conf.core.arrays import Columns
from recbole_conf.core.protocols import Calibrator

CEILING = "ceiling"  # an optional column of X: the highest chance that the row's label can have
# The fewest hits for which each kind of calibrator is used.
NETWORK_HITS, LOGISTIC_HITS = 2000, 200


class NetworkCalibrator:
    """chance = 1 / (1 / ceiling + exp(-z)), where z comes from a small network.

    With a ceiling of 1 that is sigmoid(z). The fewer the hits, the simpler the network.

    Args:
        inputs: The features that it may use; by default all.
    """

    kind: str
    network: Network

    def __init__(self, inputs: Sequence[str] = ()) -> None:
        self.inputs = list(inputs)

    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> NetworkCalibrator:
        weights, hits = np.ones(len(y)) if sample_weight is None else sample_weight, y.sum()
        self.kind = "network" if hits >= NETWORK_HITS else "logistic" if hits >= LOGISTIC_HITS else "rank"
        if self.kind == "rank":
            self.inputs = ["log_rank"]
        self.inputs = self.inputs or [name for name in X if name != CEILING]
        self.network = Network(len(self.inputs), 12 if self.kind == "network" else 0, 1)

        hit_weight, miss_weight = (torch.from_numpy(weights * label).float() for label in (y, ~y))
        log_ceiling = torch.as_tensor(np.log(X.get(CEILING, 1.0))).float()

        def loss(outputs: torch.Tensor) -> torch.Tensor:
            log_chance = logsigmoid(outputs[:, 0] - log_ceiling) + log_ceiling
            return -(log_chance @ hit_weight + torch.log1p(-log_chance.exp()) @ miss_weight)

        rate = (weights @ y + 0.5) / (weights.sum() + 1)
        self.network.bias.data.fill_(math.log(rate))
        self.network.fit(self._matrix(X), loss, ridge=1.0, steps=30 + 20 * len(self.inputs))
        return self

    def predict(self, X: Columns) -> np.ndarray:
        ceiling = X.get(CEILING, 1.0)
        return ceiling * expit(self.network.evaluate(self._matrix(X))[:, 0].numpy() - np.log(ceiling))

    def describe(self) -> dict[str, object]:
        return {"kind": self.kind, "features": self.inputs}

    def state(self) -> dict[str, object]:
        return self.describe() | {"network": dict(self.network.state_dict())}

    def restore(self, state: Mapping[str, Any]) -> NetworkCalibrator:
        self.kind, self.inputs = state["kind"], state["features"]
        self.network = Network.from_weights(state["network"])
        return self

    def _matrix(self, X: Columns) -> np.ndarray:
        return np.stack([X[name] for name in self.inputs], axis=1)


# `main` gives `confidence`. Each of the others is measured beside it, with its name as the metrics' prefix.
CALIBRATORS: dict[str, Callable[[], Calibrator]] = {
    "main": NetworkCalibrator,
    "baseline": lambda: NetworkCalibrator(["log_rank", "log_activity"]),
}


def prefix_of(calibrator: str) -> str:
    """What stands before `confidence`, and before a metric's name, for that calibrator."""
    return "" if calibrator == "main" else f"{calibrator}_"
