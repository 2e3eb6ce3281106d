"""Keeping the level of confidence when a calibrator is moved to a model that was fitted again."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

_WIDEST_SHIFT = 10.0  # in log odds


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
