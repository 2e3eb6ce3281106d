"""Writing what a run found into its folder."""

import logging
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.config import __version__
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.files.writing import write_file, write_table
from recbole_conf.evaluator.agreement import verdicts_on_windows
from recbole_conf.evaluator.curves import Curves, window_series, with_ranges
from recbole_conf.evaluator.evaluate import Outcome
from recbole_conf.report.summary import RunResult, data_summary, example_lists
from recbole_conf.runs.carry_out import Findings, Stopwatch
from recbole_conf.runs.run import Run
from recbole_conf.runs.store.saved import save_run
from recbole_conf.task.plan import Plan

logger = logging.getLogger(__name__)

_LIST_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "hit"]


def write_run(
    path: Path,
    plan: Plan,
    findings: Findings,
    titles: Mapping[str, str],
    sources: Sequence[Path],
    watch: Stopwatch,
) -> Run:
    """`sources` are the files that the data came from."""
    recommender = replace(findings.recommender, data=findings.recommender.data.with_titles(titles))
    settings, found, tables = recommender.settings, findings.latest, plan.tables()
    test, names = Outcome(**found["test"]), plan.tested.data.names
    n_hits = sum(len(fold.relevant) for fold in plan.labels_of(plan.serving_lesson))
    result: RunResult = {
        "model": settings.model,
        "dataset": settings.dataset,
        "sources": list(map(str, sources)),
        "event": recommender.event_record(),
        "verdict": test.verdict | verdicts_on_windows(recommender.calibration),
        "data": data_summary(list(recommender.task.split.parts.values())),
        "tested_lists": _tested_lists(test, settings),
        "valid": found["valid"],
        "test": test.metrics,
        "updates": [],
        "rivals": found["rivals"],
        "lead": found["lead"],
        "refit": recommender.task.split.is_refitted,
        "seconds": watch.seconds,
        "versions": _versions(),
        "device": str(recommender.data.dataset.config["device"]),
        "rows": {name: len(part) for name, part in tables.items()},
        "calibration": _calibration_record(recommender.scorer, n_hits, settings),
        "reliability": test.reliability,
        "training": findings.training,
    }
    curves = test.curves | Curves(
        history=findings.training["history"],
        best_epoch=findings.training["best_epoch"] or 0,
        valid_metric=settings.evaluation.valid_metric.lower(),
        windows={},
    )
    if last := plan.tested.window:
        folds = [
            stage.labels for stage in plan.stages if stage.labels and stage.window and stage.window.is_tested
        ]
        level, wanted = recommender.calibration.level, sum(int(fold.n_wanted.sum()) for fold in folds)
        result["out_of_reach"] = 1 - sum(len(fold.relevant) for fold in folds) / wanted if wanted else 0.0
        curves["windows"] = window_series(folds, level.tested)
        known = level.known_at(last.period.start, last.period.length)
        curves["thresholds"] = with_ranges(curves.get("thresholds", []), known)
    if settings.run.report:
        with watch.timing("report"):
            from recbole_conf.report.run_page import run_page  # matplotlib is slow to import

            examples = _list_table(example_lists(test.lists), names)
            write_file(path / "report.html", run_page(result, curves, examples, titles).encode())
    for name, table in tables.items():
        write_table(path / f"split/{name}.tsv", table)
    write_table(path / "topk.tsv", _list_table(test.lists, names))
    if found["valid_scores"]:
        write_table(path / "valid_scores.tsv", _list_table(found["valid_scores"], plan.validated.data.names))
    if test.ratings:
        write_table(path / "predictions.tsv", _with_ids(test.ratings, names))
    return Run(**vars(save_run(path, recommender, result, curves)))


def _tested_lists(test: Outcome, settings: Settings) -> dict[str, object]:
    """How many users got one, and from which candidates."""
    users = len(np.unique(test.lists.get("user", [])))
    return {"users": users, "candidates": settings.evaluation.eval_args.mode.of_lists[1]}


def _calibration_record(scorer: CalibratedScorer, n_hits: int, settings: Settings) -> dict[str, object]:
    """What `result.json` says of the calibrators. The user is told where they fall short."""
    is_wanted, ratings = settings.evaluation.calibration, scorer.ratings
    if scorer.calibrators:
        record = scorer.calibrators["main"].describe() | {"rows": n_hits}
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


def _list_table(lists: Columns, names: Catalogues) -> pd.DataFrame:
    return _with_ids(lists, names).reindex(columns=_LIST_COLUMNS).astype({"hit": int})


def _with_ids(rows: Columns, names: Catalogues) -> pd.DataFrame:
    others, none = dict(rows), np.zeros(0, int)
    ids = {
        "user_id": names.users.ids[others.pop("user", none)],
        "item_id": names.items.ids[others.pop("item", none)],
    }
    return pd.DataFrame(ids | others)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("recbole", "torch", "numpy", "pandas", "scipy")}
    return {"recbole_conf": __version__, "python": platform.python_version(), **packages}
