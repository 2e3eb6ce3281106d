"""The list for a user of whom nothing is known, and its calibrator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recbole_conf.calibration.classic import LOG_ODDS
from recbole_conf.calibration.hit_calibrator import NetworkCalibrator
from recbole_conf.calibration.samples import band_width_at
from recbole_conf.data.arrays import Columns, concatenate

if TYPE_CHECKING:
    from recbole_conf.task.folds import Fold

_FEWEST_HITS = 20  # from which anything is said of it


class PopularList:
    """`items` are all items, the one with the largest of the `shares` first."""

    def __init__(self, shares: np.ndarray) -> None:
        self.items = 1 + np.argsort(-shares[1:], kind="stable")
        self.shares = shares[self.items]

    def features(self) -> Columns:
        """What its calibrator is told of each of `items`."""
        count = len(self.items)
        return {"log_rank": np.log(np.arange(1, count + 1)), LOG_ODDS: np.log(self.shares + 0.1 / count)}


def popular_sample(fold: Fold) -> Columns:
    """Two rows for each item: one weighs the users for whom it was a hit, and one the others."""
    popular = PopularList(fold.task.popularity(fold.history))
    n_users, hits = fold.hits_of_strangers()
    hits = np.minimum(hits[popular.items], n_users)
    widths = band_width_at(np.arange(1, len(hits) + 1))  # so that the top has the most say
    features = {name: np.tile(values, 2) for name, values in popular.features().items()}
    labels = {
        "hit": np.repeat([True, False], len(hits)),
        "weight": np.r_[hits / widths, (n_users - hits) / widths],
    }
    return features | labels | {"count": np.r_[hits, np.zeros(len(hits))]}


def fit_popular(parts: Sequence[Columns]) -> NetworkCalibrator | None:
    if (n_hits := int(sum(part["count"].sum() for part in parts))) < _FEWEST_HITS:
        return None
    sample = concatenate(parts)
    hit, weight, _ = (sample.pop(name) for name in ("hit", "weight", "count"))
    return NetworkCalibrator(n_hits).fit(sample, hit, weight)
