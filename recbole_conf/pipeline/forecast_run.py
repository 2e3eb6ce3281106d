"""A forecast by backtesting.

The model is fitted at the start of each window, and its answers are labelled with what that window then held.
Calibrators learn from those labels, and go with a last fit on the whole log. Only one model is held at a time.
The windows' fits need nothing of each other, so a cluster can do them at once.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recbole_conf.assembly import is_folded_in, reads_sequences, require_memory, takes_histories
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.forecast_plan import ForecastPlan
from recbole_conf.backend.loading import note_repeats
from recbole_conf.cluster.workers import HERE, Workers
from recbole_conf.configure import Setup
from recbole_conf.core.clock import date_of, span_in_words
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Event
from recbole_conf.evaluation import evidence
from recbole_conf.evaluation.calibrate import Calibration, can_spare
from recbole_conf.evaluation.evaluate import Outcome, evaluate, exported_scores
from recbole_conf.evaluation.history_calibration import HistoryCases
from recbole_conf.evaluation.stack_samples import unflattered
from recbole_conf.evaluation.windows import spare_places, window_series
from recbole_conf.fitting.stack_training import StackTraining, training_of
from recbole_conf.fitting.training import Training, require_ratings, stops_early
from recbole_conf.model.training_ratings import TrainingRatings
from recbole_conf.pipeline.outputs import Findings, Stopwatch, calibration_record
from recbole_conf.pipeline.rivals import rival_metrics
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.splitting.backtest import CALIBRATION_WINDOWS
from recbole_conf.splitting.split import Split
from recbole_conf.splitting.splitters import AfterFirstEvent, ByRatio, LeaveOneOut, Order
from recbole_conf.stack_members import with_members
from recbole_conf.store.checkpoint import Checkpoint, is_done, once
from recbole_conf.store.data_state import data_state, state_digest

logger = logging.getLogger(__name__)

Step = dict[str, Any]  # what is kept of a window once its model is gone
_LAST_CALIBRATION, _TEST = CALIBRATION_WINDOWS - 1, CALIBRATION_WINDOWS  # among the windows


@dataclass(frozen=True)
class WindowFit:
    """What a window's model said. `recommender` is there only if it is yet to be calibrated and measured."""

    step: Step
    recommender: CalibratedRecommender | None
    seconds: dict[str, float]


