"""What a model says in a fold is sampled, and calibrators are fitted to such samples. `lessons.py` joins several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypedDict, get_args

import numpy as np
import torch

from recbole_conf.calibration import samples
from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.calibration import Calibration, Calibrators, Case
from recbole_conf.calibration.hit_calibrator import NetworkCalibrator
from recbole_conf.calibration.methods import OURS, Calibrator, methods_by_name, new_calibrator
from recbole_conf.calibration.popular import fit_popular, popular_sample
from recbole_conf.calibration.promises import PromiseLists
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.calibration.rating_predictor import RatingPredictor
from recbole_conf.calibration.samples import Reranker, Sample
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns, concatenate, rows_where

if TYPE_CHECKING:
    from recbole_conf.task.folds import Fold

FEWEST_TO_SPARE = 400  # users, and hits
_MOST_SAMPLED: dict[Case, int] = {"usual": 3000, "short": 1500}  # users
_ROWS_A_HIT, _ROWS_OF_WINDOWS = 6, (8000, 50_000)  # that are fitted to, where several windows give more


class CaseSample(TypedDict, total=False):
    """What one case of users gave in one fold, as plain values and arrays."""

    n_hits: int
    of_lists: Sample
    of_ratings: Columns
    of_spare_users: Columns


class FoldSample(TypedDict, total=False):
    known: CaseSample
    usual: CaseSample
    short: CaseSample
    mid_visit: CaseSample
    popular: Columns


@dataclass(frozen=True)
class Learning:
    """How one run samples its folds, and learns from the samples.

    Attributes:
        leaves_spare_users: Whether there are enough users and hits to keep some users from the calibrators.
        shortest_usual: The fewest events of a usual history.
    """

    settings: Settings
    leaves_spare_users: bool
    shortest_usual: int = 1

    @classmethod
    def of(cls, folds: Sequence[Fold], usual_in: Fold | None = None) -> Learning:
        """`folds` are the first that are learned from. Histories are measured if `usual_in` says which are usual."""
        fewest = min(len(folds[-1].asked_users), sum(len(fold.relevant) for fold in folds))
        shortest = usual_in.shortest_usual_history() if usual_in else 1
        return cls(folds[-1].task.settings, fewest >= FEWEST_TO_SPARE, shortest)

    @property
    def methods(self) -> Sequence[str]:
        return self.settings.evaluation.calibration

    def sample_known(self, scorer: CalibratedScorer, fold: Fold) -> FoldSample:
        found = self._sample(scorer, fold) | self.spare_lists(scorer, fold)
        found["n_hits"] = len(fold.relevant)
        return {"known": found}

    def sample_histories(self, scorer: CalibratedScorer | None, fold: Fold, is_folded_in: bool) -> FoldSample:
        """Of users who are treated as new: with their whole history, with a short one, and with none.

        Args:
            scorer: None for a model that cannot score a history.
            is_folded_in: Whether a history is scored otherwise than a known user.
        """
        if not self.methods or not len(fold.relevant):
            return {}
        found: FoldSample = {"popular": popular_sample(fold)}
        if scorer and is_folded_in:
            found["usual"] = self._sample(scorer, _sampled_as("usual", fold))
            if self.leaves_spare_users:
                found["usual"] |= self.spare_lists(scorer, fold)
        if scorer and self.shortest_usual > 1:
            found["short"] = self._sample(scorer, _sampled_as("short", fold.cut_short(self.shortest_usual)))
        return found

    def sample_mid_visits(self, scorer: CalibratedScorer, fold: Fold) -> FoldSample:
        if not self.methods or not len(fold.asked_users):
            return {}
        of_everyone = replace(self, leaves_spare_users=False)  # no promise is made for a history
        return {"mid_visit": of_everyone._sample(replace(scorer, task=fold.task, ratings=None), fold)}

    def spare_lists(self, scorer: CalibratedScorer, fold: Fold) -> CaseSample:
        if not (fold.keeps_lists and self.methods and len(fold.spare_users)):
            return {}
        depth = samples.kept_depth(self.settings.evaluation.topk)
        return {"of_spare_users": scorer.scorer.reranker.spare_sample(scorer, fold, depth)}

    def reranked(self, sample: FoldSample, reranker: Reranker, cases: Sequence[Case]) -> FoldSample:
        """Those cases, as they would be had the reranker been fitted by then. `of_lists` is left with `hits` alone."""
        found, depth = sample.copy(), samples.kept_depth(self.settings.evaluation.topk)
        for case in get_args(Case):
            if (part := found.pop(case, None)) is None or case not in cases:  # type: ignore[misc]
                continue
            found[case] = part = part.copy()  # type: ignore[literal-required]
            if part.get("of_lists"):
                part["of_lists"] = {"hits": reranker.hits_in(part["of_lists"])}
            if "of_spare_users" in part:
                part["of_spare_users"] = reranker.lists_in(part["of_spare_users"], depth)
        return found

    def calibrators(
        self, parts: Sequence[CaseSample], ratings: RatingPredictor | None, only_main: bool
    ) -> Calibrators:
        """Here and below, the samples are `reranked`."""
        if not self.methods:
            return Calibrators()
        of_ratings = fit_to_ratings([part["of_ratings"] for part in parts], ratings) if ratings else None
        hits = [part["of_lists"]["hits"] for part in parts if part["of_lists"]]
        n_hits = sum(part["n_hits"] for part in parts)
        return Calibrators(fit_to_hits(hits, n_hits, self.methods, only_main) if hits else {}, of_ratings)

    def for_serving(
        self, calibration: Calibration, folds: Sequence[FoldSample], ratings: RatingPredictor | None
    ) -> Calibration:
        """With the cases of users who are given by a history, and with the lists on which a promise is tested."""
        for case in get_args(Case):
            parts = [fold[case] for fold in folds if case in fold]  # type: ignore[literal-required]
            if parts and case not in calibration.cases:
                calibration = calibration.with_case(case, self.calibrators(parts, ratings, only_main=True))
            spare = [one["of_spare_users"] for one in parts if "of_spare_users" in one]
            if self.leaves_spare_users and spare and (main := calibration[case].of_lists.get("main")):
                calibration = calibration.with_kept_lists(
                    case, [self._promise_lists(one, main) for one in spare]
                )
        of_popular = fit_popular([fold["popular"] for fold in folds if "popular" in fold])
        return replace(calibration, shortest_usual=self.shortest_usual, of_popular=of_popular)

    def _promise_lists(self, lists: Columns, calibrator: Calibrator) -> PromiseLists:
        """The spare users' lists, with the confidences that the calibrator gives."""
        topk = self.settings.evaluation.topk
        users, rows = np.unique(lists["user"], return_inverse=True)
        places, shape = (rows, lists["rank"] - 1), (max(len(users), 1), samples.kept_depth(topk))
        confidence = np.full(shape, -1, np.float32)
        is_hit, items = np.zeros(shape, bool), np.zeros(shape, np.int32)
        confidence[places], is_hit[places], items[places] = (
            calibrator.predict(lists),
            lists["hit"],
            lists["item"],
        )
        return PromiseLists.plain(confidence, is_hit, items, samples.promise_depth(topk))

    def list_calibrators(
        self, scorer: CalibratedScorer, fold: Fold, only_main: bool = False
    ) -> dict[str, Calibrator]:
        """For the scorer as it is, whose reranker learns no more."""
        sample = samples.hit_sample(scorer, fold, fold.user_sample(self.leaves_spare_users))
        return fit_to_hits([sample], len(fold.relevant), self.methods, only_main)

    def _sample(self, scorer: CalibratedScorer, fold: Fold) -> CaseSample:
        chosen, reranker = fold.user_sample(self.leaves_spare_users), scorer.scorer.reranker
        found: CaseSample = {
            "n_hits": int(fold.relevant.counts[chosen.users].sum()),
            "of_lists": reranker.sample(scorer, fold, chosen) if self.methods or reranker.learns else {},
        }
        if self.methods and scorer.ratings:
            found["of_ratings"] = samples.rating_sample(scorer.ratings, fold)
        return found


