"""Carrying out any plan: a held-out run, its refit, a forecast's windows, or an update.

Only one model is held at a time. What is kept of a stage is plain values, so an interrupted run goes on after its
last whole stage, and a cluster can fit several stages at once.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.calibration import Calibration
from recbole_conf.calibration.learning import FoldSample, Learning
from recbole_conf.calibration.lessons import Course, Lesson, with_tests_of
from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.data.arrays import Columns, State
from recbole_conf.evaluator.agreement import Lead
from recbole_conf.evaluator.evaluate import (
    early_stopping,
    evaluate,
    exported_scores,
    valid_score,
    visit_metrics,
)
from recbole_conf.evaluator.rivals import against_rivals
from recbole_conf.model.rating.base import TrainingRatings
from recbole_conf.model.setup import Setup
from recbole_conf.recommender.promise import lists_to_keep
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.task.folds import Fold
from recbole_conf.task.plan import Plan, Stage
from recbole_conf.trainer.checkpoint import Checkpoint, TrainingRecord, is_done, once
from recbole_conf.trainer.models import Epochs, Fitting, Model, model_class
from recbole_conf.trainer.workers import HERE, Workers

logger = logging.getLogger(__name__)

_LEVEL_USERS, _LEVEL_LENGTH = 2000, 10  # of the lists by which the level of confidence is kept


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add({step: time.perf_counter() - start})

    def add(self, seconds: Mapping[str, float]) -> None:
        for step, more in seconds.items():
            self.seconds[step] = round(self.seconds.get(step, 0) + more, 3)


class StageResult(TypedDict, total=False):
    """What is kept of a stage once its model is gone.

    Attributes:
        sample: Its answers with their labels.
        calibration: The state of the one that it learned, if a later stage takes that over.
        level: The confidences of the lists of its `level`.
        valid_scores: The validation lists, if they are to be exported.
        test: The fields of an `Outcome`.
    """

    training: TrainingRecord
    sample: FoldSample
    calibration: State
    level: np.ndarray
    valid: dict[str, float]
    valid_scores: Columns
    test: State
    rivals: dict[str, dict[str, float]]
    lead: Lead | None


@dataclass(frozen=True)
class Findings:
    """`training` is of the fit that found the epochs, and `steps` has an entry for each stage."""

    recommender: Recommender
    training: TrainingRecord
    steps: Sequence[StageResult]

    @cached_property
    def latest(self) -> StageResult:
        """Under each key, what the last stage that has it found."""
        return cast(StageResult, {key: value for step in self.steps for key, value in step.items()})


@dataclass(frozen=True)
class Site:
    """Where a plan is carried out. `folder` takes its checkpoints."""

    folder: Path | None = None
    workers: Workers = HERE
    watch: Stopwatch = field(default_factory=Stopwatch)


@dataclass(frozen=True)
class _Fit:
    """`recommender` is there only if it is yet to be calibrated."""

    step: StageResult
    recommender: Recommender | None
    seconds: dict[str, float]


def carry_out(plan: Plan, setup: Setup, site: Site, earlier: Findings | None = None) -> Findings:
    """`earlier` is the run that an update starts from: its weights, its epochs and its calibration."""
    return _Stages(plan, setup, earlier).carry_out(site)


def try_out(plan: Plan, setup: Setup) -> float | None:
    """The validation score alone, for a search of settings."""
    stages, stage = _Stages(plan, setup), plan.validated
    assert stage.valid is not None
    model, _ = stages.fit_model(stage, stages.rehearse(Site()), Site())
    fold = early_stopping(stage.stopping, stage.data, setup.settings).fold if stage.stopping else stage.valid
    scorer = model.uncalibrated(stage.data.events, fold.task)
    if (reranker := scorer.scorer.reranker).learns:
        is_sparing = Learning.of([fold]).leaves_spare_users
        reranker = reranker.fitted(
            [reranker.sample(scorer, fold, fold.user_sample(is_sparing))], setup.settings.run.seed
        )
        scorer = Calibration(reranker=reranker).applied_to(scorer).cross_fitted(fold, is_sparing)
    return valid_score(scorer, fold, setup.settings)


class _Stages:
    def __init__(self, plan: Plan, setup: Setup, earlier: Findings | None = None) -> None:
        self.plan, self.setup, self.settings, self.earlier = plan, setup, setup.settings, earlier
        if setup.spec.abilities.learns_from_outcomes and not earlier and not self._first_labels_hit():
            raise UserError(
                f"{setup.spec.name} learns from validation rows, and there are none. Hold some out, or use --model=DAN."
            )

    def carry_out(self, site: Site) -> Findings:
        *before, served = self.plan.stages
        epochs = self.earlier.training if self.earlier else self.rehearse(site)
        # The cluster gets whole stages if there are several, and else an ensemble's members.
        workers, own_site = (
            (site.workers, Site(site.folder if site.workers.are_here else None))
            if len(before) > 1
            else (HERE, site)
        )
        waiting = [number for number, stage in enumerate(before) if not is_done(site.folder, stage.name)]
        fits = workers.map(partial(self._fit, epochs, own_site), waiting)
        steps: list[StageResult] = []

        def next_step() -> StageResult:
            self._announce(before[len(steps)])
            return self._finish(next(fits), steps, site.watch)[0]

        for stage in before:
            steps.append(once(site.folder, stage.name, next_step))
            epochs = steps[-1]["training"] if stage.stopping else epochs
        self._announce(served)
        step, recommender = self._finish(self._fit(epochs, site, len(before)), steps, site.watch)
        assert recommender is not None
        return Findings(recommender, epochs or step["training"], [*steps, step])

    def rehearse(self, site: Site) -> TrainingRecord | None:
        """Find the number of epochs, if the plan's stages have no rows to stop on."""
        if not (self.plan.rehearsal and self.setup.stops_early):
            return None
        stage = self.plan.rehearsal(self.setup.history_use)
        self._announce(stage)
        with site.watch.timing("fit"):
            return once(
                site.folder, stage.name, lambda: self.fit_model(stage, None, site, only_finds_epochs=True)[1]
            )

    def fit_model(
        self, stage: Stage, epochs: TrainingRecord | None, site: Site, only_finds_epochs: bool = False
    ) -> tuple[Model, TrainingRecord]:
        data = replace(stage.data, dataset=stage.data.dataset.configured(self._config))
        stop = (
            early_stopping(stage.stopping, data, self.settings, only_finds_epochs)
            if stage.stopping
            else Epochs(epochs)
        )
        start = self.earlier.recommender.model if self.earlier else None
        checkpoint = Checkpoint(site.folder, stage.name) if site.folder else None
        return model_class(self.setup).fit(self.setup, data, Fitting(stop, start, checkpoint, site.workers))

    def _fit(self, epochs: TrainingRecord | None, site: Site, number: int) -> _Fit:
        """All of a stage that needs nothing of the others."""
        stage, watch = self.plan.stages[number], Stopwatch()
        with watch.timing(stage.timed_as):
            model, record = self.fit_model(stage, epochs, site)
        recommender, step = Recommender.of(model, stage.data, stage.task), StageResult(training=record)
        if stage.labels:
            with watch.timing("calibrate"):
                step["sample"] = self._learning.sample_known(recommender.scorers.main, stage.labels)
                if number in self.plan.serving_lesson.learns_from:
                    scorer, fold = recommender.scorers.of_histories, replace(stage.labels, task=stage.task)
                    step["sample"] |= self._learning.sample_histories(scorer, fold, self.setup.is_folded_in)
                    if scorer and stage.window and stage.window.mid_visits:
                        step["sample"] |= self._learning.sample_mid_visits(scorer, stage.window.mid_visits())
        is_needed = stage.valid or stage.test or stage is self.plan.served
        return _Fit(step, recommender if is_needed else None, watch.seconds)

    def _finish(
        self, fit: _Fit, steps: Sequence[StageResult], watch: Stopwatch
    ) -> tuple[StageResult, Recommender | None]:
        """The rest of the stage that comes after `steps`."""
        stage, step = self.plan.stages[len(steps)], fit.step
        watch.add(fit.seconds)
        if fit.recommender is None:
            return step, None
        with watch.timing("calibrate"):
            if stage.learns_from:
                recommender = self._learn(fit.recommender, stage, [*steps, step])
            else:
                recommender = self._take_over(fit.recommender, stage, steps)
            if stage.learns_from and stage is not self.plan.served:
                step |= self._to_hand_over(recommender, stage)
        with watch.timing("evaluate"):
            return step | self._measure(recommender, stage), recommender

    def _learn(self, bare: Recommender, stage: Stage, steps: Sequence[StageResult]) -> Recommender:
        course, serves = Course(self._learning, bare.scorers.main), stage is self.plan.serving_lesson
        calibration = course.learn(self._lessons(stage.learns_from, steps), serves, only_main=not stage.valid)
        if serves and stage.labels and self._learning.leaves_spare_users:
            calibration = replace(calibration, spare_users=stage.labels.spare_users)
        if serves and self.plan.tested.window and calibration["known"].of_lists:
            calibration = with_tests_of(calibration, self._backtests(course, steps)).levelled_for(stage.task)
        return bare.calibrated(calibration)

    def _lessons(self, numbers: Iterable[int], steps: Sequence[StageResult]) -> list[Lesson]:
        stages = {number: self.plan.stages[number] for number in numbers}
        return [Lesson(steps[n]["sample"], one.labels, one.window) for n, one in stages.items() if one.labels]

    def _backtests(self, course: Course, steps: Sequence[StageResult]) -> list[Calibration]:
        """The last window is tested as its metrics were. One early calibration goes through all the others."""
        last = self.plan.stages.index(self.plan.tested)
        found = [course.tested(self._handed_over(course.bare, steps[last - 1]), self._lessons([last], steps))]
        if taught := self.plan.before_first_test():
            first = course.learn(self._lessons(taught, steps), only_main=True)
            found.append(course.tested(first, self._lessons(range(len(taught), last), steps)))
        return found

    def _handed_over(self, bare: CalibratedScorer, step: StageResult) -> Calibration:
        return Calibration.restore(
            step["calibration"], self.settings.evaluation.calibration, bare.scorer.reranker
        )

    def _to_hand_over(self, recommender: Recommender, stage: Stage) -> StageResult:
        calibration, found = recommender.calibration, StageResult()
        if len(calibration.spare_users):
            calibration = calibration.with_kept_lists("known", lists_to_keep(recommender, recommender.scorer))
        if stage.level:
            found["level"] = _confidences(recommender, stage.level)
        return found | StageResult(calibration=calibration.state())

    def _take_over(self, bare: Recommender, stage: Stage, steps: Sequence[StageResult]) -> Recommender:
        """With the latest calibration.

        A refitted model's scores are stronger for its longer histories, but no more test rows are to come. So its
        odds are scaled until its lists state as many hits as the first model's did. No test row is read for that.
        """
        if self.earlier:
            return bare.calibrated(self.earlier.recommender.calibration)
        recommender = bare.calibrated(
            self._handed_over(bare.scorers.main, steps[-1]).levelled_for(stage.task)
        )
        return (
            recommender.at_level(_confidences(recommender, stage.level), steps[-1]["level"])
            if stage.level
            else recommender
        )

    def _measure(self, recommender: Recommender, stage: Stage) -> StageResult:
        found = StageResult()
        if fold := stage.valid:
            scorer = recommender.scorer.cross_fitted(fold, self._learning.leaves_spare_users)
            found["valid"] = evaluate(scorer, fold, self.settings).metrics
            found["valid_scores"] = exported_scores(scorer, fold, self.settings)
        if fold := stage.test:
            outcome = evaluate(recommender.scorer, fold, self.settings)
            if stage.window and stage.window.visits and recommender.calibration.of_visits:
                outcome.metrics |= visit_metrics(
                    recommender.at_visit.scorer, stage.window.visits, self.settings
                )
            found["test"] = vars(outcome)
            found["rivals"], found["lead"] = against_rivals(
                recommender.scorer, outcome.lists, stage.data, fold
            )
            if recommender.scorer.calibrators and (
                unmeasured := (~fold.task.is_measured[fold.asked_users]).sum()
            ):
                logger.warning(
                    "confidence is empty for %d test users: they have no validation row, "
                    "nor have most users like them.",
                    unmeasured,
                )
        return found

    def _first_labels_hit(self) -> bool:
        return any(len(fold.relevant) for fold in self.plan.labels_of(self.plan.validated))

    @cached_property
    def _learning(self) -> Learning:
        plan = self.plan
        return Learning.of(plan.labels_of(plan.validated), usual_in=plan.validated.labels)

    @cached_property
    def _config(self) -> Config:
        """One calibrator of ratings serves all fits, so they need the same levels."""
        config = self.setup.config()
        if not self.setup.spec.abilities.predicts_ratings:
            return config
        if self.earlier:
            return config.replace(fixed_scale=self.earlier.recommender.model.module.scale)
        return config.replace(
            fixed_scale=TrainingRatings(config, self.plan.serving_lesson.data.dataset).scale
        )

    @staticmethod
    def _announce(stage: Stage) -> None:
        if stage.announcement:
            logger.info("%s", stage.announcement)


def _confidences(recommender: Recommender, fold: Fold) -> np.ndarray:
    if not recommender.scorer.calibrators:
        return np.zeros(0)
    users = np.sort(
        np.random.default_rng(0).permutation(np.flatnonzero(fold.task.is_measured))[:_LEVEL_USERS]
    )
    return recommender.scorer.recommend(fold.history.queries(users), _LEVEL_LENGTH, fold.hidden)["confidence"]
