"""python -m benchmarks.everyday SECTION ...: new users, and one user's list.

docs/serving.md has the figures.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import recbole_conf

IDS = ["user_id", "item_id"]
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


SECTIONS = {"new_users": new_users, "one_user": one_user}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everyday", description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--models", nargs="+", default=["Stack", "UAMF"])
    parser.add_argument("--data_path", type=Path, default=Path("dataset"))
    parser.add_argument("--released", type=Path, help="a checkout of release 0.1.0, for one_user")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for section in arguments.sections:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[section](arguments, Path(folder))
