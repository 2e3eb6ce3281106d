"""Holding a recommender against a fold."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recbole_conf.core.arrays import Columns
from recbole_conf.evaluation.calibrate import calibrate_lists, calibrate_ratings
from recbole_conf.evaluation.curves import curves
from recbole_conf.evaluation.label_metrics import label_metrics
from recbole_conf.evaluation.list_metrics import list_metrics
from recbole_conf.evaluation.ranking import rank
from recbole_conf.evaluation.rating_metrics import as_pairs, rating_metrics
from recbole_conf.evaluation.thresholds import threshold_rows
from recbole_conf.evaluation.verdict import verdict_on
from recbole_conf.metrics import keys
from recbole_conf.metrics.catalogue import METRICS, Subject
from recbole_conf.metrics.formulas import equal_width_bins
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.rating_predictor import RatingPredictor
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Fold

_RELIABILITY = {
    "raw": "raw_confidence",
    "calibrated": "confidence",
    "uncompressed": "uncompressed_confidence",
}


@dataclass
class Outcome:
    """One fold's metrics, and the rows from which they follow, by internal id.

    Attributes:
        lists: One entry for each filled place of a list; empty if no user had anything to find.
        ratings: For a rating model, one entry for each rated outcome.
        reliability: The data of Yan et al.'s diagram, for each stage of the lists' confidence.
        verdict: Whether the calibrated confidence held, for the `lists` and for the `ratings` that have one.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    lists: Columns = field(default_factory=dict)
    ratings: Columns = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)
    reliability: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    verdict: dict[str, dict[str, object]] = field(default_factory=dict)


def measured_names(settings: Settings, predicts_ratings: bool) -> list[str]:
    """The metrics that were asked for, and those that a run always gets."""
    evaluation = settings.evaluation
    asked = [keys.name_of(key) for key in (*evaluation.metrics, evaluation.valid_metric)]
    asked += ["auc", "logloss"] if evaluation.eval_args.mode.is_labeled else []
    always = [
        name
        for metric in METRICS.values()
        if metric.function and Subject.LABELS not in metric.subjects
        if predicts_ratings or (metric.is_about_confidence and not metric.needs_ratings)
        for name in keys.staged_names(metric, evaluation.calibration)
    ]
    return list(dict.fromkeys([*asked, *always]))


def evaluate(recommender: CalibratedRecommender, fold: Fold, settings: Settings) -> Outcome:
    recommender, outcome = replace(recommender, event=fold.event), Outcome()
    names = measured_names(settings, recommender.ratings is not None)
    if settings.evaluation.measured_users and not fold.asks_everyone:
        fold = replace(fold, most_users=settings.evaluation.measured_users)
    if recommender.ratings:
        outcome = _evaluate_ratings(
            recommender.ratings, fold, list(filter(keys.is_of_ratings, names)), settings
        )
    outcome.metrics |= label_metrics(recommender, fold, list(filter(keys.is_of_labels, names)))
    if len(fold.asked_users):
        names = [
            name for name in names if not (keys.metric_of(name).needs_ratings or keys.is_of_labels(name))
        ]
        ranking = rank(recommender, fold, max(settings.evaluation.topk), _subjects(recommender, names))
        outcome.metrics |= list_metrics(ranking, fold, names, settings)
        outcome.lists = lists = ranking.lists
        outcome.reliability = {
            stage: equal_width_bins(lists[column], lists["hit"])
            for stage, column in _RELIABILITY.items()
            if column in lists
        }
        if not recommender.ratings:
            outcome.curves = curves(
                "list", lists | {"loss": 1.0 - lists["hit"]}, ranking.rivals, fold.history.pairs
            )
        outcome.curves["thresholds"] = threshold_rows(lists)
        outcome.verdict = verdict_on("lists", lists) | outcome.verdict
    return outcome


def valid_score(recommender: CalibratedRecommender, fold: Fold, settings: Settings) -> float | None:
    """`valid_metric` alone, for a recommender that is not yet calibrated; None where it is undefined."""
    key = settings.evaluation.valid_metric.lower()
    if keys.is_of_labels(key):
        return label_metrics(recommender, fold, [key]).get(key)
    if recommender.ratings and keys.is_of_ratings(key):
        if not len(rated := fold.outcomes.rated):
            return None
        predictor = (
            calibrate_ratings(recommender.ratings, fold)
            if keys.needs_calibrator(key)
            else recommender.ratings
        )
        estimates = predictor.predict(*as_pairs(fold.history, rated))
        return rating_metrics(
            estimates, np.asarray(rated.ratings, float), predictor.delta, [key], settings
        ).get(key)
    if not len(fold.users):
        return None
    if keys.needs_calibrator(key):
        recommender = calibrate_lists(recommender, fold, settings.evaluation.calibration, only_main=True)
    names = [keys.name_of(key)]
    ranking = rank(recommender, fold, max(settings.evaluation.topk), _subjects(recommender, names))
    return list_metrics(ranking, fold, names, settings).get(key)


def exported_scores(recommender: CalibratedRecommender, fold: Fold, settings: Settings) -> Columns:
    """The fold's lists, as long as `export_scores` asks."""
    if not (depth := settings.evaluation.export_scores) or not len(fold.asked_users):
        return {}
    return rank(replace(recommender, event=fold.event), fold, depth, Subject.PLACES).lists


def _subjects(recommender: CalibratedRecommender, names: Collection[str]) -> Subject:
    subjects = Subject.LISTS
    for name in names:
        subjects |= keys.metric_of(name).subjects
    # A rating model's confidence is compared with its rating error instead.
    return subjects & ~Subject.RIVALS if recommender.ratings else subjects


def _evaluate_ratings(
    predictor: RatingPredictor, fold: Fold, names: Collection[str], settings: Settings
) -> Outcome:
    rated = fold.outcomes.rated
    ratings, estimates = np.asarray(rated.ratings, float), predictor.predict(*as_pairs(fold.history, rated))
    rows = {
        "user": rated.users,
        "item": rated.items,
        "rating": np.asarray(rated.ratings),
    } | estimates.columns()
    error = np.abs(ratings - rows["mean"])
    judged = rows | {"hit": error <= predictor.delta, "loss": error, "error": error}
    return Outcome(
        metrics=rating_metrics(estimates, ratings, predictor.delta, names, settings) if len(rated) else {},
        ratings=rows,
        curves=curves("rating", judged, judged, fold.history.pairs),
        verdict=verdict_on("ratings", judged),
    )
