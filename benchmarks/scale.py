"""Time and memory on made-up, long-tailed data."""

import json
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

from benchmarks.speed import Bench, Ours, Trace, implicit_bpr, matrix, show, timed
from recbole_conf.calibration.learning import Learning, calibrate_ratings
from recbole_conf.config import patches

SIZES = [(1_000_000, 10_000, 11_000), (10_000_000, 100_000, 35_000), (20_000_000, 200_000, 50_000)]
LARGEST = {"UAMF": (100_000_000, 1_000_000, 100_000), "Stack": (20_000_000, 200_000, 50_000)}
_PARTS = 20  # in which a largest file is made


def made_up(rows: int, users: int, items: int, seed: int = 0) -> pd.DataFrame:
    """Activity is log-normal and popularity a power law; ratings follow one hidden factor."""
    generator = np.random.default_rng(seed)
    activity, popularity = generator.lognormal(size=users), (np.arange(items) + 20.0) ** -0.8
    user = np.repeat(np.arange(users), generator.multinomial(int(rows * 1.15), activity / activity.sum()))
    item = generator.permutation(
        np.repeat(np.arange(items), generator.multinomial(len(user), popularity / popularity.sum()))
    )
    keys = np.sort(user * items + item)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    user, item = np.divmod(np.sort(generator.permutation(keys)[:rows]), items)
    taste = generator.normal(size=users)[user] * generator.normal(size=items)[item]
    rating = np.round(3.5 + 0.7 * taste + 0.7 * generator.normal(size=rows)).clip(1, 5)
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": rating})


def _write(path: Path, size: tuple[int, int, int]) -> None:
    made_up(*size).to_parquet(path)


@patches.quiet()
def _measure(model: str, path: Path) -> dict[str, float]:
    """Three epochs, the calibrators, and lists for 1,000 users."""
    ours = Ours(model=model, dataset=path, epochs=3, eval_step=0)
    found = {"epoch": min(timed(lambda n=n: ours.trainer._train_epoch(ours.batches, n)) for n in range(3))}  # type: ignore[misc]
    start, fold = time.perf_counter(), ours.valid
    recommender = replace(bare := ours.tested(), calibrators=Learning.of([fold]).list_calibrators(bare, fold))
    if recommender.ratings:
        calibrate_ratings(recommender.ratings, fold)
    found["calibrate"] = time.perf_counter() - start
    queries = fold.history.queries(np.arange(1, 1001))
    found["recommend"] = timed(lambda: recommender.recommend(queries, 10, fold.history.pairs))
    return found | {"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def _apart(function: Any, *arguments: Any) -> Any:
    """In a process of its own, so that its peak memory is its own. A spawned one would start from our peak."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def growth(bench: Bench) -> None:
    first: dict[str, dict[str, float]] = {}
    for size in SIZES:
        _apart(_write, path := Path("made-up.parquet").absolute(), size)
        for model in ("UAMF", "CBPMF"):
            found = _apart(_measure, model, path)
            base = first.setdefault(model, found)
            figures = ", ".join(
                f"{name} {value:.3g} (x{value / base[name]:.1f})" for name, value in found.items()
            )
            print(f"{model}, {size[0]:,} rows: {figures}", flush=True)


def _write_in_parts(path: Path, size: tuple[int, int, int]) -> None:
    """Each part has users of its own, and all have the same popular items."""
    rows, users, items = size[0] // _PARTS, size[1] // _PARTS, size[2]
    schema = pyarrow.schema(
        {"user_id": pyarrow.int64(), "item_id": pyarrow.int64(), "rating": pyarrow.float64()}
    )
    with parquet.ParquetWriter(path, schema) as writer:
        for number in range(_PARTS):
            part = made_up(rows, users, items, seed=number)
            part["user_id"] += number * users
            writer.write_table(pyarrow.Table.from_pandas(part, schema, preserve_index=False))


def _command(*arguments: str) -> str:
    """The seconds and the peak memory of a command, which must be this process's only child."""
    command = [sys.executable, "-m", "recbole_conf", *arguments]
    seconds = timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss * 1024 / 1e9:.1f} GB"


def largest(bench: Bench) -> None:
    """The real commands: a run of one epoch from Parquet that measures 2,000 users, and then lists for 1,000 users."""
    path, folder = Path("made-up.parquet").absolute(), Path("largest").absolute()
    users = ",".join(map(str, range(1000)))
    for model in (model for model in bench.models or LARGEST if model in LARGEST):
        size = LARGEST[model]
        _apart(_write_in_parts, path, size)
        for command in (
            (
                "run",
                f"--model={model}",
                f"--dataset={path}",
                "--epochs=1",
                "--measured_users=2000",
                f"--output_dir={folder}",
            ),
            ("recommend", str(folder), f"--users={users}"),
        ):
            print(f"{model}, {size[0]:,} rows, {command[0]}: {_apart(_command, *command)}", flush=True)
        print(
            f"{model}, the run's own seconds: {json.loads((folder / 'result.json').read_bytes())['seconds']}"
        )
        shutil.rmtree(folder)


@patches.quiet()
def _fit_closed_form(model: str, path: Path) -> str:
    ours = Ours(model=model, dataset=path)
    fit, history = timed(ours.module.fit), ours.split.train
    lists = timed(lambda: ours.tested().recommend(history.queries(np.arange(1, 1001)), 10, history.pairs))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{model}, {history.shape[1] - 1:,} items: fit {fit:.0f} s, 1,000 lists {lists:.1f} s, {peak:.1f} GB"
    )


def catalogue(bench: Bench) -> None:
    """The closed forms on 100,000 items, with as many users and 3 million rows."""
    _apart(_write, path := Path("made-up.parquet").absolute(), (3_000_000, 100_000, 100_000))
    for model in ("DAN", "ChebyCF"):
        print(_apart(_fit_closed_form, model, path), flush=True)


def large_epoch(bench: Bench) -> None:
    """Three epochs at 10 and 20 million rows. implicit's preparation, which no epoch repeats, is left out."""
    for size in SIZES[1:]:
        ours, peer, trace = Ours(model="UAMF", dataset=made_up(*size)), implicit_bpr(iterations=4), Trace()
        our_times = [timed(ours.epoch) for _ in range(4)][1:]
        peer.fit(matrix(ours.split.train), show_progress=False, callback=lambda *_: trace.note(0))  # noqa: B023
        show(
            f"An epoch, {size[0]:,} rows",
            "implicit",
            our_times,
            np.diff([at for at, _ in trace.points]).tolist(),
        )


def step(bench: Bench) -> None:
    """The same 8,192-row steps, with ten times the users and items."""
    for model in ("UAMF", "MF"):
        seconds = []
        for size in (50_000, 500_000):
            ids = np.arange(1_000_000) % size
            rows = pd.DataFrame(
                {"user": ids, "item": (ids + np.arange(1_000_000) // size) % size, "rating": ids % 5}
            )
            ours = Ours(
                model=model,
                dataset=rows,
                average_epochs=0,
                train_batch_size=8192,
                **{"eval_args.split.RS": [1, 0, 0]},
            )
            batches = ours.batches if model == "UAMF" else list(islice(ours.batches, 30))
            times = [timed(lambda: ours.trainer._train_epoch(batches, 0)) for _ in range(bench.repeats + 1)]  # noqa: B023
            seconds.append(min(times) / len(batches))
        print(
            f"{model}, a step: {1e3 * seconds[0]:.1f} ms with 100,000 ids, {1e3 * seconds[1]:.1f} ms with 1,000,000"
        )
