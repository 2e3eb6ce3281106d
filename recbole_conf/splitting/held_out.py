"""The event "the item is among the user's held-out rows", at validation and at test.

Calibrators learn p, the chance that an item is a validation item. With r test rows for each validation row,
the item is a test item with chance r p, so p cannot pass 1 / (1 + r).
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class AmongValidationRows:
    """Test items are in the lists, and count as misses. `ratios` holds each user's r."""

    ratios: np.ndarray

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        return 1 / (1 + self.ratios[users])

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        return chance / (chance + inclusion * (1 - chance))


class AmongTestRows(AmongValidationRows):
    """Validation items are hidden, which makes hits more frequent than the calibrator saw them."""

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        of_test_item = self.ratios[users] * chance
        of_neither = np.maximum(1 - chance - of_test_item, 0)
        return of_test_item / (of_test_item + inclusion * of_neither)
