"""Fitting a recommender's calibrators on a fold."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from recbole_conf.calibration.hit_calibrators import CALIBRATORS
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.evaluation.rating_metrics import as_pairs
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.rating_predictor import RatingPredictor
from recbole_conf.splitting.folds import Fold

_MOST_USERS = 12_000
_FEWEST_TO_SPARE, _SPARE_SHARE, _MOST_SPARE = 400, 0.3, 10_000


def spare_users(fold: Fold) -> np.ndarray:
    """The users whom the calibrators do not see, so that a promised precision can be tested on them."""
    users = np.flatnonzero(fold.outcomes.pairs.counts)
    count = min(int(len(users) * _SPARE_SHARE), _MOST_SPARE) if len(fold.users) >= _FEWEST_TO_SPARE else 0
    return np.sort(np.random.default_rng([fold.seed[0], 4]).permutation(users)[:count])


def calibrate_lists(
    recommender: CalibratedRecommender, fold: Fold, names: Iterable[str] = CALIBRATORS
) -> CalibratedRecommender:
    """The recommender with the named calibrators, all fitted on one sample."""
    generator = np.random.default_rng([fold.seed[0], 2])
    users = np.sort(generator.permutation(np.setdiff1d(fold.users, spare_users(fold)))[:_MOST_USERS])
    sample = concatenate(
        [_sample(recommender, fold, users[block], generator) for block in recommender.blocks(len(users))]
    )
    hits, weights = sample.pop("hit"), sample.pop("weight")
    calibrators = {name: CALIBRATORS[name]().fit(sample, hits, weights) for name in names}
    return replace(recommender, calibrators=calibrators, least_history=int(sample["log_activity"].all()))


def calibrate_ratings(predictor: RatingPredictor, fold: Fold) -> RatingPredictor:
    if not len(rated := fold.outcomes.rated):
        return predictor
    pairs = as_pairs(fold.history, rated)
    raw, ratings = predictor.distribution(*pairs), torch.from_numpy(np.asarray(rated.ratings, float))
    calibrator = RatingCalibrator.fit(raw, predictor.features.of(raw, *pairs), ratings, predictor.level)
    return replace(predictor, calibrator=calibrator)


def _sample(
    recommender: CalibratedRecommender, fold: Fold, users: np.ndarray, generator: np.random.Generator
) -> Columns:
    """The relevant items of these users, and one other item from each band of ranks.

    Bands are one rank wide at the top and widen with depth. A hit weighs 1 / its band's width, so the
    hit rate at every depth stays true while the top of the list, which users see, has the most say.
    """
    assessment = recommender.assess(fold.history.queries(users))
    scores = assessment.hit_features.open_scores.cpu().numpy()
    order, n_items = np.argsort(scores)[:, ::-1], scores.shape[1]
    edges = [0]
    while edges[-1] < n_items:
        edges.append(min(edges[-1] + max(1, edges[-1] // 6), n_items))
    widths = np.diff(edges)

    places = edges[:-1] + generator.integers(widths, size=(len(users), len(widths)))
    rows = np.repeat(np.arange(len(users)), len(widths))
    items = np.take_along_axis(order, places, axis=1).ravel()
    # An outcome below the threshold is left out, as the test hides it too.
    miss = np.isfinite(scores[rows, items]) & ~fold.outcomes.pairs.contains(users[rows], items)

    is_hit = np.zeros(scores.shape, bool)
    is_hit[fold.relevant.places(users)] = True
    hit_rows, hit_places = np.nonzero(np.take_along_axis(is_hit, order, axis=1))

    # Deep pairs say little each, so only some are kept, with a weight to match.
    depth = np.r_[places.ravel()[miss], hit_places]
    chance = np.clip(30 / (depth + 1), 0.2, 1)
    rows, items = np.r_[rows[miss], hit_rows], np.r_[items[miss], order[hit_rows, hit_places]]
    weights = np.r_[np.ones(miss.sum()), 1 / np.repeat(widths, widths)[hit_places]] / chance
    kept = np.flatnonzero(generator.random(len(rows)) < chance)
    by_row = kept[np.argsort(rows[kept], kind="stable")]
    rows, items = rows[by_row], items[by_row]
    labels = {"hit": by_row >= miss.sum(), "weight": weights[by_row]}
    return assessment.features(rows, items, scores[rows, items]) | labels
