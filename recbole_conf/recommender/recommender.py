"""A fitted model with its data, its task and its calibration: all that a finished run needs in order to answer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.calibration import Calibration, Case, odds_factor_between
from recbole_conf.calibration.popular import PopularList
from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.clock import date_of
from recbole_conf.data.data import Data
from recbole_conf.model.setup import Setup
from recbole_conf.recommender.lists import Lists
from recbole_conf.recommender.predictions import Predictions
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.request import Request
from recbole_conf.task.base import EventRecord, Task
from recbole_conf.trainer.models import Model

_PRIOR_USERS = 256


class Scorers:
    """A model's uncalibrated scorers. They are slow to make, so recommenders that differ in calibration share them."""

    def __init__(self, model: Model, data: Data, task: Task) -> None:
        self.model, self.events, self.task = model, data.events, task
        self.all_by_history = data.is_ahead_of_model and model.setup.takes_histories

    @cached_property
    def main(self) -> CalibratedScorer:
        """For the run's own users."""
        return self.model.uncalibrated(self.events, self.task, self.all_by_history)

    @cached_property
    def of_histories(self) -> CalibratedScorer | None:
        """None for a model that cannot score a history."""
        if not self.model.setup.takes_histories:
            return None
        is_apart = self.model.setup.is_folded_in and not self.all_by_history
        return self.model.uncalibrated(self.events, self.task, of_histories=True) if is_apart else self.main


@dataclass(frozen=True)
class Recommender:
    data: Data
    scorers: Scorers
    calibration: Calibration
    task: Task

    @classmethod
    def of(cls, model: Model, data: Data, task: Task, calibration: Calibration | None = None) -> Recommender:
        data = replace(data, dataset=model.dataset)
        return cls(data, Scorers(model, data, task), calibration or Calibration(), task)

    def answer(self, request: Request, reader: Reader | None = None) -> Lists | Predictions:
        """`reader` reads the request's ids and tables; by default they are files, frames or Python's own values."""
        kind = Lists if request.pairs is None else Predictions
        return kind(self.for_event(request.at_visit), request, reader or Reader(self))

    def for_event(self, at_visit: bool) -> Recommender:
        return self.at_visit if at_visit else self

    @cached_property
    def at_visit(self) -> Recommender:
        """The same model and order, with the confidence of the user's next visit."""
        task, calibration = self.task.at_visit, self.calibration.of_visits
        if not (task and calibration):
            remedy = "a visit_length such as 6h" if self.task.period() else "--horizon, on data with dates"
            remedy = "calibration" if task else remedy
            raise UserError(f"This run has no confidence at a visit. Make a new run, with {remedy}.")
        return replace(self, task=task, calibration=replace(calibration, reranker=self.calibration.reranker))

    @property
    def model(self) -> Model:
        return self.scorers.model

    @property
    def setup(self) -> Setup:
        return self.model.setup

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    def calibrated(self, calibration: Calibration) -> Recommender:
        return replace(self, calibration=calibration)

    def at_level(self, stated: np.ndarray, wanted: np.ndarray) -> Recommender:
        """With its odds scaled, so that the confidences that it has `stated` get the mean of those `wanted`."""
        factor = self.calibration.odds_factor * odds_factor_between(stated, wanted)
        return self.calibrated(replace(self.calibration, odds_factor=factor))

    @property
    def own_case(self) -> Case:
        """Whose calibrators serve the run's own users. After an update with no refit, they may all be folded in."""
        return "usual" if self.scorers.all_by_history and self.setup.is_folded_in else "known"

    @cached_property
    def scorer(self) -> CalibratedScorer:
        """For the run's own users, with every calibrator that is to be measured."""
        return self.calibration.applied_to(_asked_for(self.task, self.scorers.main), self.own_case)

    @cached_property
    def known_scorer(self) -> CalibratedScorer:
        """The same without those that are only there to be compared with."""
        return _with_main_alone(self.scorer)

    @cached_property
    def history_scorers(self) -> dict[Case | None, CalibratedScorer]:
        """For a `usual` and a `short` history, and one that ends in `mid_visit`. That of None gives no confidence."""
        self.setup.require_histories()
        assert self.scorers.of_histories is not None
        bare = _asked_for(replace(self.task, is_of_strangers=True), self.scorers.of_histories)
        usual: Case = "usual" if self.setup.is_folded_in else "known"
        return {
            "usual": _with_main_alone(self.calibration.applied_to(bare, usual)),
            "short": self.calibration.applied_to(bare, "short"),
            "mid_visit": self.calibration.applied_to(replace(bare, task=bare.task.in_mid_visit), "mid_visit"),
            None: self.calibration.applied_to(bare, None),
        }

    @cached_property
    def popular(self) -> PopularList:
        return PopularList(self.task.popularity(self.task.history))

    @cached_property
    def popular_chances(self) -> np.ndarray:
        """The confidence of each place of the popular list, for a user with no history."""
        calibrator = self.calibration.of_popular
        return (
            calibrator.predict(self.popular.features())
            if calibrator
            else np.full(len(self.popular.items), np.nan)
        )

    @cached_property
    def mean_scores(self) -> np.ndarray:
        """Each item's mean score over a fixed sample of users; for item 0, the mean of those."""
        history = self.task.history
        users = np.random.default_rng(0).permutation(np.flatnonzero(history.pairs.counts))[:_PRIOR_USERS]
        sums, counts = np.zeros((2, history.shape[1]))
        for _, assessment in self.scorer.assessments(history, users):
            sums += assessment.scores.values.nan_to_num(neginf=0.0).sum(dim=0).cpu().numpy()
            counts += assessment.scores.values.isfinite().sum(dim=0).cpu().numpy()
        means = sums / np.where(counts > 0, counts, np.nan)  # given scores may lack an item
        means[0] = np.nanmean(means)
        return means

    def event_record(self) -> EventRecord:
        record = self.task.record()
        return {**record, "rating_sentence": self.about_ratings()} if self.scorer.ratings else record

    def about_ratings(self) -> str:
        assert self.scorer.ratings is not None
        is_audited, delta = self.calibration.has_audited_ratings, self.scorer.ratings.delta
        given = (
            "for ratings like those that were audited" if is_audited else "given that the user rates the item"
        )
        return f"A rating's confidence is the chance that it lies within {delta:g} of the mean, {given}."

    def about_strangers(self) -> str:
        """Of the popular list's confidence."""
        if not self.calibration.of_popular:
            return (
                "Their confidence was not measured, so it is empty, and they get no list under a threshold."
            )
        return self.task.about_strangers()

    def staleness(self) -> str | None:
        """A warning, if the time that the confidence is about has passed."""
        if not ((period := self.task.period()) and period.has_passed):
            return None
        return f"This forecast's horizon ended at {date_of(period.end)}. `recbole-conf update` brings in later events."


def _asked_for(task: Task, scorer: CalibratedScorer) -> CalibratedScorer:
    return replace(scorer, task=task, ratings=scorer.ratings if task.speaks_of_ratings else None)


def _with_main_alone(scorer: CalibratedScorer) -> CalibratedScorer:
    return replace(
        scorer, calibrators={name: one for name, one in scorer.calibrators.items() if name == "main"}
    )
