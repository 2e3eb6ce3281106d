"""A new run, whose calibrators are fitted to an audit's events. The model and the histories stay."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recbole_conf.core.errors import UserError
from recbole_conf.evaluation import samples
from recbole_conf.evaluation.calibrate import as_evidence, calibrate_lists, calibrate_ratings, can_spare
from recbole_conf.io.writing import replacing, write_file
from recbole_conf.metrics import keys
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.wording import event_record
from recbole_conf.settings.files import dump_settings
from recbole_conf.splitting.backtest import FEWEST_EVENTS
from recbole_conf.splitting.folds import Fold
from recbole_conf.store.saved import SavedRun, save_run


def with_new_list_calibrators(fitted: Fitted, fold: Fold) -> Fitted:
    _require_enough(len(fold.relevant), "relevant events of known users and items")
    recommender = calibrate_lists(
        replace(fitted.recommender, event=fold.event), fold, fitted.settings.evaluation.calibration
    )
    past_lists, depth = [], samples.promise_depth(fitted.settings.evaluation.topk)
    if can_spare([fold]):
        past_lists = [
            as_evidence(samples.list_sample(recommender, fold, depth), recommender.calibrators["main"], depth)
        ]
    return replace(fitted, recommender=recommender, spare_users=np.zeros(0, np.int64), past_lists=past_lists)


def with_new_rating_calibrator(fitted: Fitted, fold: Fold) -> Fitted:
    assert fitted.recommender.ratings is not None
    _require_enough(len(fold.outcomes.rated), "ratings of known users and items")
    ratings = calibrate_ratings(fitted.recommender.ratings, fold)
    return replace(fitted, recommender=replace(fitted.recommender, ratings=ratings), has_audited_ratings=True)


def save_recalibrated(path: Path, old: SavedRun, fitted: Fitted, fold: Fold) -> None:
    """The old run's figures for its own calibrators say nothing of the new ones, so they are left behind."""
    calibration: dict[str, Any] = old.result["calibration"] | {"recalibrated_from": old.path.absolute().name}
    if fitted.recommender.calibrators is not old.fitted.recommender.calibrators:
        calibration |= fitted.recommender.calibrators["main"].describe() | {"rows": len(fold.relevant)}
    if (ratings := fitted.recommender.ratings) and ratings.calibrator:
        calibration["ratings"] = {"kind": ratings.calibrator.kind, "delta": ratings.delta}
    result = old.result | {"event": event_record(fitted), "calibration": calibration, "reliability": {}}
    for phase in ("valid", "test"):
        result[phase] = {key: value for key, value in result[phase].items() if not keys.needs_calibrator(key)}
    for table in old.path.glob("split/*.tsv"):
        with replacing(path / "split" / table.name) as partial:
            shutil.copyfile(table, partial)
    write_file(path / "config.yaml", dump_settings(fitted.settings.to_repeat()).encode())
    save_run(
        path, fitted, result, {key: old.curves[key] for key in ("history", "best_epoch", "valid_metric")}
    )


def _require_enough(count: int, what: str) -> None:
    if count < FEWEST_EVENTS:
        raise UserError(f"Recalibrating needs at least {FEWEST_EVENTS} {what}, and there are {count}.")
