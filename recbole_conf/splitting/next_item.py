"""The event "the item is the user's next one"."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class AsNextItem:
    """Each user's validation row is their next item after their training rows, so the chance needs no correction.

    Attributes:
        is_measured: For each user, whether validation had them or mostly had their like. One entry stands for all.
        odds_factor: What the odds are multiplied by, which is 1 unless the model was refitted.
    """

    is_measured: np.ndarray
    allows_repeats: bool
    odds_factor: float = 1.0
    horizon: None = None
    hides_outcomes: bool = False
    usual_ratio: float = 1.0

    def for_strangers(self) -> "AsNextItem":
        return replace(self, is_measured=np.ones(1, bool))

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        return np.ones(len(users))

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        among_candidates = chance / (chance + inclusion * (1 - chance) / self.odds_factor)
        return np.where(self.is_measured.take(users, mode="clip"), among_candidates, np.nan)
