"""An audit from its events to its folder, and the new run whose calibrators are fitted to those events."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

from pydantic import Field

from recbole_conf.calibration.calibration import Calibration, Calibrators, Case
from recbole_conf.calibration.learning import Learning, calibrate_ratings
from recbole_conf.config import patches
from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Number
from recbole_conf.data.files.table import TableSource
from recbole_conf.data.files.writing import write_file, write_json
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.agreement import TOLERANCE, verdicts_on_windows
from recbole_conf.evaluator.audit import (
    Audit,
    audited_rows,
    check_lists,
    check_ratings,
    own_lists,
    stated_places,
)
from recbole_conf.evaluator.curves import Curves
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.store import folder
from recbole_conf.runs.store.saved import SavedRun, save_run
from recbole_conf.task.backtest import FEWEST_EVENTS
from recbole_conf.task.folds import Fold

logger = logging.getLogger(__name__)

_Tolerance = Annotated[Number, Field(gt=1)]


@patches.quiet()
def audit_run(
    run: SavedRun,
    events: TableSource,
    lists: TableSource | None = None,
    output_dir: Path | None = None,
    recalibrate: bool = False,
    k: int = 10,
    tolerance: float = TOLERANCE,
    ratings_only: bool = False,
    at_visit: bool = False,
    form: Mapping[str, object] | None = None,
) -> Audit:
    """`Run.audit` says what the arguments mean. `form` holds settings for how the events are written."""
    k = checked(Count, k, "k")
    tolerance = checked(_Tolerance, tolerance, "tolerance")
    recommender = run.recommender.for_event(at_visit)
    if at_visit and (recalibrate or ratings_only):
        raise UserError(
            "at_visit audits lists alone, and writes no new run. `update` corrects a visit's level."
        )
    _check_folder(run, output_dir, recalibrate)
    if not recommender.scorer.calibrators:
        raise UserError(
            "This run has no calibrated confidence to audit. Train with calibration and validation rows."
        )
    if "recalibrated_from" in run.result["calibration"]:
        logger.warning(
            "This run was recalibrated. If on these same events, then agreeing with them is no test of it."
        )
    rows = audited_rows(Reader(recommender, form), events, reads_times=not ratings_only)
    task = recommender.task
    ratings = recommender.scorer.ratings
    fold = task.later_fold(recommender.data.names, rows) if recalibrate or ratings else None
    of_ratings = fold if fold and ratings and ratings.calibrator and len(fold.outcomes.rated) else None
    if ratings_only and (lists is not None or not of_ratings):
        raise UserError(
            "ratings_only needs a rating model, new ratings of its users and items, and no lists."
        )
    judges_own_lists, checks = not of_ratings or task.are_all_events(rows), {}
    if judges_own_lists or lists is not None:
        listed = own_lists(recommender, k) if lists is None else Reader(recommender).sent_lists(lists)
        checks["lists"] = check_lists(recommender, stated_places(run.recommender, listed, at_visit), rows)
    if of_ratings:
        checks["ratings"] = check_ratings(recommender, of_ratings)
        if skipped := int(rows.rating.notna().sum()) - checks["ratings"].overall.rows:
            logger.info(
                "Left out %d ratings of unknown users or items, or of pairs that the run had.", skipped
            )
    audit = Audit(run.audit_title, checks, tolerance, output_dir)
    if output_dir is None:
        return audit

    if recalibrate and fold:
        recommender = _with_new_list_calibrators(recommender, fold) if judges_own_lists else recommender
        recommender = _with_new_rating_calibrator(recommender, fold) if of_ratings else recommender
    settings = recommender.settings
    target = replace(settings, run=settings.run.model_copy(update={"output_dir": str(output_dir)}))
    with folder.claim(target, "audit", [run.path], last_file=None if recalibrate else "audit.json") as path:
        write_audit(path, audit, recalibrate)
        if recalibrate and fold:
            _save_recalibrated(path, run, recommender, len(fold.relevant) if judges_own_lists else None)
    return audit


def write_audit(path: Path, audit: Audit, is_recalibrated: bool) -> None:
    from recbole_conf.report.audit_page import audit_page  # matplotlib is slow to import

    write_file(path / "audit.html", audit_page(audit, is_recalibrated).encode())
    write_json(path / "audit.json", audit.record())


def _check_folder(run: SavedRun, output_dir: Path | None, recalibrate: bool) -> None:
    if output_dir is not None:
        run.check_successor(output_dir, "An audit")
    elif recalibrate:
        raise UserError("recalibrate writes a new run, so it needs an output_dir.")


def _with_new_list_calibrators(old: Recommender, fold: Fold) -> Recommender:
    """The model, its reranker and the histories stay."""
    _require_enough(len(fold.relevant), "relevant events of known users and items")
    learning, own_case = Learning.of([fold], usual_in=fold), old.own_case
    scorer = replace(old.scorer, task=fold.task)
    own = Calibrators(learning.list_calibrators(scorer, fold), old.calibration[own_case].of_ratings)
    of_histories = (
        replace(old.history_scorers["usual"], task=fold.task) if old.setup.takes_histories else None
    )
    sample = learning.sample_histories(of_histories, fold, old.setup.is_folded_in and own_case == "known")
    sample[own_case] = learning.spare_lists(scorer, fold)
    sample = learning.reranked(sample, scorer.scorer.reranker, get_args(Case))
    calibration = Calibration(
        {"known": old.calibration["known"], own_case: own},
        old.calibration.reranker,
        of_visits=old.calibration.of_visits,
        has_audited_ratings=old.calibration.has_audited_ratings,
    )
    return Recommender.of(
        old.model, old.data, fold.task, learning.for_serving(calibration, [sample], scorer.ratings)
    )


def _with_new_rating_calibrator(old: Recommender, fold: Fold) -> Recommender:
    assert old.scorer.ratings is not None
    _require_enough(len(fold.outcomes.rated), "ratings of known users and items")
    # The ratings of users who were given by a history were of another kind.
    cases = {
        case: one if case == "known" else replace(one, of_ratings=None)
        for case, one in old.calibration.cases.items()
    }
    calibrator = calibrate_ratings(old.scorer.ratings, fold).calibrator
    cases[old.own_case] = replace(cases[old.own_case], of_ratings=calibrator)
    return old.calibrated(replace(old.calibration, cases=cases, has_audited_ratings=True))


def _save_recalibrated(path: Path, old: SavedRun, recommender: Recommender, n_hits: int | None) -> None:
    """The old run's figures for its own calibrators say nothing of the new ones, so they are left behind.

    `n_hits` are those that new calibrators of lists learned from.
    """
    record = old.result["calibration"] | {"recalibrated_from": old.path.absolute().name}
    if n_hits is not None:
        record |= recommender.scorer.calibrators["main"].describe() | {"rows": n_hits}
    if (ratings := recommender.scorer.ratings) and ratings.calibrator:
        record["ratings"] = {"kind": ratings.calibrator.kind, "delta": ratings.delta}
    valid, test = (
        {key: value for key, value in metrics.items() if not keys.needs_calibrator(key)}
        for metrics in (old.result["valid"], old.result["test"])
    )
    event = recommender.event_record()
    result = old.result | RunResult(
        event=event,
        calibration=record,
        reliability={},
        verdict=verdicts_on_windows(recommender.calibration),
        valid=valid,
        test=test,
    )
    curves = Curves(
        history=old.curves["history"],
        best_epoch=old.curves["best_epoch"],
        valid_metric=old.curves["valid_metric"],
    )
    old.copy_tables(path)
    save_run(path, recommender, result, curves)


def _require_enough(count: int, what: str) -> None:
    if count < FEWEST_EVENTS:
        raise UserError(f"Recalibrating needs at least {FEWEST_EVENTS} {what}, and there are {count}.")
