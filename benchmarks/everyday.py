"""python -m benchmarks.everyday SECTION ...: new users, weekly updates and one user's list.

docs/serving.md and docs/updates.md have the figures.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_conf
from benchmarks.forecasts import online_retail
from recbole_conf.config.types import DAY
from recbole_conf.runs.run import Run

IDS, WEEK = ["user_id", "item_id"], 7 * DAY
QUIET = {"show_progress": False, "report": False}
_TIMED_LIST = """
import logging, statistics, sys, time, recbole_conf
logging.disable(logging.WARNING)
run, seconds = recbole_conf.load(sys.argv[1]), []
for user in range(1, 1001):
    start = time.perf_counter()
    run.recommend([str(user)])
    seconds.append(time.perf_counter() - start)
print(1000 * statistics.median(seconds))
"""


def with_hits(lists: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    return lists.assign(
        hit=pd.MultiIndex.from_frame(lists[IDS]).isin(pd.MultiIndex.from_frame(outcomes[IDS]))
    )


def summary(lists: pd.DataFrame) -> str:
    return f"precision {lists.hit.mean():.4f}, stated ratio {lists.confidence.sum() / lists.hit.sum():.2f}"


def new_users(options: argparse.Namespace, scratch: Path) -> None:
    """A fifth of ml-1m's users are left out, and given by their training rows. Lists hide their validation rows."""
    common = QUIET | {"data_path": options.data_path, "checkpoint_dir": scratch}
    for model in options.models:
        everyone = recbole_conf.run(model, "ml-1m", config_dict=common)
        parts = [
            pd.read_csv(everyone.path / f"split/{part}.tsv", sep="\t", dtype=str)
            for part in ("train", "valid", "test")
        ]
        is_new = [part.user_id.astype(int) % 5 == 0 for part in parts]
        (folder := scratch / model / "rest").mkdir(parents=True)
        for name, part, new in zip(("train", "valid", "test"), parts, is_new, strict=True):
            part[~new].to_csv(folder / f"rest.{name}.inter", sep="\t", index=False)
        run = recbole_conf.run(
            model, folder, config_dict=common | {"benchmark_filename": ["train", "valid", "test"]}
        )
        train, valid, test = (part[new] for part, new in zip(parts, is_new, strict=True))

        trained = pd.read_csv(everyone.path / "topk.tsv", sep="\t")
        lists = with_hits(run.recommend(history=train, k=100), valid)
        lists = with_hits(lists[~lists.hit].groupby("user_id").head(10), test)
        print(
            f"{model}, trained on: {summary(trained[trained.user_id % 5 == 0])}; by history: {summary(lists)}"
        )
        for length in (1, 2, 4):
            history = train.sample(frac=1, random_state=length).groupby("user_id").head(length)
            print(f"  {length} items: {summary(with_hits(run.recommend(history=history), test))}")
        print(f"  no history: {summary(with_hits(run.recommend(train.user_id), test))}", flush=True)


def week_of(run: Run, outcomes: pd.DataFrame) -> np.ndarray:
    """The hits that the lists stated and those that came, and the sum and the number of the users' NDCG@10."""
    lists = with_hits(run.recommend(), outcomes)
    wanted = outcomes[outcomes.user_id.isin(lists.user_id)].groupby("user_id").item_id.nunique()
    gains = (lists.hit / np.log2(lists["rank"] + 1)).groupby(lists.user_id).sum()[wanted.index]
    best = np.cumsum(1 / np.log2(np.arange(2, 12)))[np.minimum(wanted, 10) - 1]
    return np.array([lists.confidence.sum(), lists.hit.sum(), (gains / best).sum(), len(wanted)])


def replay(options: argparse.Namespace, scratch: Path) -> None:
    """Online Retail's last 12 weeks, with repeats and a horizon of a week."""
    log, settings = (
        online_retail(options.online_retail),
        QUIET | {"horizon": "7d", "repeatable": True, "checkpoint_dir": scratch},
    )
    ends = log.timestamp.max() - WEEK * np.arange(12, -1, -1)
    weeks = [log[log.timestamp.between(start, start + WEEK, "right")] for start in ends[:-1]]
    for model in options.models:
        start = time.perf_counter()
        first = recbole_conf.run(model, log[log.timestamp <= ends[0]], config_dict=settings)
        print(f"{model}: the first run takes {time.perf_counter() - start:.0f} s")
        for refit in (False, True):
            run, totals, seconds = first, week_of(first, weeks[0]), []
            for number in range(1, len(weeks)):
                start = time.perf_counter()
                run = run.update(weeks[number - 1], scratch / f"{model}-{refit}-{number}", refit)
                seconds.append(time.perf_counter() - start)
                totals += week_of(run, weeks[number])
            print(
                f"  refit={refit}: stated ratio {totals[0] / totals[1]:.2f}, NDCG@10 {totals[2] / totals[3]:.4f}, "
                f"{np.mean(seconds):.1f} s an update",
                flush=True,
            )


def one_user(options: argparse.Namespace, scratch: Path) -> None:
    """`run.recommend([user])` for UAMF on ml-1m, here and in the checkout `--released`, each with its own run."""
    checkouts = {"now": Path.cwd(), "released": options.released}
    for name, checkout in checkouts.items():
        flags = [
            f"--data_path={options.data_path.absolute()}",
            f"--output_dir={scratch / name}",
            "--epochs=2",
        ]
        command = [sys.executable, "-m", "recbole_conf", "run", "--model=UAMF", "--dataset=ml-1m", *flags]
        subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    for _ in range(3):
        now, released = (
            float(subprocess.check_output([sys.executable, "-c", _TIMED_LIST, scratch / name], cwd=checkout))
            for name, checkout in checkouts.items()
        )
        print(f"{now:.2f} ms against {released:.2f} ms: {released / now:.1f} times as fast", flush=True)


SECTIONS = {"new_users": new_users, "replay": replay, "one_user": one_user}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everyday", description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--models", nargs="+", default=["Stack", "UAMF"])
    parser.add_argument("--data_path", type=Path, default=Path("dataset"))
    parser.add_argument("--online_retail", type=Path, help="its table as CSV, for replay")
    parser.add_argument("--released", type=Path, help="a checkout of release 0.1.0, for one_user")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for section in arguments.sections:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[section](arguments, Path(folder))
