"""Writing what a run found into its folder."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.core.arrays import Columns
from recbole_conf.core.version import __version__
from recbole_conf.core.vocabulary import Vocabularies
from recbole_conf.evaluation.evaluate import Outcome
from recbole_conf.finished_run import Run
from recbole_conf.io.writing import write_file, write_table
from recbole_conf.registry.spec import ModelSpec
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.files import dump_settings
from recbole_conf.store.saved import save_run

_LIST_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "hit"]


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] = round(self.seconds.get(step, 0) + time.perf_counter() - start, 3)


@dataclass(frozen=True)
class Findings:
    """The validation metrics, the test outcome, and the records of the training and the calibration."""

    valid: dict[str, float]
    test: Outcome
    training: dict[str, Any]
    calibration: dict[str, Any]


def write_run(path: Path, spec: ModelSpec, fitted: Fitted, findings: Findings, watch: Stopwatch) -> Run:
    settings, test, names = fitted.settings, findings.test, fitted.dataset.vocabularies
    result = {
        "model": settings.model,
        "dataset": settings.dataset,
        "valid": findings.valid,
        "test": test.metrics,
        "seconds": watch.seconds,
        "versions": _versions(),
        "device": str(fitted.dataset.config["device"]),
        "rows": {name: len(part) for name, part in fitted.split.parts.items()},
        "calibration": findings.calibration,
        "reliability": test.reliability,
        "training": findings.training,
    }
    curves = test.curves | {key: findings.training[key] for key in ("history", "best_epoch")}
    curves["valid_metric"] = settings.evaluation.valid_metric.lower()
    lists = _with_ids(test.lists, names).reindex(columns=_LIST_COLUMNS).astype({"hit": int})
    if settings.run.report:
        with watch.timing("report"):
            from recbole_conf.report.run_page import run_page  # matplotlib is slow to import

            write_file(path / "report.html", run_page(result, curves, lists).encode())
    for name, part in fitted.split.parts.items():
        write_table(path / f"split/{name}.tsv", names.frame(part))
    write_table(path / "topk.tsv", lists)
    if test.ratings:
        write_table(path / "predictions.tsv", _with_ids(test.ratings, names))
    repeatable = {key: value for key, value in settings.flat().items() if key != "output_dir"}
    write_file(path / "config.yaml", dump_settings(repeatable).encode())
    return save_run(path, spec, fitted, result, curves)


def _with_ids(rows: Columns, names: Vocabularies) -> pd.DataFrame:
    others, none = dict(rows), np.zeros(0, int)
    ids = {
        "user_id": names.users.ids[others.pop("user", none)],
        "item_id": names.items.ids[others.pop("item", none)],
    }
    return pd.DataFrame(ids | others)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("recbole", "torch", "numpy", "pandas", "scipy")}
    return {"recbole_conf": __version__, "python": platform.python_version(), **packages}
