"""python -m benchmarks commands: every command, on a small and a large made-up log.

With `--released=CHECKOUT`, the same is timed in that checkout, and each figure has its ratio beside it.
"""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scale import made_up
from benchmarks.speed import Bench
from recbole_conf.config.types import DAY

SIZES = {"small": (20_000, 600, 500), "large": (1_000_000, 20_000, 4_000)}
_START, _DAYS = 1_700_000_000, 120
_HERE = Path(__file__).parents[1]

# This runs in either checkout, so it uses only what both have. It prints its seconds as JSON.
_COMMANDS = """
import json, logging, sys, time, recbole_conf.cli
logging.disable(logging.WARNING)
seconds = []
for arguments in json.loads(sys.argv[1]):
    start = time.perf_counter()
    status = recbole_conf.cli.main(arguments)
    seconds.append(time.perf_counter() - start if status < 2 else None)
print(json.dumps(seconds))
"""


def _write_data(name: str) -> None:
    """The log with and without times, a later fortnight, some pairs, and scores as if from another recommender."""
    rows, generator = made_up(*SIZES[name]), np.random.default_rng(0)
    log = rows.assign(timestamp=_START + generator.integers((_DAYS + 14) * DAY, size=len(rows)))
    is_later = log.timestamp > _START + _DAYS * DAY
    popular = rows.item_id[~is_later].value_counts().head(100).rename("score").reset_index()
    tables = {
        "": rows,
        "-log": log[~is_later],
        "-later": log[is_later],
        "-train": rows[~is_later],
        "-valid": rows[is_later],
        "-scores": pd.DataFrame({"user_id": rows.user_id.unique()}).merge(popular, how="cross"),
    }
    for suffix, table in tables.items():
        table.to_parquet(f"{name}{suffix}.parquet")
    Path(f"{name}.yaml").write_text(
        f"datasets: [{name}.parquet]\nmodels: [UAMF, BPRMF]\nsettings: {{epochs: 2}}\n"
    )


def _commands(name: str, out: str) -> dict[str, list[str]]:
    """They write to folders that start with `out`."""
    run = ["run", "--model=UAMF", "--epochs=2"]
    given = [f"--{part}={name}-{part}.parquet" for part in ("scores", "train", "valid")]
    later = f"--events={name}-later.parquet"
    return {
        "run": [*run, f"--dataset={name}.parquet", f"--output_dir={out}"],
        "predict": ["predict", out, f"--pairs={name}-valid.parquet", f"--output={out}.tsv"],
        "recommend, one user": ["recommend", out, "--users=1", f"--output={out}.tsv"],
        "recommend, all": ["recommend", out, f"--output={out}.tsv"],
        "run, a forecast": [*run, f"--dataset={name}-log.parquet", "--horizon=7d", f"--output_dir={out}-log"],
        "audit": ["audit", f"{out}-log", later, f"--output_dir={out}-audit"],
        "update": ["update", f"{out}-log", later, f"--output_dir={out}-next"],
        "calibrate": ["calibrate", *given, f"--output_dir={out}-given"],
        "benchmark": ["benchmark", f"{name}.yaml", f"--output_dir={out}-suite"],
    }


def _environment(checkout: Path) -> dict[str, str]:
    """Each checkout keeps its bytecode, as an installed package does."""
    return os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}


def _python(checkout: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, *arguments], env=_environment(checkout), capture_output=True, text=True
    )


def _printed(process: subprocess.CompletedProcess[str]) -> str:
    if process.returncode:
        raise SystemExit(process.stderr)
    return process.stdout.splitlines()[-1]


def _whole(checkout: Path, arguments: list[str]) -> float | None:
    start = time.perf_counter()
    status = _python(checkout, "-m", "recbole_conf", *arguments).returncode
    return time.perf_counter() - start if status < 2 else None  # an audit may end with 1


def _until_serving(run: str) -> float:
    start, command = time.perf_counter(), [sys.executable, "-m", "recbole_conf", "serve", run, "--port=0"]
    with subprocess.Popen(command, env=_environment(_HERE), stderr=subprocess.PIPE, text=True) as server:
        ports = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in server.stderr or ())
        connection = http.client.HTTPConnection("127.0.0.1", int(next(filter(None, ports))[1]))
        connection.request("GET", "/health")
        connection.getresponse().read()
        server.kill()
    return time.perf_counter() - start


def _cell(seconds: Sequence[float | None]) -> str:
    """Ours, and how many times as fast as the released code that is."""
    ours, theirs = (*seconds, None)[:2]
    return "" if not ours else f"{ours:.2f} s" + (f" ({theirs / ours:.1f})" if theirs else "")


def _checkouts(bench: Bench) -> list[Path]:
    return [_HERE, *([bench.released] if bench.released else [])]


def commands(bench: Bench) -> None:
    """With UAMF at two epochs: as a whole process, and in a Python process that has run the small ones before."""
    for name in SIZES:
        _write_data(name)
    warm = []
    for number, checkout in enumerate(_checkouts(bench)):
        passes = (("small", "first"), *((name, name) for name in SIZES))
        calls = [call for name, out in passes for call in _commands(name, f"{out}-{number}").values()]
        warm.append(
            iter(
                json.loads(_printed(_python(checkout, "-c", _COMMANDS, json.dumps(calls))))[len(calls) // 3 :]
            )
        )
    for name in SIZES:
        print(f"| Command, {name} | Whole | From Python |\n|---|---|---|")
        own = [_commands(name, f"whole-{name}-{number}") for number in range(len(warm))]
        for label in own[0]:
            whole = [
                _whole(checkout, calls[label]) for checkout, calls in zip(_checkouts(bench), own, strict=True)
            ]
            print(f"| {label} | {_cell(whole)} | {_cell(list(map(next, warm)))} |", flush=True)
        print(f"| serve, until it answers | {_cell([_until_serving(f'whole-{name}-0')])} | |")
