"""The chance that a recommended item is among the user's held-out interactions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import logsigmoid

from recbole_conf.calibration.network import Network

Features = Mapping[str, np.ndarray]

RATIO = "held_out_ratio"  # comes with the features, but is no input of the network
BASELINE = ("log_rank", "log_activity")
# The fewest validation hits for which each kind of calibrator is used.
NETWORK_HITS, LOGISTIC_HITS = 2000, 200


@dataclass(frozen=True)
class HitCalibrator:
    """Learns the log odds z that an item is a test item, given that it is no validation item.

    Validation sees other odds. A held-out item is a validation item with chance 1 / (1 + r), where r is
    the ratio of test to validation rows, and test items count there as misses. So the fit is of
    p = q / (1 + r), with q = sigmoid(z + log((1 + r) / r)) the chance of being held out at all, and
    sigmoid(z) = r p / (1 - p) is then a probability whatever the data.
    """

    kind: str
    names: tuple[str, ...]
    saw_cold_users: bool
    network: Network

    @classmethod
    def fit(
        cls,
        features: Features,
        hits: np.ndarray,
        weights: np.ndarray,
        names: Sequence[str] | None = None,
    ) -> HitCalibrator:
        """Fit on validation pairs: `hits` marks the validation items. The fewer, the simpler the fit."""
        count = hits.sum()
        kind = "network" if count >= NETWORK_HITS else "logistic" if count >= LOGISTIC_HITS else "rank"
        names = ("log_rank",) if kind == "rank" else tuple(names or (n for n in features if n != RATIO))
        network = Network(len(names), 12 if kind == "network" else 0, 1)
        hit, weight = torch.from_numpy(hits), torch.from_numpy(weights).float()
        hit_weight, miss_weight = weight * hit, weight * ~hit

        spread = torch.from_numpy(np.log1p(features[RATIO])).float()

        def loss(outputs: torch.Tensor) -> torch.Tensor:
            log_p = logsigmoid(outputs[:, 0] + spread) - spread
            return -(log_p @ hit_weight + torch.log1p(-log_p.exp()) @ miss_weight)

        rate = (weights @ hits + 0.5) / (weights.sum() + 1)
        network.bias.data.fill_(math.log(rate))
        network.fit(_matrix(features, names), loss, ridge=1.0, steps=30 + 20 * len(names))
        return cls(kind, names, bool((features["log_activity"] == 0).any()), network)

    def test_probability(self, features: Features, inclusion: np.ndarray | float = 1.0) -> np.ndarray:
        """P(test item), among the items left once training and validation items are hidden.

        `inclusion` is the chance that a miss is among the candidates at all; hits always are.
        """
        return expit(self._log_odds(features) - np.log(inclusion))

    def valid_probability(self, features: Features, inclusion: np.ndarray | float = 1.0) -> np.ndarray:
        """P(validation item), among the items left once training items are hidden."""
        ratio = features[RATIO]
        crowding = 1 + ratio * inclusion  # test items, which are candidates only by chance
        return expit(self._log_odds(features) + np.log(crowding / (ratio * inclusion))) / crowding

    def _log_odds(self, features: Features) -> np.ndarray:
        """NaN for a user with no training rows, unless such users were there to be measured."""
        log_odds = self.network.evaluate(_matrix(features, self.names))[:, 0].numpy() + np.log(
            features[RATIO]
        )
        return np.where(self.saw_cold_users | (features["log_activity"] > 0), log_odds, np.nan)


def _matrix(features: Features, names: Sequence[str]) -> np.ndarray:
    return np.stack([features[name] for name in names], axis=1)
