"""Fitting calibrators on one fold's samples, or on several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from recbole_conf.calibration.combiner import Combiner
from recbole_conf.calibration.methods import OURS, methods_by_name, new_calibrator
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.core.protocols import Calibrator
from recbole_conf.evaluation import samples
from recbole_conf.model.stack.stack_scorer import StackScorer
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.rating_predictor import RatingPredictor
from recbole_conf.splitting.folds import Fold

FEWEST_TO_SPARE = 400  # users, and hits


@dataclass(frozen=True)
class Calibration:
    """A recommender's calibrators, and a stack's networks. They read only features, so they can move to a later fit."""

    of_lists: Mapping[str, Calibrator] = field(default_factory=dict)
    of_ratings: RatingCalibrator | None = None
    combiner: Combiner | None = None

    @classmethod
    def of(cls, recommender: CalibratedRecommender) -> Calibration:
        scorer, ratings = recommender.scorer, recommender.ratings
        combiner = scorer.combiner if isinstance(scorer, StackScorer) else None
        return cls(recommender.calibrators, ratings.calibrator if ratings else None, combiner)

    def applied_to(self, recommender: CalibratedRecommender) -> CalibratedRecommender:
        ratings = recommender.ratings and replace(recommender.ratings, calibrator=self.of_ratings)
        if isinstance(scorer := recommender.scorer, StackScorer):
            scorer = replace(scorer, combiner=self.combiner)
        return replace(recommender, scorer=scorer, calibrators=self.of_lists, ratings=ratings)

    def state(self) -> dict[str, Any]:
        of_lists = {name: calibrator.state() for name, calibrator in self.of_lists.items()}
        return {
            "calibrators": of_lists,
            "rating_calibrator": self.of_ratings and self.of_ratings.state(),
            "combiner": self.combiner and dict(self.combiner.state_dict()),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], methods: Sequence[str]) -> Calibration:
        """`methods` is the setting `calibration`. A stored calibrator that it does not name is left out."""
        stored = state["calibrators"]
        of_lists = {
            name: new_calibrator(method, 0).restore(stored[name])
            for name, method in methods_by_name(methods).items()
            if name in stored
        }
        return cls(
            of_lists,
            state["rating_calibrator"] and RatingCalibrator.restore(state["rating_calibrator"]),
            state["combiner"] and Combiner.restore(state["combiner"]),
        )


def can_spare(folds: Sequence[Fold]) -> bool:
    """Whether there are enough users and hits to keep some users from the calibrators."""
    return min(len(folds[-1].asked_users), sum(len(fold.relevant) for fold in folds)) >= FEWEST_TO_SPARE


def fit_to_hits(
    hit_samples: Sequence[Columns], n_hits: int, methods: Sequence[str] = OURS, only_main: bool = False
) -> dict[str, Calibrator]:
    """`n_hits` is the number of relevant outcomes in the folds that the samples come from."""
    sample = concatenate(hit_samples)
    hits, weights = sample.pop("hit"), sample.pop("weight")
    return {
        name: new_calibrator(method, n_hits).fit(sample, hits, weights)
        for name, method in methods_by_name(methods).items()
        if name == "main" or not only_main
    }


def fit_to_ratings(rating_samples: Sequence[Columns], predictor: RatingPredictor) -> RatingCalibrator | None:
    sample = concatenate(rating_samples)
    if not len(sample["rating"]):
        return None
    raw = samples.distribution_in(sample, predictor.features.scale)
    return RatingCalibrator.fit(raw, sample["features"], torch.from_numpy(sample["rating"]), predictor.level)


def calibrate_lists(
    recommender: CalibratedRecommender, fold: Fold, methods: Sequence[str] = OURS, only_main: bool = False
) -> CalibratedRecommender:
    sample = samples.hit_sample(recommender, fold, can_spare([fold]))
    return replace(recommender, calibrators=fit_to_hits([sample], len(fold.relevant), methods, only_main))


def calibrate_ratings(predictor: RatingPredictor, fold: Fold) -> RatingPredictor:
    return replace(predictor, calibrator=fit_to_ratings([samples.rating_sample(predictor, fold)], predictor))
