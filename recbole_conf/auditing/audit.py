"""An audit from its events to its verdict, its page and its folder."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from recbole_conf.auditing import checks, recalibration
from recbole_conf.auditing.checks import Check
from recbole_conf.auditing.later_rows import fold_of, read_later_rows
from recbole_conf.backend import patches
from recbole_conf.core.digits import significant
from recbole_conf.core.errors import UserError
from recbole_conf.io.writing import write_file, write_json
from recbole_conf.metrics.agreement import TOLERANCE, VERDICTS, Agreement, as_rates
from recbole_conf.report.markup import TextTable
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count, Number
from recbole_conf.store import folder
from recbole_conf.store.saved import SavedRun

logger = logging.getLogger(__name__)

_Tolerance = Annotated[Number, Field(gt=1)]


@dataclass(frozen=True)
class Audit:
    """`checks` has one entry for `lists`, one for `ratings`, or both. `path` is its folder, if it has one."""

    title: str
    checks: dict[str, Check]
    tolerance: float
    path: Path | None = None

    @property
    def verdict(self) -> str:
        """The worst of the checks': `overstated`, `understated`, `undecided` or `holds`."""
        return min(
            (check.overall.verdict(self.tolerance) for check in self.checks.values()),
            key=list(VERDICTS).index,
        )

    @property
    def passed(self) -> bool:
        """False if a whole interval lies outside the band."""
        return self.verdict in ("holds", "undecided")

    def conclusion(self, check: Check) -> str:
        return check.overall.conclusion(self.tolerance)

    def tables(self, check: Check) -> list[TextTable]:
        """Overall, and by each kind of group."""
        header = ["Rows", "Stated", "Observed", "Hits", "Ratio", "95% interval", "Verdict"]
        groups = {check.subject.capitalize(): [check.overall], **check.groups}
        return [
            TextTable(title, [title, *header], list(map(self._cells, rows))) for title, rows in groups.items()
        ]

    def record(self) -> dict[str, Any]:
        """The contents of `audit.json`."""
        found: dict[str, Any] = {"verdict": self.verdict, "passed": self.passed, "tolerance": self.tolerance}
        for subject, check in self.checks.items():
            groups = {
                title: [one.record(self.tolerance) for one in rows] for title, rows in check.groups.items()
            }
            found[subject] = vars(check) | {"overall": check.overall.record(self.tolerance), "groups": groups}
        return found

    def _cells(self, one: Agreement) -> list[str]:
        rates = [significant(total / one.rows, 3) for total in (one.stated, one.observed)]
        return [
            one.label,
            f"{one.rows:,}",
            *rates,
            f"{one.observed:,}",
            one.ratio_text,
            one.interval,
            one.verdict(self.tolerance),
        ]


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
    reading: Mapping[str, object] | None = None,
) -> Audit:
    """`Run.audit` says what the arguments mean. `reading` holds settings for how the events are written."""
    k, tolerance, fitted = checked(Count, k, "k"), checked(_Tolerance, tolerance, "tolerance"), run.fitted
    _check_folder(run, output_dir, recalibrate)
    if not fitted.recommender.calibrators:
        raise UserError(
            "This run has no calibrated confidence to audit. Train with calibration and validation rows."
        )
    if recalibrate and fitted.split.is_of_next_items:
        raise UserError(
            "A run of the next item is calibrated on each user's last events. Run it again with the new ones."
        )
    if "recalibrated_from" in run.result["calibration"]:
        logger.warning(
            "This run was recalibrated. If on these same events, then agreeing with them is no test of it."
        )
    rows = read_later_rows(fitted, events, reading or {}, reads_times=not ratings_only)
    fold, is_forecast, found = fold_of(fitted, rows), fitted.recommender.event.horizon is not None, {}

    predictor = fitted.recommender.ratings
    of_ratings = predictor is not None and predictor.calibrator is not None and len(fold.outcomes.rated) > 0
    if ratings_only and (lists is not None or not of_ratings):
        raise UserError(
            "ratings_only needs a rating model, new ratings of its users and items, and no lists."
        )
    # Ratings with no times, or of a run that forecasts nothing, may be of items that were shown at random.
    of_own_lists = not of_ratings or (is_forecast and "timestamp" in rows)
    if of_own_lists or lists is not None:
        if is_forecast and "timestamp" not in rows:
            raise UserError("A forecast's lists are about a period, so the events need a column of times.")
        listed = checks.own_lists(fitted, k) if lists is None else checks.sent_lists(fitted, lists, {})
        found["lists"] = checks.check_lists(fitted, listed, rows)
    if of_ratings:
        found["ratings"] = checks.check_ratings(fitted, fold)
        if skipped := int(rows.rating.notna().sum()) - found["ratings"].overall.rows:
            logger.info(
                "Left out %d ratings of unknown users or items, or of pairs that the run had.", skipped
            )

    audit = Audit(f"Audit of {run.result['model']} on {run.result['dataset']}", found, tolerance, output_dir)
    if recalibrate:
        fitted = recalibration.with_new_list_calibrators(fitted, fold) if of_own_lists else fitted
        fitted = recalibration.with_new_rating_calibrator(fitted, fold) if of_ratings else fitted
    if output_dir is not None:
        target = replace(
            fitted.settings, run=fitted.settings.run.model_copy(update={"output_dir": str(output_dir)})
        )
        with folder.claim(target, "audit", last_file=None if recalibrate else "audit.json") as path:
            write_audit(path, audit, recalibrate)
            if recalibrate:
                recalibration.save_recalibrated(path, run, fitted, fold)
    return audit


def write_audit(path: Path, audit: Audit, is_recalibrated: bool) -> None:
    from recbole_conf.report.audit_page import AuditSection, audit_page  # matplotlib is slow to import

    sections = [
        AuditSection(
            check.sentence,
            check.overall.verdict(audit.tolerance),
            audit.conclusion(check),
            audit.tables(check),
            {heading: as_rates(groups) for heading, groups in check.groups.items()},
        )
        for check in audit.checks.values()
    ]
    write_file(path / "audit.html", audit_page(audit.title, sections, is_recalibrated).encode())
    write_json(path / "audit.json", audit.record())


def _check_folder(run: SavedRun, output_dir: Path | None, recalibrate: bool) -> None:
    if output_dir is None:
        if recalibrate:
            raise UserError("recalibrate writes a new run, so it needs an output_dir.")
        return
    if output_dir.resolve().is_relative_to(run.path.resolve()):
        raise UserError(f"An audit leaves the run as it is. Choose an output_dir outside {run.path}.")
    folder.check_free(str(output_dir))
