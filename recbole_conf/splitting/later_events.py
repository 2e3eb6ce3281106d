"""The event "the user takes the item later on"."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class AmongLaterEvents:
    """Calibrators learn from labels of this very event, so their chance needs no correction.

    Attributes:
        horizon: The seconds within which the user takes the item; None for a batch of events with no times.
        is_measured: Whether each user has a history. The others get no figure.
    """

    horizon: float | None
    is_measured: np.ndarray
    allows_repeats: bool = False
    hides_outcomes: bool = False

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        return np.ones(len(users))

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        return np.where(self.is_measured[users], chance, np.nan)
