"""From what a model said in some folds to its whole calibration. A fold's model may be gone by then."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.calibration import Calibration, Calibrators, Case
from recbole_conf.calibration.learning import CaseSample, FoldSample, Learning
from recbole_conf.calibration.level import LENGTH, Tally, with_odds_times
from recbole_conf.calibration.methods import Calibrator
from recbole_conf.calibration.popular import popular_sample
from recbole_conf.calibration.rating_predictor import RatingPredictor
from recbole_conf.calibration.samples import Reranker
from recbole_conf.data.arrays import Columns, concatenate, rows_where

if TYPE_CHECKING:
    from recbole_conf.task.folds import Fold
    from recbole_conf.task.plan import Window

_DELAY_QUANTILES = np.linspace(0, 1, 21)
_FEWEST_DELAYS = 50


@dataclass(frozen=True)
class Lesson:
    """One fold's sample. `window` is there if its outcomes are later events."""

    sample: FoldSample
    fold: Fold
    window: Window | None = None

    def at_visit(self) -> Lesson:
        """The same answers, of the users who came, labelled by their visits. The sample must be `reranked`."""
        assert self.window is not None and self.window.visits is not None
        visits = self.window.visits

        def relabelled(rows: Columns) -> Columns:
            rows = rows_where(rows, np.isin(rows["user"], visits.asked_users))
            return rows | {"hit": visits.relevant.contains(rows["user"], rows["item"])}

        def of_visitors(part: CaseSample) -> CaseSample:
            found = CaseSample(n_hits=0, of_lists={})
            if part["of_lists"] and len((rows := relabelled(part["of_lists"]["hits"]))["hit"]):
                found = CaseSample(n_hits=int(rows["hit"].sum()), of_lists={"hits": rows})
            if "of_spare_users" in part:
                found["of_spare_users"] = relabelled(part["of_spare_users"])
            return found

        sample = self.sample.copy()
        for case in ("known", "usual", "short"):
            if case in sample:
                sample[case] = of_visitors(sample[case])
        if "popular" in sample:
            sample["popular"] = popular_sample(visits)
        return Lesson(sample, visits, self.window)

    def first_places(self, calibrator: Calibrator, has_spare_users_apart: bool) -> Columns:
        """Of the sampled users' lists, with their `confidence` before any factor."""
        known = self.sample["known"]
        tables = [known["of_lists"]["hits"]] if known["of_lists"] else []
        if has_spare_users_apart and (spare := known.get("of_spare_users")):
            tables.append(spare | {"weight": np.ones(len(spare["hit"]))})
        none = np.zeros(0, int)
        found = [dict.fromkeys(("user", "hit", "weight", "confidence"), none)]
        for table in tables:
            places = rows_where(table, table["rank"] <= LENGTH)
            places["confidence"] = calibrator.predict(places)
            found.append(places)
        return concatenate(found)


