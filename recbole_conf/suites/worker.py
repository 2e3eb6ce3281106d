"""Running jobs, in local processes or on a Dask cluster, and summing each up in a small dictionary."""

import inspect
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import torch
from recbole.evaluator.register import metrics_dict
from threadpoolctl import threadpool_limits

from recbole_conf.config import global_state, patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.files import read_settings
from recbole_conf.config.patches import errors_only
from recbole_conf.config.sections import Settings
from recbole_conf.data.files.writing import write_json
from recbole_conf.evaluator.catalogue import METRICS
from recbole_conf.evaluator.curves import Curves
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.cluster.workers import cluster_at
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import execute
from recbole_conf.runs.store.contents import CURVES
from recbole_conf.runs.store.folder import RESULT
from recbole_conf.suites.bootstrap import user_sums
from recbole_conf.suites.jobs import Job, files_digest
from recbole_conf.suites.tuning import Trial, tune
from recbole_conf.task.base import Task
from recbole_conf.task.table import TASKS

PARTS = ("train", "valid", "test")


class Summary(TypedDict, total=False):
    """Attributes:
    users: Each metric's value for each user, and `sums` what their bootstrap needs.
    sizes: Of the data.
    error: Why the run failed. There is nothing else then.
    """

    result: RunResult
    curves: Curves
    trials: list[Trial]
    users: dict[str, dict[str, float]]
    sums: dict[str, dict[str, list[float]]]
    sizes: dict[str, float]
    error: str


def run_job(job: Job) -> Summary:
    """Whatever goes wrong is the summary's `error`."""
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
    if files_digest(settings := resolve([], job.values).settings) != job.files_digest:
        raise UserError(f"The files of {job.dataset} here differ from those that the command checked.")
    record, trials = job.folder.with_name(f"{job.folder.name}.trials.json"), []
    if job.trials:
        if not record.exists():
            write_json(record, tune(job.values, job.search, job.trials))
        trials = json.loads(record.read_bytes())
    if not (job.folder / RESULT).exists():
        execute(resolve([], job.values, trials[0]["settings"] if trials else {}, {"output_dir": job.folder}))
    result, curves = (json.loads((job.folder / name).read_bytes()) for name in (RESULT, CURVES))
    users = per_user(job.folder, settings, TASKS[result["event"]["kind"]])
    sums = user_sums(_table(job.folder, "topk"), max(job.values["topk"]))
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


def per_user(folder: Path, settings: Settings, task: type[Task]) -> dict[str, dict[str, float]]:
    """metric -> user -> value, for the metrics that a user has alone."""
    table = cache(partial(_table, folder))
    found = {}
    test = task.measured_rows(table, settings)
    lists = table("topk")
    k = max(settings.evaluation.topk)
    # Dislikes and kinds of event bring a threshold that `settings` lack.
    for threshold in (read_settings(folder / "config.yaml")["threshold"] or {}).values():
        test = test[test.rating >= threshold]
    test = test.drop_duplicates(["user_id", "item_id"])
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


_KILLED: Summary = {"error": "its process was killed, perhaps for lack of memory"}


def _start_worker() -> None:
    """A worker ends with the command, however that ends."""

    def follow_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def locally(jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, Summary]]:
    """Each worker has a pool to itself, since a pool fails all its jobs when one process dies."""
    waiting, idle = list(reversed(jobs)), list[ProcessPoolExecutor]()
    running: dict[Future[Summary], tuple[Job, ProcessPoolExecutor]] = {}
    context = multiprocessing.get_context("spawn")
    try:
        while waiting or running:
            while waiting and len(running) < count:
                pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _start_worker)
                try:
                    running[pool.submit(run_job, waiting[-1])] = waiting[-1], pool
                except BrokenProcessPool:  # it was killed while idle
                    continue
                waiting.pop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if future.exception() is None:
                    idle.append(pool)
                yield job, _KILLED if future.exception() else future.result()
    finally:
        for _, pool in running.values():
            for process in pool._processes.values():
                process.kill()
        for pool in idle:
            pool.shutdown()


def on_cluster(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, Summary]]:
    with cluster_at(address) as workers:
        for job, summary in workers.as_finished(run_job, jobs):
            yield (
                job,
                {"error": f"{type(summary).__name__}: {summary}"}
                if isinstance(summary, Exception)
                else summary,
            )
