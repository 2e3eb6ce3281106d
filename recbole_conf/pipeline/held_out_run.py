"""A run on RecBole's split: fit once, calibrate on the validation rows, and measure on the test rows."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from recbole_conf.assembly import is_folded_in, reads_sequences, takes_histories
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.loading import note_scored_users, plan_of, split_source
from recbole_conf.cluster.workers import Workers
from recbole_conf.configure import Setup
from recbole_conf.evaluation import evidence
from recbole_conf.evaluation.calibrate import Calibration, can_spare
from recbole_conf.evaluation.evaluate import evaluate, exported_scores
from recbole_conf.evaluation.history_calibration import HistoryCalibration, HistoryCases
from recbole_conf.evaluation.samples import spare_users
from recbole_conf.evaluation.stack_samples import unflattered
from recbole_conf.fitting.stack_training import StackTraining, training_of
from recbole_conf.fitting.training import Training, require_ratings
from recbole_conf.pipeline.outputs import Findings, Stopwatch, calibration_record
from recbole_conf.pipeline.refit import Refit
from recbole_conf.pipeline.rivals import most_popular_metrics
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.stack_members import with_members
from recbole_conf.store.checkpoint import Checkpoint
from recbole_conf.store.data_state import data_state, state_digest

logger = logging.getLogger(__name__)

_MANY_PAIRS = 5e9


class HeldOutRun:
    def __init__(self, setup: Setup, source: Dataset) -> None:
        self.dataset, self.split = split_source(source, setup.settings, _predicts_next_items(setup))
        self.setup = self._completed(setup)
        self.plan = plan_of(self.split, self.dataset.vocabularies, setup.settings)
        note_scored_users(self.plan.test)
        if math.prod(self.split.train.shape) > _MANY_PAIRS and not setup.settings.evaluation.measured_users:
            logger.warning(
                "Ranking all items for all users will take long. --measured_users=10000 ranks a sample."
            )

    def data_digest(self) -> str:
        return state_digest(data_state(self.dataset, self.split))

    def check(self, setup: Setup) -> None:
        """Refuse a model or a metric that this data cannot serve."""
        require_ratings(setup, self.dataset)

    def try_out(self, setup: Setup) -> float | None:
        """The validation score under other settings of the model and its training."""
        setup = self._completed(setup)
        training = training_of(setup, self.dataset.configured(setup.config()), self.plan.stopping.history)
        evaluation = setup.settings.evaluation
        fold = replace(self.plan.stopping, most_users=evaluation.valid_users or evaluation.measured_users)
        training.fit_until_no_gain(fold)
        return training.valid_score(fold)

    def carry_out(self, path: Path, watch: Stopwatch, workers: Workers) -> tuple[Fitted, Findings]:
        setup, settings, names = self.setup, self.setup.settings, self.dataset.vocabularies
        if not (workers.are_here or setup.spec.abilities.has_members):
            logger.warning("This run is no forecast and no stack, so it has nothing to send to the cluster.")
        with watch.timing("fit"):
            training = training_of(setup, self.dataset, self.split.train, workers)
            unrated = sum(len(part) - len(part.rated) for part in self.split.parts.values())
            if unrated and setup.spec.abilities.predicts_ratings:
                logger.warning(
                    "Left out %d rows with no rating from the rating model and its metrics.", unrated
                )
            record = training.fit_until_no_gain(self.plan.stopping, Checkpoint(path))
        fold, spares = self.plan.calibration, can_spare([self.plan.calibration])
        with watch.timing("calibrate"):
            recommender = self.calibrated(training.recommender(self.plan.test.event))
            of_histories = self._for_histories(training, Calibration.of(recommender))
        with watch.timing("evaluate"):
            valid = evaluate(unflattered(recommender, fold, spares), fold, settings).metrics
            scores = exported_scores(unflattered(recommender, fold, spares), fold, settings)
        spare = spare_users(fold) if spares else np.zeros(0, np.int64)
        fitted = Fitted(
            setup.spec,
            settings,
            training.dataset,
            self.split,
            training.model,
            recommender,
            spare,
            history_calibration=of_histories,
        )
        del training  # with its batches and its optimizer
        if settings.run.refit and len(self.split.valid):
            with watch.timing("refit"):
                refit = Refit(fitted, record)
                del recommender, fitted  # so that only one model is held at a time
                fitted = refit.carry_out(setup, self.dataset, Checkpoint(path, "refit"), workers)

        fold, recommender = plan_of(fitted.split, names, settings).test, fitted.recommender
        with watch.timing("evaluate"):
            test = evaluate(recommender, fold, settings)
            measured = replace(fold, most_users=settings.evaluation.measured_users)
            rivals = most_popular_metrics(recommender, measured, settings)
        if recommender.calibrators and (unmeasured := (~fold.event.is_measured[fold.asked_users]).sum()):
            logger.warning(
                "confidence is empty for %d test users: they have no validation row, nor have most users like them.",
                unmeasured,
            )
        calibration = calibration_record(recommender, len(self.plan.calibration.relevant), settings)
        tables = {name: names.frame(part, is_compact=True) for name, part in self.split.parts.items()}
        return fitted, Findings(
            valid, test, names, tables, record, calibration, self.dataset.sources, scores, names, rivals
        )

    def _completed(self, setup: Setup) -> Setup:
        eval_args = setup.settings.evaluation.eval_args
        return with_members(
            setup, self.split.train, is_in_time=eval_args.order == "TO" or bool(eval_args.split.TS)
        )

    def calibrated(self, recommender: CalibratedRecommender) -> CalibratedRecommender:
        fold, settings = self.plan.calibration, self.setup.settings
        found = evidence.gather(recommender, fold, can_spare([fold]), settings)
        return evidence.learn([found], recommender, settings).applied_to(recommender)

    def _for_histories(self, training: Training | StackTraining, own: Calibration) -> HistoryCalibration:
        fold, setup = self.plan.calibration, self.setup
        cases = HistoryCases.of(setup.settings, can_spare([fold]), fold, is_folded_in(setup))
        of_histories = (
            training.recommender(self.plan.test.event, of_histories=True) if takes_histories(setup) else None
        )
        return cases.learn(
            [cases.gather(of_histories, replace(fold, event=self.plan.test.event))], of_histories, own
        )


def _predicts_next_items(setup: Setup) -> bool:
    """On a sequential model's split, any model that scores a history as it is can be told the validation event too."""
    evaluation = setup.settings.evaluation
    if setup.spec.abilities.is_sequential:
        return True
    if evaluation.first_event_trains and evaluation.eval_args.split.LS and not setup.settings.run.refit:
        return takes_histories(setup) and not is_folded_in(setup)
    if reads_sequences(setup) and evaluation.eval_args.order != "TO":
        logger.warning(
            "A random split leaves gaps in the sequences that a member reads. Give --horizon instead."
        )
    return False