@dataclass(frozen=True)
class Course:
    """How a run learns from its lessons. `bare` is any of its fits, uncalibrated."""

    learning: Learning
    bare: CalibratedScorer

    def learn(self, lessons: Sequence[Lesson], serves: bool = False, only_main: bool = False) -> Calibration:
        """The reranker comes first, and calibrators learn what it says of users whom it did not see.

        Args:
            serves: Learn for users who are given by a history too, and keep the lists for promises.
            only_main: Leave out the calibrators that are only there to be compared with.
        """
        reranker = self.bare.scorer.reranker.fitted(
            [one.sample["known"]["of_lists"] for one in lessons], self.learning.settings.run.seed
        )
        of_event, of_visits = self._by_event(lessons, reranker, get_args(Case) if serves else ("known",))
        calibration = self._of_event(of_event, self.bare.ratings, serves, only_main)
        if of_visits and calibration["known"].of_lists:
            visits = self._of_event(of_visits, None, serves, only_main=True)
            calibration = replace(calibration, of_visits=visits if visits["known"].of_lists else None)
        level = replace(calibration.level, delays=_delays(of_event))
        return replace(calibration, reranker=reranker, level=level)

    def tested(self, calibration: Calibration, lessons: Sequence[Lesson]) -> Calibration:
        """Its levels go on through these later windows, in their order. Each tested one is stated beforehand."""
        reranker = calibration.reranker or self.bare.scorer.reranker
        of_event, of_visits = self._by_event(lessons, reranker, ("known",))
        visits = calibration.of_visits and self._followed(calibration.of_visits, of_visits, tests=True)
        return replace(self._followed(calibration, of_event, tests=True), of_visits=visits)

    def _by_event(
        self, lessons: Sequence[Lesson], reranker: Reranker, cases: Sequence[Case]
    ) -> tuple[list[Lesson], list[Lesson]]:
        """The lessons for the task's own event, and those for a visit's."""
        lessons = [
            replace(one, sample=self.learning.reranked(one.sample, reranker, cases)) for one in lessons
        ]
        of_visits = [
            one.at_visit() for one in lessons if one.window and one.window.visits and self.learning.methods
        ]
        for one in lessons:
            one.sample.pop("mid_visit", None)
        return lessons, of_visits

    def _of_event(
        self, lessons: Sequence[Lesson], ratings: RatingPredictor | None, serves: bool, only_main: bool
    ) -> Calibration:
        samples = [one.sample for one in lessons]
        known = self.learning.calibrators([one["known"] for one in samples], ratings, only_main)
        each = {
            name: self._followed(Calibration({"known": Calibrators({"main": calibrator})}), lessons)
            for name, calibrator in known.of_lists.items()
        }
        factors = {name: one.levelled_for(lessons[-1].fold.task).odds_factor for name, one in each.items()}
        known = replace(known, relative_odds={name: one / factors["main"] for name, one in factors.items()})
        calibration = each.get("main", Calibration()).with_case("known", known)
        return self.learning.for_serving(calibration, samples, ratings) if serves else calibration

    def _followed(
        self, calibration: Calibration, lessons: Sequence[Lesson], tests: bool = False
    ) -> Calibration:
        level, calibrator = calibration.level, calibration["known"].of_lists.get("main")
        for lesson in lessons:
            if not (calibrator and lesson.window):
                continue
            period, task = lesson.window.period, lesson.fold.task
            places = lesson.first_places(calibrator, self.learning.leaves_spare_users)
            if tests and lesson.window.is_tested and len(places["hit"]):
                then = replace(calibration, level=level.known_at(period.start, period.length))
                told = with_odds_times(places["confidence"], then.levelled_for(task).odds_factor)
                level = level.tested_on(Tally.of(period.start, places | {"confidence": told}))
            level = level.following(Tally.of(period.start, places), period.length)
        return replace(calibration, level=level)


def calibrated_on(fold: Fold, bare: CalibratedScorer) -> CalibratedScorer:
    """For known users, from that fold alone."""
    learning = Learning.of([fold])
    return Course(learning, bare).learn([Lesson(learning.sample_known(bare, fold), fold)]).applied_to(bare)


def with_tests_of(calibration: Calibration, others: Sequence[Calibration]) -> Calibration:
    """With the tests of calibrations that were learned in the same way, from fewer windows."""
    level = calibration.level
    for tally in (tally for other in others for tally in other.level.tested):
        level = level.tested_on(tally)
    of_visits = [other.of_visits for other in others if other.of_visits]
    visits = calibration.of_visits and with_tests_of(calibration.of_visits, of_visits)
    return replace(calibration, level=level, of_visits=visits)


def _delays(lessons: Sequence[Lesson]) -> list[float]:
    """How soon the hits at the top of a list come, as `TrackRecord.delays`."""
    found = [np.zeros(0)]
    for lesson in lessons:
        if not (lesson.window and (of_lists := lesson.sample["known"]["of_lists"])):
            continue
        period, fold, rows = lesson.window.period, lesson.fold, of_lists["hits"]
        hits, first = (
            fold.outcomes.take(fold.outcomes.is_hit(fold.threshold)),
            np.full(len(fold.relevant), np.inf),
        )
        np.minimum.at(first, fold.relevant.position(hits.users, hits.items), np.asarray(hits.times))
        is_listed = rows["hit"] & (rows["rank"] <= LENGTH)
        times = first[fold.relevant.position(rows["user"][is_listed], rows["item"][is_listed])]
        found.append((times - period.start) / period.length)
    delays = np.concatenate(found)
    return np.quantile(delays, _DELAY_QUANTILES).tolist() if len(delays) >= _FEWEST_DELAYS else []
