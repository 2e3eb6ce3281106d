"""A run on RecBole's split: fit once, calibrate on the validation rows, and measure on the test rows."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.loading import plan_of, split_source
from recbole_conf.configure import Setup
from recbole_conf.evaluation.calibrate import calibrate_lists, calibrate_ratings, can_spare
from recbole_conf.evaluation.evaluate import evaluate, exported_scores
from recbole_conf.evaluation.samples import spare_users
from recbole_conf.pipeline.outputs import Findings, Stopwatch, calibration_record
from recbole_conf.pipeline.training import Training, require_ratings
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.store.checkpoint import Checkpoint
from recbole_conf.store.data_state import data_state, state_digest

logger = logging.getLogger(__name__)


class HeldOutRun:
    def __init__(self, setup: Setup, source: Dataset) -> None:
        self.setup = setup
        self.dataset, self.split = split_source(source, setup.settings)
        self.plan = plan_of(self.split, self.dataset.vocabularies, setup.settings)

    def data_digest(self) -> str:
        return state_digest(data_state(self.dataset, self.split))

    def check(self, setup: Setup) -> None:
        """Refuse a model or a metric that this data cannot serve."""
        require_ratings(setup, self.dataset)

    def try_out(self, setup: Setup) -> float | None:
        """The validation score under other settings of the model and its training."""
        training = Training(setup, self.dataset.configured(setup.config()), self.plan.stopping.history)
        fold = replace(self.plan.stopping, most_users=setup.settings.evaluation.valid_users)
        training.fit_until_no_gain(fold)
        return training.valid_score(fold)

    def carry_out(self, path: Path, watch: Stopwatch) -> tuple[Fitted, Findings]:
        setup, settings, split, plan = self.setup, self.setup.settings, self.split, self.plan
        with watch.timing("fit"):
            training = Training(setup, self.dataset, split.train)
            unrated = sum(len(part) - len(part.rated) for part in split.parts.values())
            if unrated and setup.spec.abilities.predicts_ratings:
                logger.warning(
                    "Left out %d rows with no rating from the rating model and its metrics.", unrated
                )
            record = training.fit_until_no_gain(plan.stopping, Checkpoint(path))
        with watch.timing("calibrate"):
            recommender = self.calibrated(training.recommender(plan.test.event))
        with watch.timing("evaluate"):
            valid, test = (evaluate(recommender, fold, settings) for fold in (plan.calibration, plan.test))
            scores = exported_scores(recommender, plan.calibration, settings)
        if recommender.calibrators and (unmeasured := (~plan.test.event.is_measured[plan.test.users]).sum()):
            logger.warning(
                "confidence is empty for %d test users: they have no validation row, nor have most users like them.",
                unmeasured,
            )

        spare = spare_users(plan.calibration) if can_spare([plan.calibration]) else np.zeros(0, np.int64)
        names = self.dataset.vocabularies
        calibration = calibration_record(recommender, len(plan.calibration.relevant), settings)
        tables = {name: names.frame(part) for name, part in split.parts.items()}
        fitted = Fitted(setup.spec, settings, training.dataset, split, training.model, recommender, spare)
        return fitted, Findings(
            valid.metrics, test, names, tables, record, calibration, self.dataset.sources, scores, names
        )

    def calibrated(self, recommender: CalibratedRecommender) -> CalibratedRecommender:
        if not self.setup.settings.evaluation.calibration:
            return recommender
        if len(self.plan.calibration.users):
            recommender = calibrate_lists(
                recommender, self.plan.calibration, self.setup.settings.evaluation.calibration
            )
        if recommender.ratings:
            recommender = replace(
                recommender, ratings=calibrate_ratings(recommender.ratings, self.plan.calibration)
            )
        return recommender
