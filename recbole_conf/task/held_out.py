"""The event "the item is among the user's held-out rows".

Calibrators learn p, the chance that an item is a validation item. With r test rows for each validation row,
the item is a test item with chance r p, so p cannot pass 1 / (1 + r).
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.task.base import chance_that
from recbole_conf.task.folds import Fold
from recbole_conf.task.later import LaterBatch
from recbole_conf.task.on_split import OnSplit


class HeldOut(OnSplit):
    """At test, validation items are hidden, which makes hits more frequent than the calibrator saw them."""

    name = kind = "held_out"

    def valid_fold(self, users: Catalogue) -> Fold:
        return replace(super().valid_fold(users), task=_AtValidation(self.split, self.settings))

    def test_fold(self, users: Catalogue) -> Fold:
        fold = self._fold(self.history, self.split.test, users, stream=1)
        evaluation = self.settings.evaluation
        luck = self.split.luck if evaluation.min_test_rows and evaluation.pool_held_out_rows else None
        return replace(fold, withheld=self.split.valid, luck=luck)

    @property
    def hides_outcomes(self) -> bool:
        return not self.allows_repeats

    @cached_property
    def usual_ratio(self) -> float:
        ratios = self.split.ratios
        return float(np.median(ratios[self.is_measured] if self.is_measured.any() else ratios))

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        # With repeats, an item can be among the validation rows and the test rows at once.
        return np.ones(len(users)) if self.allows_repeats else 1 / (1 + self._ratios(users))

    def _chances(self, chance: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratios = self._ratios(users)
        if self.allows_repeats:  # nothing is hidden, and the test rows are r more tries
            return 1 - (1 - chance) ** ratios, (1 - chance) ** ratios
        return ratios * chance, np.maximum(1 - chance - ratios * chance, 0)

    def _ratios(self, users: np.ndarray) -> np.ndarray:
        """Each user's r."""
        return np.full(len(users), self.usual_ratio) if self.is_of_strangers else self.split.ratios[users]

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        return chance_that(f"the item is among the user's held-out rows{self._hit_in_words}")

    def about_new_items(self, latest: float | None = None, by_history: bool = False) -> str:
        """There the event itself cannot come true."""
        if self.misleads_about_the_future:
            return f"{self.sentence()} It is not the chance that they take the item next, which is usually far lower."
        share = (len(self.split.test) or len(self.split.valid)) / sum(map(len, self.split.parts.values()))
        return (
            f"{self.sentence()} Here that stands for their record growing by the held-out share ({share:.0%}), "
            "with rows like those it has."
        )

    def about_strangers(self) -> str:
        return "Its confidence is the share of all users who have the item among their held-out rows."

    def later_fold(self, names: Catalogues, rows: pd.DataFrame) -> Fold:
        return LaterBatch(self.split, self.settings).later_fold(names, rows)


class _AtValidation(HeldOut):
    """Test items are in the lists, and count as misses."""

    def _chances(self, chance: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return chance, 1 - chance
