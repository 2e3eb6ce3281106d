"""Learn-then-Test (Angelopoulos et al. 2021): a confidence threshold with a promised precision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

_THRESHOLDS = np.arange(199, -1, -1) / 200
_STAKES = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7])


@dataclass(frozen=True)
class Lists:
    """Some users' ranked items, validation items included. All arrays are [users, depth].

    `confidence` is -1 in an empty place. `ratio` [users] is the test rows for each validation row.
    """

    confidence: np.ndarray
    is_valid: np.ndarray
    is_hit: np.ndarray
    ratio: np.ndarray
    k: int
    exchangeable: bool

    def precision(self, threshold: float) -> tuple[np.ndarray, Any]:
        """For each user, an estimate of their test list's precision, and whether they would get a list.

        A test list hides the validation items. If held-out rows fall to validation or test by chance, then a
        validation item put back alone does as well, on average, as a test item does. So each counts
        1 / the length of the list that it would join, times the ratio.
        """
        passes, others = self.confidence >= threshold, ~self.is_valid
        if not self.exchangeable:
            shown = passes[:, : self.k]
            hits = (shown & self.is_hit[:, : self.k]).sum(axis=1) * np.minimum(self.ratio, 1)
            return hits / np.maximum(shown.sum(axis=1), 1), shown.any(axis=1)
        place = np.cumsum(others, axis=1) - others
        hits = (passes & self.is_hit & (place < self.k)).sum(axis=1) * self.ratio
        length = 1 + (passes & others & (place < self.k - 1)).sum(axis=1)
        return hits / length, (passes & others & (place < self.k)).any(axis=1)

    def expected_evidence(self, threshold: float, level: float) -> float:
        """How clearly the level should show if the confidences are right. It reads no label."""
        stated = self.confidence[:, : self.k]
        counts = (stated >= threshold).sum(axis=1)
        margins = (stated * (stated >= threshold)).sum(axis=1)[counts > 0] / counts[counts > 0] - level
        return float(margins.sum() / np.sqrt((1 / counts[counts > 0]).sum() + 1))


def choose_threshold(lists: Lists, level: float, risk: float) -> float | None:
    """The lowest threshold, walking down, at which "the served users' mean precision <= level" is rejected."""
    start, chosen = int(np.argmax([lists.expected_evidence(t, level) for t in _THRESHOLDS])), None
    for threshold in _THRESHOLDS[start:]:
        precision, served = lists.precision(threshold)
        # A user with no list counts neither for nor against.
        if log_e_value(precision / level - served) < -np.log(risk):
            break
        chosen = float(threshold)
    return chosen


def log_e_value(gains: np.ndarray) -> float:
    """The log wealth from betting on independent gains of at least -1, averaged over some stakes.

    If their mean is at most 0, Markov's inequality lets the wealth reach 1 / risk with chance at most risk.
    """
    return float(logsumexp(np.log1p(np.outer(_STAKES, gains)).sum(axis=1)) - np.log(len(_STAKES)))
