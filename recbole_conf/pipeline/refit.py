"""Fitting a held-out run's model again, with its validation rows."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.loading import plan_of
from recbole_conf.calibration.same_level import odds_factor_between
from recbole_conf.cluster.workers import Workers
from recbole_conf.configure import Setup
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.samples import promise_depth
from recbole_conf.fitting.stack_training import training_of
from recbole_conf.model.training_ratings import TrainingRatings
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.promise import validation_lists
from recbole_conf.splitting.split import Split
from recbole_conf.store.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_USERS, _LENGTH = 2000, 10  # of the lists by which the level of confidence is kept
_LARGE_SHARE = 0.2  # of validation rows to training rows


class Refit:
    """Keeps the first fit's epochs and calibrators, since no rows are left on which to find them again.

    The second model's scores are stronger for its longer histories, but no more test rows are to come. So its odds
    are scaled until its lists state as many hits as the first model's did. No test row is read for that.
    """

    def __init__(self, first: Fitted, record: Mapping[str, Any]) -> None:
        self.split, self.record = first.split, record
        self.calibration, self.stated = Calibration.of(first.recommender), _confidences(first)
        self.of_histories = first.history_calibration
        depth = promise_depth(first.settings.evaluation.topk)
        self.lists = validation_lists(first, depth, are_kept=True) if first.recommender.calibrators else []

    def carry_out(
        self, setup: Setup, training_rows: Dataset, checkpoint: Checkpoint, workers: Workers
    ) -> Fitted:
        logger.info("Fitting again, with the validation rows.")
        split = replace(self.split, is_refitted=True)
        if len(split.valid) > _LARGE_SHARE * len(split.train):
            logger.warning(
                "With so many validation rows a refit gains much, and its confidence will run low."
            )
        dataset = training_rows.holding(split.learned.take(split.learned.one_for_each_pair("last")))
        if setup.spec.abilities.predicts_ratings:  # the calibrator needs the levels that it was fitted on
            scale = TrainingRatings(dataset.config, training_rows).scale
            dataset = dataset.configured(dataset.config.replace(fixed_scale=scale))
        training = training_of(setup, dataset, split.learned, workers)
        training.fit_like(self.record, checkpoint)

        def fitted_with(split: Split) -> Fitted:
            event = plan_of(split, dataset.vocabularies, setup.settings).test.event
            recommender, nobody = (
                self.calibration.applied_to(training.recommender(event)),
                np.zeros(0, np.int64),
            )
            fitted = Fitted(
                setup.spec, setup.settings, training.dataset, split, training.model, recommender, nobody
            )
            return replace(
                fitted, lists_before_refit=next(iter(self.lists), None), history_calibration=self.of_histories
            )

        factor = odds_factor_between(_confidences(fitted_with(split)), self.stated)
        return fitted_with(replace(split, odds_factor=factor))


def _confidences(fitted: Fitted) -> np.ndarray:
    """Those of some users' lists as they will be tested: without their training and validation items."""
    split, recommender = fitted.split, fitted.recommender
    if not recommender.calibrators:
        return np.zeros(0)
    users = np.random.default_rng(0).permutation(np.flatnonzero(split.is_measured))[:_USERS]
    fold = plan_of(split, fitted.dataset.vocabularies, fitted.settings).test
    return recommender.recommend(fold.history.queries(np.sort(users)), _LENGTH, fold.hidden)["confidence"]
