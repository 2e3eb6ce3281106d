"""All that a finished run needs in order to answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recbole_conf.backend.dataset import Dataset
from recbole_conf.calibration.risk import Lists
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.registry.spec import ModelSpec
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.split import Split

_PRIOR_USERS = 256


@dataclass(frozen=True)
class Fitted:
    """A recommender, with the ids and the histories of the users whom it knows.

    Attributes:
        dataset: The rows that `model` was fitted on: one for each pair of `split.history`.
        split: For a forecast, every event is in `train`.
        spare_users: Those whom the calibrators did not see, on whose validation rows a promise is tested.
        past_lists: If the calibrators learned from later events: spare users' lists in each window of those,
            on which a promise is then tested.
        has_audited_ratings: Whether the calibrator of ratings learned from an audit's.
        lists_before_refit: If the model has since learned the validation rows: the spare users' lists before that.
    """

    spec: ModelSpec
    settings: Settings
    dataset: Dataset
    split: Split
    model: Any
    recommender: CalibratedRecommender
    spare_users: np.ndarray
    past_lists: Sequence[Lists] | None = None
    has_audited_ratings: bool = False
    lists_before_refit: Lists | None = None

    @cached_property
    def held_out(self) -> Events:
        """What users have had beyond their histories: the validation and test rows, and any that a filter removed."""
        return Events.joined(self.split.left_out, self.split.valid, self.split.test)

    @cached_property
    def hidden(self) -> PairSet:
        """The pairs that no list holds."""
        if self.recommender.event.allows_repeats:
            return Events.joined(self.held_out, self.split.history).disliked
        return self.split.history.pairs | self.held_out.pairs

    @cached_property
    def is_held_out_of_timed_data(self) -> bool:
        """Then its confidence is measurably not the chance of what users do next."""
        times = self.split.history.times
        return self.recommender.event.horizon is None and times is not None and not np.isnan(times).all()

    @cached_property
    def most_popular(self) -> np.ndarray:
        """All items, the one with the most users first."""
        return 1 + np.argsort(-self.split.history.pairs.item_counts[1:], kind="stable")

    @cached_property
    def mean_scores(self) -> np.ndarray:
        """Each item's mean score over a fixed sample of users; for item 0, the mean of those."""
        history, recommender = self.split.history, self.recommender
        queries = history.queries(
            np.random.default_rng(0).permutation(np.flatnonzero(history.pairs.counts))[:_PRIOR_USERS]
        )
        sums, counts = np.zeros((2, history.shape[1]))
        for block in recommender.blocks(len(queries)):
            values = recommender.assess(queries[block]).scores.values
            sums += values.nan_to_num(neginf=0.0).sum(dim=0).cpu().numpy()
            counts += values.isfinite().sum(dim=0).cpu().numpy()
        means = sums / np.where(counts > 0, counts, np.nan)  # given scores may lack an item
        means[0] = np.nanmean(means)
        return means
