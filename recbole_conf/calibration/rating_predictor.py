"""What a rating model says of a pair, before and after calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution
from recbole_conf.calibration.rating_calibrator import RatingCalibrator, spread_about
from recbole_conf.data.arrays import Columns
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.rating_scale import RatingScale

_SMOOTHING = 5  # a histogram starts with this many ratings, spread like everyone's


class RatingFeatures:
    """The model's mean and std, and the user's and the item's histograms of ratings.

    Args:
        training: The events from which the items' histograms come.
        marginal: The share of all ratings at each level of the scale.
    """

    def __init__(self, training: Events, scale: RatingScale, marginal: np.ndarray) -> None:
        self.training, self.scale, self.marginal = training, scale, marginal

    def of(self, raw: Distribution, queries: Queries, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[pairs, features], for the pairs that `raw` describes."""
        owners, positions = queries.history.entries()
        of_users = self._histograms(owners, np.asarray(queries.history.ratings)[positions], len(queries))
        mean = (raw.mean.numpy() - self.scale.low) / self.scale.span
        log_std = raw.std.clamp(min=self.scale.span / 100).log().numpy()
        return np.c_[mean, log_std, of_users[rows], self._of_items[items]]

    @cached_property
    def _of_items(self) -> np.ndarray:
        return self._histograms(
            self.training.items, np.asarray(self.training.ratings), self.training.shape[1]
        )

    def _histograms(self, owners: np.ndarray, ratings: np.ndarray, n_owners: int) -> np.ndarray:
        """For each owner, the logs of their smoothed share at each level, and of their count."""
        rated, size = ~np.isnan(ratings), len(self.scale.values)
        levels = self.scale.index(torch.from_numpy(ratings[rated].astype(float))).numpy()
        counts = np.bincount(owners[rated] * size + levels, minlength=n_owners * size).reshape(n_owners, size)
        total = counts.sum(axis=1, keepdims=True)
        return np.log(np.c_[(counts + _SMOOTHING * self.marginal) / (total + _SMOOTHING), total + 1])


@dataclass(frozen=True)
class RatingEstimate:
    """One stage's answer for some pairs. `mean` is always the model's own."""

    distribution: Distribution
    mean: np.ndarray
    std: np.ndarray
    confidence: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class RatingEstimates:
    raw: RatingEstimate
    calibrated: RatingEstimate | None

    def columns(self) -> Columns:
        """The columns of `predictions.tsv` from `mean` on."""
        raw, calibrated = self.raw, self.calibrated
        columns = {"mean": raw.mean, "std": raw.std, "raw_confidence": raw.confidence}
        names = ("std", "confidence", "lower", "upper")
        if calibrated is None:
            return columns | {name: np.full(len(raw.mean), np.nan) for name in names}
        return columns | {name: vars(calibrated)[name] for name in names}


@dataclass(frozen=True)
class RatingPredictor:
    """Attributes:
    distribution: From queries, rows and items to the model's own distribution.
    own_confidence: From that to the model's own confidence.
    delta: The confidence is the chance that the rating lies this near to the mean.
    level: The share of ratings that an interval should hold.
    """

    distribution: Callable[[Queries, np.ndarray, np.ndarray], Distribution]
    own_confidence: Callable[[Distribution], Tensor]
    features: RatingFeatures
    delta: float
    level: float
    calibrator: RatingCalibrator | None = None

    def predict(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> RatingEstimates:
        raw = self.distribution(queries, rows, items)
        mean = raw.mean
        own = self._estimate(raw, mean, raw.std, self.own_confidence(raw), raw.interval(self.level))
        if self.calibrator is None:
            return RatingEstimates(own, None)
        calibrated = self.calibrator.distribution(raw, self.features.of(raw, queries, rows, items))
        std = spread_about(calibrated, mean)
        reach = std * (torch.inf if self.calibrator.reach is None else self.calibrator.reach)
        confidence = calibrated.within(mean, self.delta)
        return RatingEstimates(
            own, self._estimate(calibrated, mean, std, confidence, (mean - reach, mean + reach))
        )

    @staticmethod
    def _estimate(
        distribution: Distribution,
        mean: Tensor,
        std: Tensor,
        confidence: Tensor,
        interval: tuple[Tensor, Tensor],
    ) -> RatingEstimate:
        lower = interval[0].clamp(min=distribution.scale.low)
        upper = interval[1].clamp(max=distribution.scale.high)
        if distribution.scale.has_levels:  # an interval between two levels could hold no rating
            nearest = distribution.scale.points(mean)[distribution.scale.index(mean)]
            lower, upper = lower.minimum(nearest), upper.maximum(nearest)
        return RatingEstimate(distribution, *(part.numpy() for part in (mean, std, confidence, lower, upper)))


def as_pairs(history: Events, events: Events) -> tuple[Queries, np.ndarray, np.ndarray]:
    """The queries, rows and items that ask about each of `events`."""
    return history.queries(np.arange(history.shape[0])), events.users, events.items
