"""Writing what a run found into its folder."""

import logging
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.core.arrays import Columns
from recbole_conf.core.version import __version__
from recbole_conf.core.vocabulary import Vocabularies
from recbole_conf.evaluation.data_summary import data_summary
from recbole_conf.evaluation.evaluate import Outcome
from recbole_conf.evaluation.example_lists import example_lists
from recbole_conf.finished_run import Run
from recbole_conf.io.writing import write_file, write_table
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.wording import event_record
from recbole_conf.settings.files import dump_settings
from recbole_conf.settings.sections import Settings
from recbole_conf.store.saved import save_run

logger = logging.getLogger(__name__)

_LIST_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "hit"]


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add({step: time.perf_counter() - start})

    def add(self, seconds: Mapping[str, float]) -> None:
        for step, more in seconds.items():
            self.seconds[step] = round(self.seconds.get(step, 0) + more, 3)


@dataclass(frozen=True)
class Findings:
    """Attributes:
    valid: The validation metrics.
    test_names: The ids behind the numbers in `test`.
    tables: The parts of the split, with their original ids.
    training: What `result.json` records of the training, and likewise `calibration`.
    sources: The files that the data came from.
    valid_scores: The validation lists, if they are to be exported, with the ids `valid_names`.
    rivals: The test accuracy of each rule of thumb.
    windows: For a forecast, what was stated and observed in each window.
    """

    valid: dict[str, float]
    test: Outcome
    test_names: Vocabularies
    tables: dict[str, pd.DataFrame]
    training: dict[str, Any]
    calibration: dict[str, Any]
    sources: list[Path]
    valid_scores: Columns
    valid_names: Vocabularies
    rivals: dict[str, dict[str, float]] = field(default_factory=dict)
    windows: dict[str, object] = field(default_factory=dict)


def write_run(path: Path, fitted: Fitted, findings: Findings, watch: Stopwatch) -> Run:
    settings, test, names = fitted.settings, findings.test, findings.test_names
    result = {
        "model": settings.model,
        "dataset": settings.dataset,
        "sources": list(map(str, findings.sources)),
        "event": event_record(fitted),
        "verdict": test.verdict,
        "data": data_summary(list(fitted.split.parts.values())),
        "tested_lists": _tested_lists(test, settings),
        "valid": findings.valid,
        "test": test.metrics,
        "updates": [],
        "rivals": findings.rivals,
        "refit": fitted.split.is_refitted,
        "seconds": watch.seconds,
        "versions": _versions(),
        "device": str(fitted.dataset.config["device"]),
        "rows": {name: len(part) for name, part in findings.tables.items()},
        "calibration": findings.calibration,
        "reliability": test.reliability,
        "training": findings.training,
    }
    curves = test.curves | {key: findings.training[key] for key in ("history", "best_epoch")}
    curves["valid_metric"] = settings.evaluation.valid_metric.lower()
    curves["windows"] = findings.windows
    lists = _list_table(test.lists, names)
    if settings.run.report:
        with watch.timing("report"):
            from recbole_conf.report.run_page import run_page  # matplotlib is slow to import

            examples = _list_table(example_lists(test.lists), names)
            write_file(path / "report.html", run_page(result, curves, examples, fitted.titles).encode())
    for name, table in findings.tables.items():
        write_table(path / f"split/{name}.tsv", table)
    write_table(path / "topk.tsv", lists)
    if findings.valid_scores:
        write_table(path / "valid_scores.tsv", _list_table(findings.valid_scores, findings.valid_names))
    if test.ratings:
        write_table(path / "predictions.tsv", _with_ids(test.ratings, names))
    write_file(path / "config.yaml", dump_settings(settings.to_repeat()).encode())
    return Run(**vars(save_run(path, fitted, result, curves)))


def _tested_lists(test: Outcome, settings: Settings) -> dict[str, object]:
    """How many users got one, and from which candidates."""
    users = len(np.unique(test.lists.get("user", [])))
    return {"users": users, "candidates": settings.evaluation.eval_args.mode.of_lists[1]}


def calibration_record(recommender: CalibratedRecommender, n_hits: int, settings: Settings) -> dict[str, Any]:
    """What `result.json` says of the calibrators. The user is told where they fall short."""
    is_wanted, ratings = settings.evaluation.calibration, recommender.ratings
    if recommender.calibrators:
        record = recommender.calibrators["main"].describe() | {"rows": n_hits}
        if record["kind"] in ("logistic", "rank"):
            logger.info(
                "With only %d hits to learn from, the simpler '%s' calibrator is used.",
                n_hits,
                record["kind"],
            )
    else:
        reason = "there are no validation rows to calibrate on" if is_wanted else "calibration is turned off"
        logger.warning("confidence is empty, because %s.", reason)
        record = {"kind": "none", "reason": reason}
    if is_wanted and ratings:
        record["ratings"] = {
            "kind": ratings.calibrator.kind if ratings.calibrator else "none",
            "delta": ratings.delta,
        }
        if ratings.calibrator and ratings.calibrator.reach is None:
            logger.warning("With so few validation rows, every interval spans the whole scale.")
    return record


def _list_table(lists: Columns, names: Vocabularies) -> pd.DataFrame:
    return _with_ids(lists, names).reindex(columns=_LIST_COLUMNS).astype({"hit": int})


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
