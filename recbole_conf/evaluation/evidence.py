"""From what a recommender said in some folds to its calibration. A fold's model may be gone by the time of fitting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recbole_conf.calibration.combiner import Combiner
from recbole_conf.calibration.risk import Lists
from recbole_conf.core.arrays import Columns
from recbole_conf.evaluation import samples, stack_samples
from recbole_conf.evaluation.calibrate import Calibration, fit_to_hits, fit_to_ratings
from recbole_conf.model.stack.stack_scorer import StackScorer
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Fold

Evidence = dict[str, Any]  # of one fold, as plain values and arrays


def gather(recommender: CalibratedRecommender, fold: Fold, spares: bool, settings: Settings) -> Evidence:
    """The samples for the calibrators that the settings ask for, and for a stack's networks."""
    evidence: Evidence = {"n_hits": len(fold.relevant)}
    if isinstance(recommender.scorer, StackScorer):
        evidence["candidates"] = stack_samples.stack_sample(recommender, fold, spares)
    elif settings.evaluation.calibration and len(fold.asked_users):
        evidence["hits"] = samples.hit_sample(recommender, fold, spares)
    if settings.evaluation.calibration and recommender.ratings:
        evidence["ratings"] = samples.rating_sample(recommender.ratings, fold)
    return evidence


def learn(
    folds: Sequence[Evidence],
    recommender: CalibratedRecommender,
    settings: Settings,
    combiner: Combiner | None = None,
    only_main: bool = False,
) -> Calibration:
    """A stack's networks are fitted first, unless given. Calibrators learn what each says of users it did not see."""
    methods, n_hits = settings.evaluation.calibration, sum(fold["n_hits"] for fold in folds)
    hit_samples = [fold["hits"] for fold in folds if "hits" in fold]
    if of_stack := [fold["candidates"] for fold in folds if "candidates" in fold]:
        combiner = combiner or stack_samples.fit_combiner(of_stack, settings.run.seed)
        hit_samples = [stack_samples.as_hit_sample(sample, combiner) for sample in of_stack if methods]
    of_lists = fit_to_hits(hit_samples, n_hits, methods, only_main) if hit_samples else {}
    of_ratings = None
    if methods and recommender.ratings:
        of_ratings = fit_to_ratings([fold["ratings"] for fold in folds], recommender.ratings)
    return Calibration(of_lists, of_ratings, combiner)


def gather_lists(recommender: CalibratedRecommender, fold: Fold, settings: Settings) -> list[Columns]:
    """The spare users' lists in a window, on which a promise can be tested; none if there are no such users."""
    if not settings.evaluation.calibration or not len(samples.spare_users(fold)):
        return []
    if isinstance(recommender.scorer, StackScorer):
        return [stack_samples.spare_sample(recommender, fold)]
    return [samples.list_sample(recommender, fold, samples.kept_depth(settings.evaluation.topk))]


def with_confidences(sample: Columns, calibration: Calibration, settings: Settings) -> Lists:
    """What `gather_lists` found, with the confidences that this calibration gives."""
    depth = samples.kept_depth(settings.evaluation.topk)
    if calibration.combiner:
        sample = stack_samples.as_list_sample(sample, calibration.combiner, depth)
    places, shape = (sample["row"], sample["rank"] - 1), (sample["row"].max(initial=0) + 1, depth)
    confidence, is_hit, items = (
        np.full(shape, -1, np.float32),
        np.zeros(shape, bool),
        np.zeros(shape, np.int32),
    )
    confidence[places] = calibration.of_lists["main"].predict(sample)
    is_hit[places], items[places] = sample["hit"], sample["item"]
    return Lists.plain(confidence, is_hit, items, samples.promise_depth(settings.evaluation.topk))
