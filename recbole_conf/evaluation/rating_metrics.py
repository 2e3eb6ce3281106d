"""From a rating model's estimates to their metrics."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import torch

from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries
from recbole_conf.evaluation.own_metrics import own_metrics
from recbole_conf.metrics import keys
from recbole_conf.recommender.rating_predictor import RatingEstimates
from recbole_conf.settings.sections import Settings

if TYPE_CHECKING:
    from recbole.evaluator.collector import DataStruct


def as_pairs(history: Events, events: Events) -> tuple[Queries, np.ndarray, np.ndarray]:
    """The queries, rows and items that ask about each of `events`."""
    return history.queries(np.arange(history.shape[0])), events.users, events.items


def rating_metrics(
    estimates: RatingEstimates, ratings: np.ndarray, delta: float, names: Collection[str], settings: Settings
) -> dict[str, float]:
    """Those of the named metrics that these estimates define."""
    error = np.abs(ratings - estimates.raw.mean)
    truth, stages = (
        {"rating": ratings, "error": error, "hit": error <= delta},
        {"raw_": estimates.raw, "": estimates.calibrated},
    )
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
