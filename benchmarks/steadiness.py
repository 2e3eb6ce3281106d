"""python -m benchmarks.steadiness [--coat=FOLDER]: the noise of the calibrators. docs/results.md has the figures."""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_conf
from recbole_conf.calibration import samples
from recbole_conf.calibration.learning import fit_to_hits
from recbole_conf.runs.run import Run
from recbole_conf.task.on_split import OnSplit


def run(model: str, dataset: str | pd.DataFrame, scratch: str, **settings: object) -> Run:
    quiet = {"show_progress": False, "report": False, "checkpoint_dir": scratch}
    return recbole_conf.run(model, dataset, config_dict=quiet | settings)


def noise(scratch: str) -> None:
    """How far EASE's top-10 confidences on ml-100k move with the size of a block, and with another sample."""
    first, second = (run("EASE", "ml-100k", scratch, eval_batch_size=size) for size in (2_000_000, 5000))
    stated = first.recommend(held_out=True).confidence
    print(
        f"Another eval_batch_size: at most {(second.recommend(held_out=True).confidence - stated).abs().max():.1g}"
    )
    task, scorer = first.recommender.task, first.recommender.scorer
    assert isinstance(task, OnSplit)
    fold = task.valid_fold(first.recommender.data.users)
    for seed in (1, 2, 3):
        sample = samples.hit_sample(scorer, fold, fold.user_sample(True, seed))
        other = replace(scorer, calibrators=fit_to_hits([sample], len(fold.relevant)))
        moved = other.recommend(fold.history.queries(fold.users), 10, task.hidden)["confidence"] - stated
        print(f"Sample {seed}: 99% move by under {moved.abs().quantile(0.99):.4f}")


def fifths(scratch: str) -> None:
    """Stated less observed in ml-1m's test lists, from the least active fifth of users to the most active."""
    for model in ("EASE", "UAMF"):
        for seed in (2020, 2021, 2022):
            folder = run(model, "ml-1m", scratch, seed=seed).path
            lists, train = (pd.read_csv(folder / name, sep="\t") for name in ("topk.tsv", "split/train.tsv"))
            fifth = pd.qcut(train.user_id.value_counts().rank(method="first"), 5, labels=False)
            gaps = (lists.confidence - lists.hit).groupby(lists.user_id.map(fifth)).mean()
            print(f"{model}, seed {seed}: {', '.join(f'{gap:+.3f}' for gap in gaps)}", flush=True)


def coat(folder: Path, scratch: str) -> None:
    """CBPMF on Coat's chosen ratings, recalibrated on half the users' random ones and held against the others'."""

    def ratings(pattern: str) -> pd.DataFrame:
        matrix = np.loadtxt(next(folder.glob(pattern)))
        users, items = np.nonzero(matrix)
        return pd.DataFrame({"user_id": users, "item_id": items, "rating": matrix[users, items]})

    done, shown = run("CBPMF", ratings("*train.ascii*"), scratch), ratings("*test.ascii*")
    for half in (0, 1):
        seen, others, new = (
            shown[shown.user_id % 2 == half],
            shown[shown.user_id % 2 != half],
            Path(scratch, f"half-{half}"),
        )
        done.audit(seen, output_dir=new, recalibrate=True)
        before, after = (one.audit(others).checks["ratings"].ece for one in (done, recbole_conf.load(new)))
        print(f"Coat, half {half}: ece {before:.3f} before, {after:.3f} after")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steadiness", description=__doc__)
    parser.add_argument("--coat", type=Path, help="the folder of Coat's train.ascii and test.ascii")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        if options.coat:
            coat(options.coat, temporary)
        noise(temporary)
        fifths(temporary)
