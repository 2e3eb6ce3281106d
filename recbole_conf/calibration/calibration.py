"""All that a run has learned from outcomes, with the level by which it follows refits and audits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.hit_calibrator import NetworkCalibrator
from recbole_conf.calibration.level import TrackRecord
from recbole_conf.calibration.methods import Calibrator, methods_by_name, new_calibrator
from recbole_conf.calibration.promises import PromiseLists
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.calibration.samples import Reranker
from recbole_conf.data.arrays import State

if TYPE_CHECKING:
    from recbole_conf.task.base import Task

_WIDEST_SHIFT = 10.0  # in log odds

# Users whom the model was trained on; users who are given by a history of a usual length, or by a shorter one; and
# users whose given history ends in the middle of a visit.
Case = Literal["known", "usual", "short", "mid_visit"]


@dataclass(frozen=True)
class PendingLists:
    """The places of a forecast's lists at the moment `as_of`, which wait for their horizon's events.

    Attributes:
        odds_factor: The run's, when they were made.
        is_test: Whether they are to be audited. Those that overlap an audited horizon only move the level.
    """

    as_of: float
    users: np.ndarray
    items: np.ndarray
    confidence: np.ndarray
    odds_factor: float
    is_test: bool


def odds_factor_between(stated: np.ndarray, wanted: np.ndarray) -> float:
    """By what the odds of the confidences `stated` must be multiplied, so that their mean is that of `wanted`."""
    if not len(stated) or not len(wanted):
        return 1.0
    log_odds = logit(stated.clip(1e-4 * wanted.mean(), 1 - 1e-4))

    def excess(shift: float) -> float:
        return float(expit(log_odds + shift).mean() - wanted.mean())

    if excess(-_WIDEST_SHIFT) * excess(_WIDEST_SHIFT) >= 0:  # all were stated as certain, or as impossible
        return 1.0
    return float(np.exp(brentq(excess, -_WIDEST_SHIFT, _WIDEST_SHIFT)))


@dataclass(frozen=True)
class Calibrators:
    """Those for one case of users.

    Attributes:
        of_lists: By name; `main` gives `confidence`.
        kept_lists: Spare users' lists under these calibrators, one entry for each window, to test a promise on.
        relative_odds: For those that are only compared with `main`: their own level, over that of `main`.
    """

    of_lists: Mapping[str, Calibrator] = field(default_factory=dict)
    of_ratings: RatingCalibrator | None = None
    kept_lists: Sequence[PromiseLists] = ()
    relative_odds: Mapping[str, float] = field(default_factory=dict)

    def state(self) -> dict[str, object]:
        return {
            "of_lists": {name: calibrator.state() for name, calibrator in self.of_lists.items()},
            "of_ratings": self.of_ratings and self.of_ratings.state(),
            "kept_lists": list(map(vars, self.kept_lists)),
            "relative_odds": dict(self.relative_odds),
        }

    @classmethod
    def restore(cls, state: State, methods: Sequence[str]) -> Calibrators:
        """`methods` is the setting `calibration`. A stored calibrator that it does not name is left out."""
        stored = state["of_lists"]
        of_lists = {
            name: new_calibrator(method, 0).restore(stored[name])
            for name, method in methods_by_name(methods).items()
            if name in stored
        }
        of_ratings = state["of_ratings"] and RatingCalibrator.restore(state["of_ratings"])
        kept_lists = [PromiseLists(**lists) for lists in state["kept_lists"]]
        return cls(of_lists, of_ratings, kept_lists, state["relative_odds"])


@dataclass(frozen=True)
class Calibration:
    """It reads only features, so it can move to a later fit.

    Attributes:
        cases: A case that was not measured has no entry, and so no confidence.
        reranker: What the scorer itself has learned, which serves all cases.
        shortest_usual: The fewest events of a usual history.
        of_popular: For the popular list, which a user with no history gets.
        odds_factor: What the odds of every case are multiplied by: after a refit, or to follow the `level`.
        pending: The lists that wait for the events of updates.
        of_visits: The same for the event of a visit. It needs no reranker of its own.
        spare_users: Those whom the calibrators did not see, while the run can make their validation lists anew.
        has_audited_ratings: Whether the calibrator of ratings learned from an audit's.
    """

    cases: Mapping[Case, Calibrators] = field(default_factory=dict)
    reranker: Reranker | None = None
    shortest_usual: int = 1
    of_popular: NetworkCalibrator | None = None
    odds_factor: float = 1.0
    level: TrackRecord = field(default_factory=TrackRecord)
    pending: Sequence[PendingLists] = ()
    of_visits: Calibration | None = None
    spare_users: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    has_audited_ratings: bool = False

    def __getitem__(self, case: Case | None) -> Calibrators:
        return self.cases[case] if case and case in self.cases else Calibrators()

    def with_case(self, case: Case, calibrators: Calibrators) -> Calibration:
        return replace(self, cases={**self.cases, case: calibrators})

    def with_kept_lists(self, case: Case, lists: Sequence[PromiseLists]) -> Calibration:
        """For when the model or the histories change, so that the spare users' lists cannot be made again."""
        changed = self.with_case(case, replace(self[case], kept_lists=lists))
        return replace(changed, spare_users=self.spare_users[:0])

    def levelled_for(self, task: Task) -> Calibration:
        """With the odds factor that the level gives at the task's moment, for each event that has a level."""
        of_visits = self.of_visits.levelled_for(task.at_visit) if self.of_visits and task.at_visit else None
        if not (self.level.followed and (period := task.period())):
            return replace(self, of_visits=of_visits)
        factor = self.level.factor(period.length, task.trust_in_latest) * task.season
        return replace(self, odds_factor=factor, of_visits=of_visits)

    def applied_to(self, bare: CalibratedScorer, case: Case | None = "known") -> CalibratedScorer:
        return replace(
            bare,
            scorer=bare.scorer.with_reranker(self.reranker) if self.reranker else bare.scorer,
            ratings=bare.ratings and replace(bare.ratings, calibrator=self[case].of_ratings),
            calibrators=self[case].of_lists,
            odds_factor=self.odds_factor,
            relative_odds=self[case].relative_odds,
        )

    def state(self) -> dict[str, object]:
        return vars(self) | {
            "cases": {case: calibrators.state() for case, calibrators in self.cases.items()},
            "reranker": self.reranker and self.reranker.state(),
            "of_popular": self.of_popular and self.of_popular.state(),
            "level": self.level.state(),
            "pending": list(map(vars, self.pending)),
            "of_visits": self.of_visits and self.of_visits.state(),
        }

    @classmethod
    def restore(cls, state: State, methods: Sequence[str], reranker: Reranker) -> Calibration:
        """`reranker` is that of the scorer, as yet unfitted."""
        return replace(
            cls(**state),
            cases={case: Calibrators.restore(one, methods) for case, one in state["cases"].items()},
            reranker=state["reranker"] and reranker.restored(state["reranker"]),
            of_popular=state["of_popular"] and NetworkCalibrator(0).restore(state["of_popular"]),
            level=TrackRecord.restore(state["level"]),
            of_visits=state["of_visits"] and cls.restore(state["of_visits"], methods, reranker),
            pending=[PendingLists(**lists) for lists in state["pending"]],
        )
