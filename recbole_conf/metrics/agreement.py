"""How well the stated confidences agree with what happened, with an interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

_TAIL = 0.025


@dataclass(frozen=True)
class Agreement:
    """`stated` is the sum of the confidences of `rows` rows, and `observed` their number of hits.

    `lower` and `upper` bound stated over observed with 95% confidence. With no hit, `upper` is infinite.
    """

    label: str
    rows: int
    stated: float
    observed: int
    lower: float
    upper: float

    @property
    def ratio(self) -> float:
        return self.stated / self.observed if self.observed else np.inf

    def verdict(self, tolerance: float) -> str:
        """Where the interval lies against the band from 1 / `tolerance` to `tolerance`."""
        if self.lower > tolerance:
            return "overstated"
        if self.upper < 1 / tolerance:
            return "understated"
        return "holds" if 1 / tolerance <= self.lower and self.upper <= tolerance else "undecided"


def agreement(label: str, confidence: np.ndarray, is_hit: np.ndarray, users: np.ndarray) -> Agreement:
    """The interval is Poisson's exact one, for hits that come in clumps, since a user's rows go together."""
    stated, observed = float(confidence.sum()), int(is_hit.sum())
    # The clump's size is the variance of the number of hits over its mean. It is never less than that of
    # independent rows.
    residuals = np.bincount(users, is_hit - confidence * observed / stated) if stated else np.zeros(1)
    independent = max(1 - observed / len(is_hit), 1 / len(is_hit))
    clump = max(residuals @ residuals / observed, independent) if observed else 1.0
    fewest = clump * gammaincinv(observed / clump, _TAIL) if observed else 0.0
    most = min(clump * gammaincinv(observed / clump + 1, 1 - _TAIL), len(is_hit))
    return Agreement(
        label, len(is_hit), stated, observed, stated / most, stated / fewest if fewest else np.inf
    )


def agreement_by(
    values: np.ndarray, shares: np.ndarray, confidence: np.ndarray, is_hit: np.ndarray, users: np.ndarray
) -> list[Agreement]:
    """In up to five groups of rising `values`, each with about a fifth of the `shares`. Equal values stay together."""
    distinct, which = np.unique(values, return_inverse=True)
    masses = np.bincount(which, shares)
    fifths = np.minimum(5 * (np.cumsum(masses) - masses / 2) // max(masses.sum(), 1e-300), 4)
    found = []
    for fifth in np.unique(fifths):
        (low, high), rows = distinct[fifths == fifth][[0, -1]], fifths[which] == fifth
        label = _number(low) if low == high else f"{_number(low)} to {_number(high)}"
        found.append(agreement(label, confidence[rows], is_hit[rows], users[rows]))
    return found


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
