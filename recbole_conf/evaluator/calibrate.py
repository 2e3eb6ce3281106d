"""Fitting the hit calibrators on a model's validation scores."""

import numpy as np

from recbole_conf.calibration.hit import BASELINE, HitCalibrator
from recbole_conf.data.candidates import Task
from recbole_conf.evaluator.features import Profile, concatenate
from recbole_conf.model.scorer import Scorer

_MOST_USERS = 12_000
_FEWEST_TO_SPARE, _SPARE_SHARE, _MOST_SPARE = 400, 0.3, 10_000


def spare_users(task: Task) -> np.ndarray:
    """The users whom the calibrators do not see, so that a promised precision can be tested on them."""
    users = np.flatnonzero(task.part.pairs.counts)
    count = min(int(len(users) * _SPARE_SHARE), _MOST_SPARE) if len(task.users) >= _FEWEST_TO_SPARE else 0
    return np.sort(np.random.default_rng([task.seed, 4]).permutation(users)[:count])


def fit_hit_calibrators(scorer: Scorer, task: Task, baseline: bool = True) -> dict[str, HitCalibrator]:
    """The calibrators by metric prefix: the model's, and the one that sees only activity and rank."""
    generator = np.random.default_rng([task.seed, 2])
    users = np.sort(generator.permutation(np.setdiff1d(task.users, spare_users(task)))[:_MOST_USERS])
    sample = concatenate([_sample(scorer, task, block, generator) for block in scorer.blocks(users)])
    hits, weights = sample.pop("hit"), sample.pop("weight")
    calibrators = {"": HitCalibrator.fit(sample, hits, weights)}
    if baseline:
        calibrators["baseline_"] = HitCalibrator.fit(sample, hits, weights, BASELINE)
    return calibrators


def _sample(
    scorer: Scorer, task: Task, users: np.ndarray, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    """The validation items of these users, and one other item from each band of ranks.

    Bands are one rank wide at the top and widen with depth. A hit weighs 1 / its band's width, so the
    hit rate at every depth stays true while the top of the list, which users see, has the most say.
    """
    profile = Profile(scorer, users, scorer.rows(users))
    scores = profile.scores.cpu().numpy()
    order = np.argsort(scores)[:, ::-1]
    edges = [0]
    while edges[-1] < scorer.n_items:
        edges.append(min(edges[-1] + max(1, edges[-1] // 6), scorer.n_items))
    widths = np.diff(edges)

    places = edges[:-1] + generator.integers(widths, size=(len(users), len(widths)))
    rows = np.repeat(np.arange(len(users)), len(widths))
    items = np.take_along_axis(order, places, axis=1).ravel()
    # A validation item below the threshold is left out, as the test hides it too.
    miss = np.isfinite(scores[rows, items]) & ~task.part.pairs.contains(users[rows], items)

    hit_rows, positions = task.relevant.of(users)
    is_hit = np.zeros(scores.shape, bool)
    is_hit[hit_rows, task.relevant.items[positions]] = True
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
    return profile.features(rows, items, scores[rows, items]) | labels
