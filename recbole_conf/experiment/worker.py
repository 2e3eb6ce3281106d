"""Running one job, wherever it was sent, and summing it up in a small dictionary."""

import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.evaluator.register import metrics_dict
from threadpoolctl import threadpool_limits

from recbole_conf.backend import global_state, patches
from recbole_conf.configure import resolve
from recbole_conf.core.errors import UserError
from recbole_conf.core.logs import errors_only
from recbole_conf.experiment.bootstrap import user_sums
from recbole_conf.experiment.jobs import Job, files_digest
from recbole_conf.experiment.tuning import tune
from recbole_conf.io.writing import write_json
from recbole_conf.metrics.catalogue import METRICS
from recbole_conf.pipeline.execute import execute
from recbole_conf.settings.files import read_settings
from recbole_conf.store.contents import CURVES
from recbole_conf.store.folder import RESULT

Summary = dict[str, Any]
PARTS = ("train", "valid", "test")


def run_job(job: Job) -> Summary:
    """The run's result, curves, per-user metrics and the sizes of its data, or else its `error`."""
    threads = torch.get_num_threads()
    try:
        with global_state.borrowed(), patches.quiet(), threadpool_limits(job.threads), errors_only():
            torch.set_num_threads(job.threads)
            return _run(job)
    except UserError as error:
        return {"error": str(error)}
    except Exception as error:  # one model's crash must not end the suite
        return {"error": f"{type(error).__name__}: {error}"}
    finally:
        torch.set_num_threads(threads)


def _run(job: Job) -> Summary:
    if files_digest(resolve([], job.values).settings) != job.files_digest:
        raise UserError(f"The files of {job.dataset} here differ from those that the command checked.")
    record, trials = job.folder.with_name(f"{job.folder.name}.trials.json"), []
    if job.trials:
        if not record.exists():
            write_json(record, tune(job.values, job.search, job.trials))
        trials = json.loads(record.read_bytes())
    if not (job.folder / RESULT).exists():
        execute(resolve([], job.values, trials[0]["settings"] if trials else {}, {"output_dir": job.folder}))
    result, curves = (json.loads((job.folder / name).read_bytes()) for name in (RESULT, CURVES))
    users, sums = (
        per_user(job.folder, job.values),
        user_sums(_table(job.folder, "topk"), max(job.values["topk"])),
    )
    sizes = split_sizes(job.folder)
    return {
        "result": result,
        "curves": curves,
        "trials": trials,
        "users": users,
        "sums": sums,
        "sizes": sizes,
    }


def split_sizes(folder: Path) -> dict[str, float]:
    """The numbers of users, items and rows in a run's split, and its sparsity."""
    parts = {part: _table(folder, f"split/{part}")[["user_id", "item_id"]] for part in PARTS}
    rows = pd.concat(parts.values())
    users, items, pairs = rows.user_id.nunique(), rows.item_id.nunique(), len(rows.drop_duplicates())
    whole = {"users": users, "items": items, "rows": len(rows), "sparsity": 1 - pairs / (users * items)}
    return whole | {part: len(table) for part, table in parts.items()}


def _table(folder: Path, name: str) -> pd.DataFrame:
    ids = dict.fromkeys(("user_id", "item_id"), str)
    return pd.read_csv(folder / f"{name}.tsv", sep="\t", dtype=ids, keep_default_na=False, na_values=[""])


def per_user(folder: Path, values: dict[str, Any]) -> dict[str, dict[str, float]]:
    """metric -> user -> value, for the metrics that a user has alone."""
    table = partial(_table, folder)
    found, test, lists, k = {}, table("split/test"), table("topk"), max(values["topk"])
    # Dislikes and kinds of event bring a threshold that `values` lacks.
    for threshold in (read_settings(folder / "config.yaml")["threshold"] or {}).values():
        test = test[test.rating >= threshold]
    test = test.drop_duplicates(["user_id", "item_id"])
    if values["horizon"]:  # its test table holds all that happened, and its lists are for everyone
        test = _of_known_users(test, lists, pd.concat([table("split/train"), table("split/valid")]), values)
    elif values["measured_users"] or values["min_test_rows"]:
        test = test[test.user_id.isin(lists.user_id)]
    lists = lists[lists.user_id.isin(test.user_id)]  # accuracy is of the users who had something to find
    wanted = test.user_id.value_counts()
    hits = np.zeros((len(wanted), k), bool)
    hits[wanted.index.get_indexer(lists.user_id), lists["rank"].to_numpy(int) - 1] = lists.hit
    for name in (metric.name for metric in METRICS.values() if metric.is_mean_over_users and len(wanted)):
        formula = metrics_dict[name]({"topk": [k], "metric_decimal_place": 15}).metric_info
        matrix = formula(*(hits, wanted.to_numpy().copy())[: len(inspect.signature(formula).parameters)])
        found[f"{name}@{k}"] = dict(zip(wanted.index, matrix[:, -1].astype(float).tolist(), strict=True))
    if (folder / "predictions.tsv").exists():
        rows = table("predictions")
        error = (rows.rating - rows["mean"]).abs().groupby(rows.user_id)
        found |= {
            "mae": error.mean().to_dict(),
            "rmse": error.agg(lambda e: np.sqrt(np.mean(e.to_numpy() ** 2))).to_dict(),
        }
    return found


def _of_known_users(
    test: pd.DataFrame, lists: pd.DataFrame, earlier: pd.DataFrame, values: dict[str, Any]
) -> pd.DataFrame:
    """The rows of a forecast's last window that its accuracy is measured on."""
    test, earlier = test[test.user_id.isin(lists.user_id)], earlier.dropna(subset="timestamp")
    if values["drop_unseen_items"]:
        test = test[test.item_id.isin(earlier.item_id)]
    if values["repeatable"]:
        return test
    later, had = (pd.MultiIndex.from_frame(rows[["user_id", "item_id"]]) for rows in (test, earlier))
    return test[~later.isin(had)]
