"""All that a finished run needs in order to answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from recbole_conf.assembly import build_recommender, is_folded_in, require_histories, takes_histories
from recbole_conf.backend.dataset import Dataset
from recbole_conf.calibration.risk import Lists
from recbole_conf.configure import Setup
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.core.vocabulary import Vocabularies
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.history_calibration import HistoryCalibration
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.popular import PopularList
from recbole_conf.registry.spec import ModelSpec
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.split import Split

_PRIOR_USERS = 256


@dataclass(frozen=True)
class PendingLists:
    """The places of a forecast's lists at the moment `as_of`, which wait for their horizon's events.

    Attributes:
        odds_factor: The run's, when they were made.
        step: By what their audit has multiplied that, once they have had one.
    """

    as_of: float
    users: np.ndarray
    items: np.ndarray
    confidence: np.ndarray
    odds_factor: float
    step: float | None = None


@dataclass(frozen=True)
class SetAside:
    """What holds for users whom the model was trained on, while an updated run folds every user in."""

    calibration: Calibration
    past_lists: Sequence[Lists]


@dataclass(frozen=True)
class Fitted:
    """A recommender, with the ids and the histories of the users whom it knows.

    Attributes:
        dataset: The rows that `model` was fitted on: one for each pair that `split.history` had then.
        split: For a forecast, every event is in `train`.
        spare_users: Those whom the calibrators did not see, on whose validation rows a promise is tested.
        past_lists: If the calibrators learned from later events: spare users' lists in each window of those,
            on which a promise is then tested.
        has_audited_ratings: Whether the calibrator of ratings learned from an audit's.
        lists_before_refit: If the model or the histories have changed since validation: the spare users' lists then.
        grown_names: If an update has added events that the model has not learned: the ids, the new ones included.
        titles: By item id. Some items may have none, and some ids may be of items that are yet to come.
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
    history_calibration: HistoryCalibration = field(default_factory=HistoryCalibration)
    grown_names: Vocabularies | None = None
    set_aside: SetAside | None = None
    pending: Sequence[PendingLists] = ()
    titles: Mapping[str, str] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        return Setup(self.spec, self.settings)

    @property
    def names(self) -> Vocabularies:
        return self.grown_names or self.dataset.vocabularies

    @property
    def is_ahead_of_model(self) -> bool:
        return self.grown_names is not None

    @cached_property
    def scores_everyone_by_history(self) -> bool:
        return self.is_ahead_of_model and takes_histories(self.setup)

    def require_histories(self) -> None:
        if not self._takes_histories:
            require_histories(self.setup)

    def recommender_for(self, case: str) -> CalibratedRecommender:
        """For a user who is `known` to the model, or given by a `usual`, a `short` or an `untimed` history."""
        return self._known if case == "known" else self._of_histories[case]

    @cached_property
    def _takes_histories(self) -> bool:
        return takes_histories(self.setup)

    @cached_property
    def _known(self) -> CalibratedRecommender:
        """Without the calibrators that are only there to be compared with."""
        calibrators = self.recommender.calibrators
        return replace(self.recommender, calibrators={"main": calibrators["main"]} if calibrators else {})

    @cached_property
    def _of_histories(self) -> dict[str, CalibratedRecommender]:
        own, measured = Calibration.of(self._known), self.history_calibration
        bare, nothing = self.recommender, Calibration(combiner=own.combiner)
        if is_folded_in(self.setup) and not self.is_ahead_of_model:
            bare = build_recommender(
                self.setup, self.model, self.dataset, self.split.learned, bare.event, True
            )
            own = nothing
        bare = replace(bare, event=bare.event.for_strangers())
        return {
            "usual": (measured.usual or own).applied_to(bare),
            "short": (measured.short or nothing).applied_to(bare),
            "untimed": nothing.applied_to(bare),
        }

    @cached_property
    def held_out(self) -> Events:
        """What users have had beyond their histories: the validation and test rows, and any that a filter removed."""
        return Events.joined(self.split.left_out, self.split.valid, self.split.test)

    @cached_property
    def last_time(self) -> float:
        """Of all the run's events, held out or not; NaN if they have none."""
        return float(np.fmax.reduce([part.last_time for part in self.split.parts.values()]))

    @cached_property
    def hidden(self) -> PairSet:
        """The pairs that no list holds."""
        if self.recommender.event.allows_repeats:
            return Events.joined(self.held_out, self.split.history).disliked
        return self.split.history.had | self.held_out.had

    @cached_property
    def is_held_out_of_timed_data(self) -> bool:
        """Then its confidence is measurably not the chance of what users do next."""
        times = self.split.history.times
        is_of_what_follows = self.recommender.event.horizon or self.split.is_of_next_items
        return not is_of_what_follows and times is not None and not np.isnan(times).all()

    @cached_property
    def popular(self) -> PopularList:
        return PopularList(self.split.history, self.recommender.event.horizon)

    @cached_property
    def popular_chances(self) -> np.ndarray:
        """The confidence of each place of the popular list, for a user with no history."""
        calibrator = self.history_calibration.of_popular
        return (
            calibrator.predict(self.popular.features())
            if calibrator
            else np.full(len(self.popular.items), np.nan)
        )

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
