"""Holding a calibrated scorer against a fold."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.learning import Learning, calibrate_ratings
from recbole_conf.calibration.rating_predictor import RatingPredictor, as_pairs
from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.agreement import Verdict, verdict_on
from recbole_conf.evaluator.catalogue import METRICS, Subject
from recbole_conf.evaluator.curves import Curves, curves, threshold_rows
from recbole_conf.evaluator.formulas import equal_width_bins
from recbole_conf.evaluator.list_metrics import list_metrics, needs_gains, rank
from recbole_conf.evaluator.row_metrics import label_metrics, rating_metrics
from recbole_conf.model.rating.base import TrainingRatings
from recbole_conf.model.setup import Setup
from recbole_conf.task.folds import Fold
from recbole_conf.trainer.models import EarlyStopping, Model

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
    curves: Curves = field(default_factory=Curves)
    reliability: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    verdict: dict[str, Verdict] = field(default_factory=dict)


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


def evaluate(scorer: CalibratedScorer, fold: Fold, settings: Settings) -> Outcome:
    scorer, fold, outcome = replace(scorer, task=fold.task), fold.measured(), Outcome()
    names = measured_names(settings, scorer.ratings is not None)
    if scorer.ratings:
        outcome = _evaluate_ratings(scorer.ratings, fold, list(filter(keys.is_of_ratings, names)), settings)
    outcome.metrics |= label_metrics(scorer, fold, list(filter(keys.is_of_labels, names)))
    if len(fold.asked_users):
        names = [
            name for name in names if not (keys.metric_of(name).needs_ratings or keys.is_of_labels(name))
        ]
        ranking = rank(scorer, fold, max(settings.evaluation.topk), _subjects(scorer, names))
        outcome.metrics |= list_metrics(ranking, fold, names, settings)
        outcome.lists = lists = ranking.lists
        outcome.reliability = {
            stage: equal_width_bins(lists[column], lists["hit"])
            for stage, column in _RELIABILITY.items()
            if column in lists
        }
        if not scorer.ratings:
            outcome.curves = curves(
                "list", lists | {"loss": 1.0 - lists["hit"]}, ranking.rivals, fold.history.pairs
            )
        outcome.curves["thresholds"] = threshold_rows(lists)
        outcome.verdict = verdict_on("lists", lists) | outcome.verdict
    return outcome


def visit_metrics(scorer: CalibratedScorer, visits: Fold, settings: Settings) -> dict[str, float]:
    """The lists' accuracy and calibrated confidence, for the users who came."""
    if not len(visits.asked_users):
        return {}
    names = [
        name
        for name in measured_names(settings, predicts_ratings=False)
        if keys.metric_of(name).has_length and not keys.prefix_in(name)
    ]
    ranking = rank(scorer, visits, max(settings.evaluation.topk), _subjects(scorer, names) & ~Subject.RIVALS)
    found = list_metrics(ranking, visits, names, settings)
    return {keys.VISIT + key: value for key, value in found.items() if "@" in key}


def valid_score(scorer: CalibratedScorer, fold: Fold, settings: Settings) -> float | None:
    """`valid_metric` alone, for a scorer that is not yet calibrated; None where it is undefined."""
    key = settings.evaluation.valid_metric.lower()
    if keys.is_of_labels(key):
        return label_metrics(scorer, fold, [key]).get(key)
    if scorer.ratings and keys.is_of_ratings(key):
        if not len(rated := fold.outcomes.rated):
            return None
        predictor = calibrate_ratings(scorer.ratings, fold) if keys.needs_calibrator(key) else scorer.ratings
        estimates = predictor.predict(*as_pairs(fold.history, rated))
        return rating_metrics(
            estimates, np.asarray(rated.ratings, float), predictor.delta, [key], settings
        ).get(key)
    if not len(fold.users):
        return None
    if keys.needs_calibrator(key):
        learning = replace(Learning.of([fold]), settings=settings)
        scorer = replace(scorer, calibrators=learning.list_calibrators(scorer, fold, only_main=True))
    names = [keys.name_of(key)]
    ranking = rank(scorer, fold, max(settings.evaluation.topk), _subjects(scorer, names))
    return list_metrics(ranking, fold, names, settings).get(key)


def exported_scores(scorer: CalibratedScorer, fold: Fold, settings: Settings) -> Columns:
    """The fold's lists, as long as `export_scores` asks."""
    if not (depth := settings.evaluation.export_scores) or not len(fold.asked_users):
        return {}
    return rank(replace(scorer, task=fold.task), fold, depth, Subject.PLACES).lists


def _subjects(scorer: CalibratedScorer, names: Collection[str]) -> Subject:
    subjects = Subject.LISTS
    for name in names:
        subjects |= keys.metric_of(name).subjects
    # A rating model's confidence is compared with its rating error instead.
    return subjects & ~Subject.RIVALS if scorer.ratings else subjects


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


def early_stopping(
    fold: Fold, data: Data, settings: Settings, only_finds_epochs: bool = False
) -> EarlyStopping:
    """By each model's own `valid_metric`, on the users of the fold whom the settings ask for."""
    fold = replace(fold, most_users=settings.evaluation.valid_users or fold.most_measured)
    return EarlyStopping(fold, partial(_valid_score_of, data.events), _greater_is_better, only_finds_epochs)


def _valid_score_of(history: Events, model: Model, fold: Fold) -> float | None:
    return valid_score(model.uncalibrated(history, fold.task), fold, model.setup.settings)


def _greater_is_better(settings: Settings) -> bool:
    return bool(keys.metric_of(settings.evaluation.valid_metric).greater_is_better)


def require_ratings(setup: Setup, dataset: Dataset) -> None:
    """Refuse data that lacks the ratings which the model or a metric needs."""
    for member in setup.members:
        require_ratings(member, dataset)
    names = measured_names(setup.settings, setup.spec.abilities.predicts_ratings)
    if needs_gains(names):
        TrainingRatings(setup.config(), dataset)
    if any(map(keys.is_of_labels, names)) and setup.settings.evaluation.lowest_hit is None:
        raise UserError(
            "AUC, LogLoss and mode labeled need to know which rows are liked: load a column of 0 and 1, "
            "or set a threshold such as {rating: 4}."
        )
