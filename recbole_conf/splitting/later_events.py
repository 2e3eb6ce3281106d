"""The event "the user takes the item later on"."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class AmongLaterEvents:
    """Calibrators learn from labels of this very event, so their chance needs no correction.

    Attributes:
        horizon: The seconds within which the user takes the item; None for a batch of events with no times.
        is_measured: Whether each user has a history. The others get no figure. One entry stands for all.
        odds_factor: What the odds are multiplied by, after a refit or the audits of updates.
    """

    horizon: float | None
    is_measured: np.ndarray
    allows_repeats: bool = False
    odds_factor: float = 1.0
    hides_outcomes: bool = False
    has_one_hit: bool = False
    usual_ratio: float = 1.0

    def for_strangers(self) -> "AmongLaterEvents":
        return replace(self, is_measured=np.ones(1, bool))

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        return np.ones(len(users))

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        moved = chance / (chance + inclusion * (1 - chance) / self.odds_factor)
        return np.where(self.is_measured.take(users, mode="clip"), moved, np.nan)
