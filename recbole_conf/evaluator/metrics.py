"""From a ranking to its metrics, through RecBole's evaluator."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from recbole.evaluator import Evaluator
from recbole.evaluator.collector import DataStruct

from recbole_conf.data.candidates import Task
from recbole_conf.data.ratings import Ratings
from recbole_conf.distributions import RatingScale
from recbole_conf.evaluator import names
from recbole_conf.evaluator.lists import Ranking
from recbole_conf.evaluator.register import register_metrics


def ranking_metrics(ranking: Ranking, task: Task, config: Any, metrics: Collection[str]) -> dict[str, float]:
    """The named metrics at every k of `topk`, unrounded. Those that are undefined are left out."""
    register_metrics()
    data = _collect(ranking, task, max(config["topk"]))
    if names.GRADED in metrics:
        _collect_gains(data, task, Ratings(config, task.split.dataset).scale)
    evaluator = Evaluator(config.replace(metrics=list(metrics), metric_decimal_place=15))
    with np.errstate(invalid="ignore"):
        return {key: float(value) for key, value in evaluator.evaluate(data).items() if np.isfinite(value)}


def _collect(ranking: Ranking, task: Task, k: int) -> DataStruct:
    lists, train = ranking.lists, task.split.train.pairs
    place = np.searchsorted(task.users, lists["user"]), lists["rank"] - 1

    def matrix(values: np.ndarray, empty: float) -> np.ndarray:
        filled = np.full((len(task.users), k), empty)
        filled[place] = values
        return filled

    data, wanted = DataStruct(), task.relevant.counts[task.users]
    data.set("rec.topk", torch.from_numpy(np.c_[matrix(lists["hit"], 0), wanted]))
    data.set("rec.items", torch.from_numpy(matrix(lists["item"], 0)))
    data.set("data.num_items", train.shape[1])
    seen = np.flatnonzero(train.item_counts)
    data.set("data.count_items", dict(zip(seen.tolist(), train.item_counts[seen].tolist(), strict=True)))
    if users := ranking.users:
        data.set("rec.meanrank", torch.from_numpy(np.c_[users["rank_sum"], users["candidates"], wanted]))
    for column in (f"{prefix}confidence" for prefix in names.PREFIXES):
        if column in lists:
            data.set(f"rec.{column}", matrix(lists[column], np.nan))
    for column, values in ranking.rows.items():
        data.set(f"row.{column}", values)
    return data


def _collect_gains(data: DataStruct, task: Task, scale: RatingScale) -> None:
    """A held-out item's gain is its rating scaled to 0..1; any other item's is 0."""
    part, items = task.part.rated, data.get("rec.items").numpy().astype(np.int64)
    gains = np.zeros(len(part))
    gains[part.pairs.position(part.users, part.items)] = (np.asarray(part.ratings) - scale.low) / scale.span
    gains, found, best = gains.clip(0, 1), np.zeros(items.shape), np.zeros(items.shape)
    users = np.broadcast_to(task.users[:, None], items.shape)
    held = part.pairs.contains(users.ravel(), items.ravel()).reshape(items.shape)
    found[held] = gains[part.pairs.position(users[held], items[held])]
    rows, places = np.nonzero(np.arange(items.shape[1]) < part.pairs.counts[task.users, None])
    best[rows, places] = gains[np.lexsort((-gains, part.pairs.users))][
        part.pairs.starts[task.users[rows]] + places
    ]
    data.set("rec.gain", found)
    data.set("rec.best_gain", best)
