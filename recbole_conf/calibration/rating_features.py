"""What the calibrator of ratings is told about a pair."""

from functools import cached_property

import numpy as np
import torch

from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries
from recbole_conf.distributions import Distribution, RatingScale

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
