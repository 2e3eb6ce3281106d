"""The values that a rating can take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

MOST_LEVELS = 21
BINS = 20


@dataclass(frozen=True)
class RatingScale:
    """`values` are the levels or, for continuous ratings, the centres of equal bins."""

    low: float
    high: float
    values: tuple[float, ...]
    has_levels: bool

    @classmethod
    def of(cls, ratings: np.ndarray, stated: Sequence[float] | None = None) -> RatingScale:
        """The scale that `stated` gives as [low, high] or [low, high, step]; the ratings show the rest."""
        distinct = np.unique(ratings[~np.isnan(ratings)].astype(np.float32))
        # Through text, so that a float32 0.1 becomes 0.1 again.
        low, high = stated[:2] if stated else (float(str(distinct[0])), float(str(distinct[-1])))
        if stated and len(stated) == 3:
            return cls(low, high, tuple(np.linspace(low, high, round((high - low) / stated[2]) + 1)), True)
        if len(distinct) <= MOST_LEVELS:
            return cls(low, high, tuple(float(str(value)) for value in distinct), True)
        return cls(low, high, tuple(low + (np.arange(BINS) + 0.5) * (high - low) / BINS), False)

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.values)))

    def points(self, like: Tensor) -> Tensor:
        return like.new_tensor(self.values)

    def edges(self, like: Tensor) -> Tensor:
        """The bounds of the levels or bins. The outer two are infinite."""
        points, end = self.points(like), like.new_tensor([torch.inf])
        return torch.cat([-end, (points[1:] + points[:-1]) / 2, end])

    def index(self, ratings: Tensor) -> Tensor:
        """The nearest level, or the bin, of each rating."""
        return torch.bucketize(ratings.contiguous(), self.edges(ratings)[1:-1])
