"""From what a model said in some folds to its calibration. A fold's model may be gone by the time of learning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypedDict, get_args

import numpy as np
import torch

from recbole_conf.calibration import samples
from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.calibration import Calibration, Calibrators, Case
from recbole_conf.calibration.methods import OURS, Calibrator, methods_by_name, new_calibrator
from recbole_conf.calibration.popular import fit_popular, popular_sample
from recbole_conf.calibration.promises import PromiseLists
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.calibration.rating_predictor import RatingPredictor
from recbole_conf.calibration.samples import Reranker, Sample
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns, concatenate

if TYPE_CHECKING:
    from recbole_conf.task.folds import Fold

FEWEST_TO_SPARE = 400  # users, and hits
_MOST_SAMPLED: dict[Case, int] = {"usual": 3000, "short": 1500}  # users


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
            found["usual"] = self._sample(scorer, replace(fold, most_sampled=_MOST_SAMPLED["usual"]))
            if self.leaves_spare_users:
                found["usual"] |= self.spare_lists(scorer, fold)
        if scorer and self.shortest_usual > 1:
            short = replace(fold.cut_short(self.shortest_usual), most_sampled=_MOST_SAMPLED["short"])
            found["short"] = self._sample(scorer, short)
        return found

    def spare_lists(self, scorer: CalibratedScorer, fold: Fold) -> CaseSample:
        if not (fold.keeps_lists and self.methods and len(fold.spare_users)):
            return {}
        depth = samples.kept_depth(self.settings.evaluation.topk)
        return {"of_spare_users": scorer.scorer.reranker.spare_sample(scorer, fold, depth)}

    def learn(self, folds: Sequence[FoldSample], bare: CalibratedScorer) -> Calibration:
        """For known users. The reranker comes first, and calibrators learn what it says of users it did not see."""
        known = [fold["known"] for fold in folds]
        reranker = bare.scorer.reranker.fitted([one["of_lists"] for one in known], self.settings.run.seed)
        return Calibration({"known": self._calibrators(known, reranker, bare.ratings)}, reranker)

    def for_serving(
        self, calibration: Calibration, folds: Sequence[FoldSample], bare: CalibratedScorer
    ) -> Calibration:
        """With the cases of users who are given by a history, and with the lists on which a promise is tested."""
        reranker = calibration.reranker or bare.scorer.reranker
        for case in get_args(Case):
            parts = [fold[case] for fold in folds if case in fold]  # type: ignore[literal-required]
            if parts and case not in calibration.cases:
                calibration = calibration.with_case(
                    case, self._calibrators(parts, reranker, bare.ratings, only_main=True)
                )
            if self.leaves_spare_users and (
                spare := [one["of_spare_users"] for one in parts if "of_spare_users" in one]
            ):
                main = calibration[case].of_lists["main"]
                calibration = calibration.with_kept_lists(
                    case, [self.promise_lists(one, reranker, main) for one in spare]
                )
        of_popular = fit_popular([fold["popular"] for fold in folds if "popular" in fold])
        return replace(calibration, shortest_usual=self.shortest_usual, of_popular=of_popular)

    def promise_lists(
        self, spare_sample: Columns, reranker: Reranker, calibrator: Calibrator
    ) -> PromiseLists:
        """The spare users' lists, with the confidences that these two give."""
        topk = self.settings.evaluation.topk
        sample = reranker.lists_in(spare_sample, depth := samples.kept_depth(topk))
        places, shape = (sample["row"], sample["rank"] - 1), (sample["row"].max(initial=0) + 1, depth)
        confidence = np.full(shape, -1, np.float32)
        is_hit = np.zeros(shape, bool)
        items = np.zeros(shape, np.int32)
        confidence[places], is_hit[places], items[places] = (
            calibrator.predict(sample),
            sample["hit"],
            sample["item"],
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

    def _calibrators(
        self,
        parts: Sequence[CaseSample],
        reranker: Reranker,
        ratings: RatingPredictor | None,
        only_main: bool = False,
    ) -> Calibrators:
        if not self.methods:
            return Calibrators()
        of_ratings = fit_to_ratings([part["of_ratings"] for part in parts], ratings) if ratings else None
        hits = [reranker.hits_in(part["of_lists"]) for part in parts if part["of_lists"]]
        n_hits = sum(part["n_hits"] for part in parts)
        return Calibrators(fit_to_hits(hits, n_hits, self.methods, only_main) if hits else {}, of_ratings)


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


def calibrate_ratings(predictor: RatingPredictor, fold: Fold) -> RatingPredictor:
    return replace(predictor, calibrator=fit_to_ratings([samples.rating_sample(predictor, fold)], predictor))
