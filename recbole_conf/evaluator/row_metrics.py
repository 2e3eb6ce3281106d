"""The metrics of single held-out rows: of their predicted ratings, and of their labels."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.rating_predictor import RatingEstimates
from recbole_conf.config.sections import Settings
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.own_metrics import own_metrics
from recbole_conf.task.folds import Fold

if TYPE_CHECKING:
    from recbole.evaluator.collector import DataStruct


def rating_metrics(
    estimates: RatingEstimates, ratings: np.ndarray, delta: float, names: Collection[str], settings: Settings
) -> dict[str, float]:
    """Those of the named metrics that these estimates define."""
    error = np.abs(ratings - estimates.raw.mean)
    truth = {"rating": ratings, "error": error, "hit": error <= delta}
    stages = {"raw_": estimates.raw, "": estimates.calibrated}
    values = {}
    for name in names:
        metric, stage = keys.metric_of(name), stages.get(keys.prefix_in(name))
        arrays = truth | (vars(stage) if stage else {})
        if metric.function and all(need in arrays for need in metric.needs):
            values[name] = metric.function(*(arrays[need] for need in metric.needs))
    values |= own_metrics(names, _collected(truth | vars(estimates.calibrated or estimates.raw)), settings)
    return {name: float(value) for name, value in values.items() if value is not None and not np.isnan(value)}


def _collected(arrays: dict[str, object]) -> "DataStruct":
    from recbole.evaluator.collector import DataStruct  # slow to import, and serving needs none

    data = DataStruct()
    for name, values in arrays.items():
        data.set(f"row.{name}", values)
    for name, ours in (("rec.score", "mean"), ("data.label", "rating")):  # as RecBole's metrics of values ask
        data.set(name, torch.tensor(arrays[ours]))
    return data


def label_metrics(scorer: CalibratedScorer, fold: Fold, names: Collection[str]) -> dict[str, float]:
    """A row is liked if its rating reaches the fold's threshold."""
    if not names or not len(rows := fold.outcomes.rated):
        return {}
    users, places = np.unique(rows.users, return_inverse=True)
    found = replace(scorer, calibrators={}).predict(fold.history.queries(users), places, rows.items)
    is_scored = ~np.isnan(found["score"])
    scores = found["score"][is_scored].astype(float)
    arrays = {"label": rows.is_hit(fold.threshold)[is_scored], "score": scores}
    if not scorer.ratings:  # whose raw confidence is of another event
        are_chances = ((scores >= 0) & (scores <= 1)).all()
        arrays["chance"] = scores if are_chances else found["raw_confidence"][is_scored]
    values = {
        metric.name: metric.function(*(arrays[need] for need in metric.needs))
        for metric in map(keys.metric_of, names)
        if metric.function and arrays.keys() >= set(metric.needs)
    }
    return {name: value for name, value in values.items() if value is not None}