class ForecastRun:
    def __init__(self, setup: Setup, plan: ForecastPlan) -> None:
        self.plan = plan
        self.setup = self._completed(setup)
        self.folds, whole = [window.fold for window in plan.windows], plan.whole.history
        self.spares = can_spare(self.folds[:_TEST])
        self.split = Split.whole(whole, plan.whole.left_out)
        self.history_cases = HistoryCases.of(
            self.setup.settings, self.spares, self.folds[1], is_folded_in(self.setup)
        )
        if not setup.settings.data.repeatable:
            hits = whole.take(whole.is_hit(1)) if whole.are_weights else whole
            note_repeats(len(hits) - len(hits.pairs), len(hits))
        logger.info(
            "%s: %d users, %d items and %d events. Forecasting %s ahead; --horizon=none gives RecBole's split.",
            setup.settings.dataset,
            *(size - 1 for size in whole.shape),
            len(whole),
            span_in_words(plan.backtest.horizon),
        )

    def data_digest(self) -> str:
        events = self.plan.log.events
        return state_digest(
            [data_state(self.plan.whole.dataset, self.split), events.users, events.items, events.times]
        )

    def check(self, setup: Setup) -> None:
        """Refuse a model or a metric that this data cannot serve."""
        require_ratings(setup, self.plan.whole.dataset)

    def try_out(self, setup: Setup) -> float | None:
        """The score in the last calibration window, under other settings of the model and its training."""
        setup = self._completed(setup)
        record = self._stop_early(setup, HERE, None) if stops_early(setup) else None
        window = self.plan.windows[_LAST_CALIBRATION]
        training = self._training(setup, window.dataset, window.fold.history)
        training.fit_like(record)
        return training.valid_score(window.fold)

    def carry_out(self, path: Path, watch: Stopwatch, workers: Workers) -> tuple[Fitted, Findings]:
        setup, plan, record = self.setup, self.plan, None
        self.check(setup)
        require_memory(setup, plan.whole.history)
        if stops_early(setup):
            logger.info("Finding the number of epochs, on rows up to %s.", date_of(plan.backtest.cut_offs[0]))
            with watch.timing("fit"):
                record = once(path, "epochs", partial(self._stop_early, setup, workers))

        steps = self._backtest(path, record, watch, workers)

        self._announce(len(steps), plan.whole.history)
        with watch.timing("fit"):
            training = self._training(setup, plan.whole.dataset, plan.whole.history, workers)
            last_record = training.fit_like(record, Checkpoint(path))
        with watch.timing("calibrate"):
            recommender = training.recommender(plan.log.event_for(plan.whole.history, plan.backtest.horizon))
            served = steps[1:]
            calibration = evidence.learn(served, recommender, setup.settings)
            recommender = calibration.applied_to(recommender)
            past_lists = [
                evidence.with_confidences(lists, calibration, setup.settings)
                for step in served
                for lists in step["lists"]
                if self.spares
            ]
            of_histories = self.history_cases.learn(
                [step["histories"] for step in served],
                self._of_histories(training, recommender.event),
                calibration,
            )
        with watch.timing("evaluate"):
            rivals = rival_metrics(setup, plan.windows[_TEST])
            windows = self._over_time(steps)
        fitted = Fitted(
            setup.spec,
            setup.settings,
            training.dataset,
            self.split,
            training.model,
            recommender,
            np.zeros(0, np.int64),
            past_lists,
            history_calibration=of_histories,
        )
        return fitted, Findings(
            valid=steps[_LAST_CALIBRATION]["metrics"],
            test=Outcome(**steps[_TEST]["outcome"]),
            test_names=plan.windows[_TEST].dataset.vocabularies,
            valid_scores=steps[_LAST_CALIBRATION]["scores"],
            valid_names=plan.windows[_LAST_CALIBRATION].dataset.vocabularies,
            sources=plan.whole.dataset.sources,
            tables=plan.log.tables(plan.backtest),
            training=record or last_record,
            rivals=rivals,
            windows=windows,
            calibration=calibration_record(
                recommender, sum(step["n_hits"] for step in steps[1:]), setup.settings
            ),
        )

    def _over_time(self, steps: Sequence[Step]) -> dict[str, object]:
        """Every window under the calibrators that were tested."""
        settings = self.setup.settings
        tested = Calibration.restore(steps[_LAST_CALIBRATION]["calibration"], settings.evaluation.calibration)
        earlier = [spare_places(step["lists"], tested, settings) for step in steps[:_TEST]]
        return window_series(self.folds, [*earlier, steps[_TEST]["outcome"]["lists"]])

    def _completed(self, setup: Setup) -> Setup:
        return with_members(setup, self.plan.windows[0].fold.history, is_in_time=True)

    def _training(
        self, setup: Setup, dataset: Dataset, history: Events, workers: Workers = HERE
    ) -> Training | StackTraining:
        config = setup.config()
        if (
            setup.spec.abilities.predicts_ratings
        ):  # one calibrator serves all fits, so they need the same levels
            config = config.replace(fixed_scale=TrainingRatings(config, self.plan.whole.dataset).scale)
        return training_of(setup, dataset.configured(config), history, workers)

    def _stop_early(self, setup: Setup, workers: Workers, checkpoint: Checkpoint | None) -> dict[str, Any]:
        """Train on nine tenths of the rows before the earliest cut-off, and validate on the rest.

        Where a model reads sequences, each user's last event there is the rest.
        """
        dataset, settings = self.plan.windows[0].dataset, setup.settings
        if reads_sequences(setup):
            rule = AfterFirstEvent(LeaveOneOut("valid_only"))
            split = Split.of(self.folds[0].history, rule, Order(True, settings.run.seed), False)
            split = replace(split, is_of_next_items=True)
        else:
            split = Split.of(dataset.events(), ByRatio([9, 1, 0]), Order(False, settings.run.seed), False)
        pairs = split.train.take(split.train.one_for_each_pair("last"))
        keys, evaluation = dataset.vocabularies.users.keys, settings.evaluation
        plan = split.plan(
            evaluation.lowest_hit,
            keys,
            settings.run.seed,
            ("full", "full"),
            evaluation.valid_users,
            settings.data.repeatable and split.is_of_next_items,
        )
        return self._training(setup, dataset.holding(pairs), split.train, workers).find_epochs(
            plan.stopping, checkpoint
        )

    def _backtest(self, path: Path, record: Step | None, watch: Stopwatch, workers: Workers) -> list[Step]:
        numbers = range(len(self.plan.windows))
        fits = workers.map(
            partial(self._fit_window, record, path if workers.are_here else None),
            [number for number in numbers if not is_done(path, _step_name(number))],
        )
        steps: list[Step] = []
        for number in numbers:
            steps.append(once(path, _step_name(number), lambda _: self._next_window(steps, fits, watch)))
        return steps

    def _fit_window(self, record: Step | None, folder: Path | None, number: int) -> WindowFit:
        """`folder` is where its epochs are saved."""
        fold, watch = self.folds[number], Stopwatch()
        with watch.timing("fit"):
            training = self._training(self.setup, self.plan.windows[number].dataset, fold.history)
            training.fit_like(record, Checkpoint(folder, _step_name(number)) if folder else None)
        with watch.timing("calibrate"):
            recommender = training.recommender(fold.event)
            step = self._gather(training, recommender, number)
        return WindowFit(step, recommender if number >= _LAST_CALIBRATION else None, watch.seconds)

    def _next_window(self, earlier: Sequence[Step], fits: Iterator[WindowFit], watch: Stopwatch) -> Step:
        """Its fit, with all that depends on the earlier windows."""
        number, settings = len(earlier), self.setup.settings
        fold, methods = self.folds[number], settings.evaluation.calibration
        self._announce(number, fold.history)
        fit = next(fits)
        watch.add(fit.seconds)
        step, recommender = fit.step, fit.recommender
        if recommender is None:
            return step
        with watch.timing("calibrate"):
            if number == _LAST_CALIBRATION:
                step["calibration"] = evidence.learn([*earlier, step], recommender, settings).state()
        with watch.timing("evaluate"):
            if number == _LAST_CALIBRATION:
                recommender = Calibration.restore(step["calibration"], methods).applied_to(recommender)
                recommender = unflattered(recommender, fold, self.spares)
                step["metrics"] = evaluate(recommender, fold, settings).metrics
                step["scores"] = exported_scores(recommender, fold, settings)
            if number == _TEST:
                recommender = Calibration.restore(earlier[-1]["calibration"], methods).applied_to(recommender)
                step["outcome"] = asdict(evaluate(recommender, fold, settings))
        return step

    def _gather(
        self, training: Training | StackTraining, recommender: CalibratedRecommender, number: int
    ) -> Step:
        fold, settings = self.folds[number], self.setup.settings
        step = evidence.gather(recommender, fold, self.spares, settings)
        step["lists"] = evidence.gather_lists(recommender, fold, settings)
        if number > 0:  # the windows of the calibrators that are served
            step["histories"] = self.history_cases.gather(self._of_histories(training, fold.event), fold)
        return step

    def _of_histories(self, training: Training | StackTraining, event: Event) -> CalibratedRecommender | None:
        return training.recommender(event, of_histories=True) if takes_histories(self.setup) else None

    def _announce(self, done: int, history: Events) -> None:
        purpose = ("to calibrate",) * CALIBRATION_WINDOWS + ("to test", "to serve")
        moment = date_of(history.as_of or 0)
        logger.info(
            "Fit %d of %d, %s: %d events up to %s.",
            done + 1,
            len(purpose),
            purpose[done],
            len(history),
            moment,
        )


def _step_name(number: int) -> str:
    return f"window-{number + 1}"
