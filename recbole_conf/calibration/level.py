"""The level of the confidence: keeping it through a refit, and moving it towards what came true."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

_WIDEST_SHIFT = 10.0  # in log odds
_PRIOR_HITS = 20  # which came as stated, so that a thin window moves little
_STEP = 0.5  # one window is a noisy guide to the next, so the level goes only part of the way
_LARGEST_STEP = 2


@dataclass(frozen=True)
class PendingLists:
    """The places of a forecast's lists at the moment `as_of`, which wait for their horizon's events.

    Attributes:
        odds_factor: The run's, when they were made.
        step: By what their audit has multiplied that, once they have had one.
    """

    as_of: float
    users: np.ndarray
    items: np.ndarray
    confidence: np.ndarray
    odds_factor: float
    step: float | None = None

    def step_for(self, hits: int, odds_factor: float) -> float:
        """What that many hits multiply the odds by, if the factor before them is `odds_factor`."""
        stated = self.confidence.sum() * odds_factor / self.odds_factor
        step = ((hits + _PRIOR_HITS) / (stated + _PRIOR_HITS)) ** _STEP
        return float(np.clip(step, 1 / _LARGEST_STEP, _LARGEST_STEP))


def odds_factor_between(stated: np.ndarray, wanted: np.ndarray) -> float:
    """By what the odds of the confidences `stated` must be multiplied, so that their mean is that of `wanted`."""
    if not len(stated) or not len(wanted):
        return 1.0
    log_odds = logit(stated.clip(1e-4 * wanted.mean(), 1 - 1e-4))

    def excess(shift: float) -> float:
        return float(expit(log_odds + shift).mean() - wanted.mean())

    if excess(-_WIDEST_SHIFT) * excess(_WIDEST_SHIFT) >= 0:  # all were stated as certain, or as impossible
        return 1.0
    return float(np.exp(brentq(excess, -_WIDEST_SHIFT, _WIDEST_SHIFT)))