def _sampled_as(case: Case, fold: Fold) -> Fold:
    return replace(fold, most_sampled=_MOST_SAMPLED[case])


def fit_to_hits(
    hit_samples: Sequence[Columns], n_hits: int, methods: Sequence[str] = OURS, only_main: bool = False
) -> dict[str, Calibrator]:
    """`n_hits` is the number of relevant outcomes in the folds that the samples come from."""
    sample = concatenate(hit_samples)
    rows = int(np.clip(_ROWS_A_HIT * sample["hit"].sum(), *_ROWS_OF_WINDOWS))
    if len(hit_samples) > 1 and len(sample["hit"]) > rows:
        sample = _most_telling(sample, rows)
    return {
        name: _fitted(new_calibrator(method, n_hits), sample)
        for name, method in methods_by_name(methods).items()
        if name == "main" or not only_main
    }


def _fitted(calibrator: Calibrator, sample: Columns) -> Calibrator:
    return calibrator.fit(features_in(sample), sample["hit"], sample["weight"])


def features_in(sample: Columns) -> Columns:
    return {name: values for name, values in sample.items() if name not in samples.LABELS}


def _most_telling(sample: Columns, rows: int) -> Columns:
    """About that many rows are kept, by how much they surprise a rough first fit, and weighted to stand for the others.

    That is local case-control sampling (Fithian and Hastie 2014). Most rows are misses that were sure to miss.
    """

    def thinned(importance: np.ndarray, count: int) -> Columns:
        chance = importance / importance.sum()
        for _ in range(3):  # as some chances reach 1
            chance = np.minimum(chance * count / chance.sum(), 1)
        return rows_where(sample | {"weight": sample["weight"] / chance}, sample["draw"] < chance)

    weights, hits = sample["weight"], sample["hit"]
    rate = (weights @ hits + 1) / (weights.sum() + 2)
    rough = _fitted(NetworkCalibrator(0), thinned(weights * np.abs(hits - rate), rows // 5))
    return thinned(weights * (np.abs(hits - rough.predict(sample)) + rate / 4), rows)


def fit_to_ratings(rating_samples: Sequence[Columns], predictor: RatingPredictor) -> RatingCalibrator | None:
    sample = concatenate(rating_samples)
    if not len(sample["rating"]):
        return None
    raw = samples.distribution_in(sample, predictor.features.scale)
    return RatingCalibrator.fit(raw, sample["features"], torch.from_numpy(sample["rating"]), predictor.level)


def calibrate_ratings(predictor: RatingPredictor, fold: Fold) -> RatingPredictor:
    return replace(predictor, calibrator=fit_to_ratings([samples.rating_sample(predictor, fold)], predictor))
