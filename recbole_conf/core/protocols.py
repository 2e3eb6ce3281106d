"""What the layers ask of one another."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from recbole_conf.core.arrays import Columns, Places
from recbole_conf.core.queries import Queries

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import Self


@dataclass(frozen=True)
class Scores:
    """What a model says of a batch of queries. A pair is given as its query's row and its item.

    Attributes:
        values: [queries, items], with the padding item, and any pair that has no score, at minus infinity.
        sigma: From rows and items to the spread of those scores; None if the model has none.
        own_confidences: From rows, items and their scores to `raw_confidence`, and to any other
            confidence of the model's own.
        details: From some items of each query and a weight for each, both [queries, n], to further evidence on
            those pairs that a stack can use: tensors of the same shape.
        are_log_odds: Whether the values are meant as the log odds of a hit. A confidence then follows their order.
    """

    values: Tensor
    sigma: Callable[[np.ndarray, np.ndarray], np.ndarray | None]
    own_confidences: Callable[[np.ndarray, np.ndarray, np.ndarray], Columns]
    details: Callable[[Tensor, Tensor], list[Tensor]] | None = None
    are_log_odds: bool = False


class Scorer(Protocol):
    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        """Every item's score for every query. If `needed` says which will be read, the rest may be 0."""


class Calibrator(Protocol):
    """From named features to the chance that a label is true. It knows no model and no split."""

    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self: ...

    def predict(self, X: Columns) -> np.ndarray: ...

    def describe(self) -> dict[str, object]:
        """What `result.json` records of it."""

    def state(self) -> dict[str, object]:
        """All that was fitted, as arrays, numbers and text."""

    def restore(self, state: Mapping[str, Any]) -> Self: ...


class Event(Protocol):
    """What a confidence is the probability of, and how that follows from the chance of a calibration label."""

    @property
    def horizon(self) -> float | None:
        """For a forecast, the seconds that it looks ahead."""

    @property
    def allows_repeats(self) -> bool:
        """Whether a list may hold what the user has had."""

    @property
    def hides_outcomes(self) -> bool:
        """Whether the lists that are finally tested leave out the calibration's outcomes."""

    @property
    def has_one_hit(self) -> bool:
        """Whether a hit of one item rules out the user's others."""

    @property
    def is_measured(self) -> np.ndarray:
        """For each user, whether their confidence was measured. If not, it is NaN."""

    @property
    def usual_ratio(self) -> float:
        """The hits of this event for each hit of a calibration label, over all users."""

    def for_strangers(self) -> Event:
        """The same for users who are given by a history, whatever their numbers."""

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        """The highest chance that a calibration label of each user can have."""

    def probability(self, chance: np.ndarray, users: np.ndarray, inclusion: np.ndarray | float) -> np.ndarray:
        """`inclusion` is how likely a miss is to be among the ranked candidates at all, against a hit."""
