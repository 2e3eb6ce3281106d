"""python -m benchmarks.forecasts SECTION ...: what a forecast costs, and what members and calibrators add to it.

docs/datasets.md says where the files come from.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import recbole_conf
from recbole_conf.calibration.classic import CLASSIC
from recbole_conf.config.types import DAY
from recbole_conf.report.summary import stages
from recbole_conf.runs.carry_out import try_out
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.runs.run import Run

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
MODELS = ("EASE", "UAMF")


@dataclass(frozen=True)
class Log:
    """`end` is the moment after which events are withheld."""

    name: str
    events: pd.DataFrame
    horizon_days: int
    end: float
    repeatable: bool = False

    def run(self, model: str, until: float, scratch: str, calibration: object = True) -> Run:
        settings = {
            "horizon": f"{self.horizon_days}d",
            "repeatable": self.repeatable,
            "checkpoint_dir": scratch,
            "calibration": calibration,
        }
        known = self.events[self.events.timestamp <= until]
        return recbole_conf.run(
            model, known, config_dict=settings | {"show_progress": False, "report": False}
        )


def online_retail(path: Path) -> pd.DataFrame:
    """Without guests and cancellations."""
    sales = pd.read_csv(path, dtype={"InvoiceNo": str, "StockCode": str})
    sales = sales[sales.CustomerID.notna() & ~sales.InvoiceNo.str.startswith("C")]
    seconds = pd.to_datetime(sales.InvoiceDate).astype("datetime64[s]").astype("int64")
    return pd.DataFrame(
        {
            "user_id": sales.CustomerID.astype(int).astype(str),
            "item_id": sales.StockCode,
            "timestamp": seconds,
        }
    )


def read_logs(options: argparse.Namespace) -> Iterator[Log]:
    retail = online_retail(options.online_retail)
    seconds = retail.timestamp
    yield Log("Online Retail, repeats", retail, 30, seconds.max() - 30 * DAY, repeatable=True)
    yield Log("Online Retail, new items", retail, 30, seconds.max() - 30 * DAY)
    ids = dict.fromkeys(COLUMNS[:2], str)
    tweets = pd.read_csv(options.movietweetings, sep="::", engine="python", names=COLUMNS, dtype=ids)
    yield Log("MovieTweetings", tweets, 14, tweets.timestamp.max() - 14 * DAY)
    for name in ("ml-1m-timed", "amazon-beauty-5core"):
        rows = pd.read_csv(
            options.data_path / name / f"{name}.inter", sep="\t", header=0, names=COLUMNS, dtype=ids
        )
        yield Log(name, rows, 30, rows.timestamp.quantile(0.9))


def sequential(log: Log, scratch: str) -> None:
    """Stack with and without SASRecPlus, in the last calibration window. No later event is read."""
    settings = {"dataset": log.events[log.events.timestamp <= log.end], "show_progress": False}
    settings |= {"horizon": f"{log.horizon_days}d", "repeatable": log.repeatable}
    setup, plan = prepare(resolve([], settings))
    members, figures = setup.settings.flat()["members"], []
    for more in ([], [{"model": "SASRecPlus", "epochs": 8, "eval_step": 0}]):
        start = time.process_time()
        score = try_out(plan, resolve([], settings | {"members": members + more}))
        figures.append(f"NDCG@10 {score:.4f} in {time.process_time() - start:.0f} s of CPU")
    print(f"{log.name}: without {figures[0]}; with {figures[1]}", flush=True)


def cost(log: Log, scratch: str) -> None:
    """The whole command for a forecast, against the same with RecBole's split."""
    log.events[log.events.timestamp <= log.end].to_csv(path := Path(scratch, "log.csv"), index=False)
    for model in MODELS:
        seconds = []
        for horizon in (f"{log.horizon_days}d", "none"):
            flags = [
                f"--model={model}",
                f"--dataset={path}",
                f"--horizon={horizon}",
                f"--checkpoint_dir={scratch}",
            ]
            start = time.perf_counter()
            command = [sys.executable, "-m", "recbole_conf", "run", *flags, f"--repeatable={log.repeatable}"]
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
        print(
            f"{log.name}, {model}: {seconds[0]:.0f} s, {seconds[0] / seconds[1]:.1f} plain runs", flush=True
        )


def calibrators(log: Log, scratch: str) -> None:
    """Every calibrator in the run's own test window."""
    for model in (*MODELS, "BPR"):
        metrics = log.run(model, log.end, scratch, ["auto", *CLASSIC]).metrics
        for stage, prefix in stages(metrics).items():
            figures = (f"{key} {metrics[prefix + key]:.4f}" for key in ("ece@10", "brier_skill@10"))
            print(f"{log.name}, {model}, {stage}: {', '.join(figures)}", flush=True)


SECTIONS = {
    "sequential": sequential,
    "cost": cost,
    "calibrators": calibrators,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forecasts", description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--online_retail", type=Path, required=True, help="its table as CSV")
    parser.add_argument("--movietweetings", type=Path, required=True, help="ratings.dat of its 100K snapshot")
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="the folder of the other two")
    parser.add_argument("--only", default="", help="a part of the names of the logs to use")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for chosen in (log for log in read_logs(arguments) if arguments.only in log.name):
        for section in arguments.sections:
            with tempfile.TemporaryDirectory() as folder:
                SECTIONS[section](chosen, folder)
