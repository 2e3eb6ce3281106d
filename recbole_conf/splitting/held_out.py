"""The event "the item is among the user's held-out rows", at validation and at test.

Calibrators learn p, the chance that an item is a validation item. With r test rows for each validation row,
the item is a test item with chance r p, so p cannot pass 1 / (1 + r).
"""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class AmongValidationRows:
    """Test items are in the lists, and count as misses.

    Attributes:
        ratios: Each user's r. Here and in `is_measured`, a single entry stands for all users.
        is_measured: Whether validation had each user, or mostly had their like. The others get no figure.
        odds_factor: What the odds are multiplied by, which is 1 unless the model was refitted.
    """

    ratios: np.ndarray
    is_measured: np.ndarray
    allows_repeats: bool = False
    odds_factor: float = 1.0
    has_one_hit: bool = False

    @property
    def horizon(self) -> None:
        return None

    @property
    def hides_outcomes(self) -> bool:
        return not self.allows_repeats

    @property
    def usual_ratio(self) -> float:
        return float(np.median(self.ratios[self.is_measured] if self.is_measured.any() else self.ratios))

    def for_strangers(self) -> "AmongValidationRows":
        return replace(self, ratios=np.full(1, self.usual_ratio), is_measured=np.ones(1, bool))

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        # With repeats, an item can be among the validation rows and the test rows at once.
        return np.ones(len(users)) if self.allows_repeats else 1 / (1 + self.ratios.take(users, mode="clip"))

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        of_hit, of_miss = self._chances(chance, self.ratios.take(users, mode="clip"))
        return np.where(
            self.is_measured.take(users, mode="clip"),
            of_hit / (of_hit + inclusion * of_miss / self.odds_factor),
            np.nan,
        )

    def _chances(self, chance: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That an item is a hit in the list, and that it is a miss in the list."""
        return chance, 1 - chance


class AmongTestRows(AmongValidationRows):
    """Validation items are hidden, which makes hits more frequent than the calibrator saw them."""

    def _chances(self, chance: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.allows_repeats:  # nothing is hidden, and the test rows are r more tries
            return 1 - (1 - chance) ** ratios, (1 - chance) ** ratios
        return ratios * chance, np.maximum(1 - chance - ratios * chance, 0)
