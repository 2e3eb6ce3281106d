"""python -m benchmarks.stack DATASET ...: Stack beside its members, on the test rows. docs/stack.md has the figures."""

import argparse
import logging
import resource
import tempfile
import time
from dataclasses import replace

import numpy as np

import recbole_conf
from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.evaluator.catalogue import Subject
from recbole_conf.evaluator.list_metrics import rank
from recbole_conf.model.stack.stack import StackScorer
from recbole_conf.runs.run import Run
from recbole_conf.task.folds import Fold
from recbole_conf.task.on_split import OnSplit

SHOWN = ("recall", "ndcg", "ece", "stated_ratio")
_MOST_USERS, _RESAMPLES = 8000, 2000


def each_users_ndcg(recommender: CalibratedScorer, fold: Fold, k: int) -> np.ndarray:
    lists = rank(replace(recommender, calibrators={}), fold, k, Subject.LISTS).lists
    discounts = 1 / np.log2(np.arange(2, k + 2))
    gains = np.bincount(lists["user"], lists["hit"] * discounts[lists["rank"] - 1], fold.history.shape[0])
    return gains[fold.users] / np.cumsum(discounts)[np.minimum(fold.n_wanted[fold.users], k) - 1]


def against_members(run: Run, fold: Fold, k: int = 10) -> str:
    """NDCG of the stack and of each member, and a paired bootstrap's 95% interval of its lead over the best."""
    recommender, fold = run.recommender.scorer, replace(fold.for_accuracy(), most_users=_MOST_USERS)
    assert isinstance(recommender.scorer, StackScorer)
    own = each_users_ndcg(recommender, fold, k)
    members = [
        each_users_ndcg(replace(recommender, scorer=one), fold, k) for one in recommender.scorer.members
    ]
    lead, generator = own - max(members, key=lambda values: values.mean()), np.random.default_rng(0)
    low, high = np.quantile(
        [generator.choice(lead, len(lead)).mean() for _ in range(_RESAMPLES)], [0.025, 0.975]
    )
    names = [member["model"] for member in run.recommender.settings.flat()["members"]]
    figures = ", ".join(f"{name} {values.mean():.4f}" for name, values in zip(names, members, strict=True))
    return (
        f"  NDCG@{k} of {len(own)} users: Stack {own.mean():.4f} (standard error {own.std() / len(own) ** 0.5:.4f}); "
        f"{figures}; lead {low:+.4f} to {high:+.4f}"
    )


def measure(dataset: str, settings: dict[str, object], k: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        run = recbole_conf.run(
            "Stack",
            dataset,
            config_dict=settings | {"checkpoint_dir": scratch, "topk": k, "valid_metric": f"NDCG@{k}"},
        )
        seconds, peak = (
            time.perf_counter() - start,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        )
    figures = ", ".join(f"{name}@{k} {run.metrics.get(f'{name}@{k}', np.nan):.4f}" for name in SHOWN)
    print(f"{dataset}: {figures}; {seconds:.0f} s, {peak:.1f} GB at most so far; {run.result['seconds']}")
    task = run.recommender.task
    assert isinstance(task, OnSplit)
    print(against_members(run, task.test_fold(run.recommender.data.users), k), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stack", description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--refit", action="store_true")
    parser.add_argument("--published", action="store_true", help="the authors' split, refitted, at 20")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    common = {
        "data_path": arguments.data_path,
        "refit": arguments.refit or arguments.published,
        "show_progress": False,
    }
    if arguments.published:
        common["benchmark_filename"] = ["train", "test"]
    for name in arguments.datasets:
        measure(name, common, 20 if arguments.published else 10)
