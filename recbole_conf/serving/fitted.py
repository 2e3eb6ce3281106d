"""All that a finished run needs in order to answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.pairs import PairSet
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.split import Split

_PRIOR_USERS = 256


@dataclass(frozen=True)
class Fitted:
    """A recommender, with the ids and the histories of the users whom it knows.

    Attributes:
        dataset: The rows that `model` was fitted on, which are `split.train`.
        spare_users: Those whom the calibrators did not see, on whom a promise is tested.
    """

    settings: Settings
    dataset: Dataset
    split: Split
    model: Any
    recommender: CalibratedRecommender
    spare_users: np.ndarray

    @cached_property
    def had(self) -> PairSet:
        """The pairs of any part of the split."""
        return self.split.train.pairs | self.split.valid.pairs | self.split.test.pairs

    @cached_property
    def most_popular(self) -> np.ndarray:
        """All items, the one with the most training rows first."""
        return 1 + np.argsort(-self.recommender.item_counts[1:], kind="stable")

    @cached_property
    def mean_scores(self) -> np.ndarray:
        """Each item's mean score over a fixed sample of users; for item 0, the mean of those."""
        history, recommender = self.split.train, self.recommender
        queries = history.queries(
            np.random.default_rng(0).permutation(np.flatnonzero(history.pairs.counts))[:_PRIOR_USERS]
        )
        sums = [
            recommender.assess(queries[block]).scores.values.sum(dim=0)
            for block in recommender.blocks(len(queries))
        ]
        means = np.sum([part.cpu().numpy() for part in sums], axis=0)[1:] / len(queries)
        return np.r_[means.mean(), means]
