"""A new run, whose calibrators are fitted to an audit's events. The model and the histories stay."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recbole_conf.assembly import is_folded_in, takes_histories
from recbole_conf.core.errors import UserError
from recbole_conf.evaluation import evidence
from recbole_conf.evaluation.calibrate import Calibration, calibrate_lists, calibrate_ratings, can_spare
from recbole_conf.evaluation.history_calibration import HistoryCases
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
    settings, spares = fitted.settings, can_spare([fold])
    recommender = replace(fitted.recommender, event=fold.event)
    of_lists = calibrate_lists(recommender, fold, settings.evaluation.calibration).calibrators
    calibration = replace(Calibration.of(recommender), of_lists=of_lists)
    kept = evidence.gather_lists(recommender, fold, settings) if spares else []

    of_histories = (
        replace(fitted.recommender_for("usual"), event=fold.event) if takes_histories(fitted.setup) else None
    )
    cases = HistoryCases.of(
        settings, spares, fold, is_folded_in(fitted.setup) and not fitted.is_ahead_of_model
    )
    return replace(
        fitted,
        split=replace(fitted.split, odds_factor=1.0),
        recommender=calibration.applied_to(recommender),
        spare_users=np.zeros(0, np.int64),
        past_lists=[evidence.with_confidences(lists, calibration, settings) for lists in kept],
        history_calibration=cases.learn([cases.gather(of_histories, fold)], of_histories, calibration),
        pending=(),
    )


def with_new_rating_calibrator(fitted: Fitted, fold: Fold) -> Fitted:
    assert fitted.recommender.ratings is not None
    _require_enough(len(fold.outcomes.rated), "ratings of known users and items")
    ratings = calibrate_ratings(fitted.recommender.ratings, fold)
    measured = fitted.history_calibration  # whose ratings were of another kind
    usual, short = (case and replace(case, of_ratings=None) for case in (measured.usual, measured.short))
    return replace(
        fitted,
        recommender=replace(fitted.recommender, ratings=ratings),
        history_calibration=replace(measured, usual=usual, short=short),
        has_audited_ratings=True,
    )


def save_recalibrated(path: Path, old: SavedRun, fitted: Fitted, fold: Fold) -> None:
    """The old run's figures for its own calibrators say nothing of the new ones, so they are left behind."""
    calibration: dict[str, Any] = old.result["calibration"] | {"recalibrated_from": old.path.absolute().name}
    if fitted.recommender.calibrators is not old.fitted.recommender.calibrators:
        calibration |= fitted.recommender.calibrators["main"].describe() | {"rows": len(fold.relevant)}
    if (ratings := fitted.recommender.ratings) and ratings.calibrator:
        calibration["ratings"] = {"kind": ratings.calibrator.kind, "delta": ratings.delta}
    result = old.result | {"event": event_record(fitted), "calibration": calibration, "reliability": {}}
    result["verdict"] = {}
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
