"""From a ranking to its metrics, through RecBole's evaluator."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from recbole.evaluator import Evaluator
from recbole.evaluator.collector import DataStruct

from recbole_conf.data.candidates import Task
from recbole_conf.evaluator import names
from recbole_conf.evaluator.lists import Ranking
from recbole_conf.evaluator.register import register_metrics


def ranking_metrics(ranking: Ranking, task: Task, config: Any, metrics: Iterable[str]) -> dict[str, float]:
    """The named metrics at every k of `topk`, unrounded. Those that are undefined are left out."""
    register_metrics()
    data = _collect(ranking, task, max(config["topk"]))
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
