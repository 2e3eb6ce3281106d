"""An audit's `audit.html`, and its tables for the terminal."""

from recbole_conf.data.files.writing import significant
from recbole_conf.evaluator.agreement import Agreement, Rates, as_rates
from recbole_conf.evaluator.audit import Audit, Check
from recbole_conf.report.drawing import COLOURS, canvas, draw_reliability, draw_stated_and_observed
from recbole_conf.report.pages import Illustration, TextTable, render


def audit_page(audit: Audit, is_recalibrated: bool) -> str:
    sections = [
        {
            "sentence": check.sentence,
            "verdict": check.overall.verdict(audit.tolerance),
            "conclusion": audit.conclusion(check),
            "tables": audit_tables(check, audit.tolerance),
        }
        for check in audit.checks.values()
    ]
    figures = [
        [_illustration(heading, as_rates(groups)) for heading, groups in check.groups.items()]
        for check in audit.checks.values()
    ]
    shown = list(zip(sections, figures, strict=True))
    return render("audit.html", title=audit.title, sections=shown, is_recalibrated=is_recalibrated)


def audit_tables(check: Check, tolerance: float) -> list[TextTable]:
    """Overall, and by each kind of group."""
    header = ["Rows", "Stated", "Observed", "Hits", "Ratio", "95% interval", "Verdict"]
    groups = {check.subject.capitalize(): [check.overall], **check.groups}
    return [
        TextTable(title, [title, *header], [_cells(one, tolerance) for one in rows])
        for title, rows in groups.items()
    ]


def _cells(one: Agreement, tolerance: float) -> list[str]:
    rates = [significant(total / one.rows, 3) for total in (one.stated, one.observed)]
    return [
        one.label,
        f"{one.rows:,}",
        *rates,
        f"{one.observed:,}",
        one.ratio_text,
        one.interval,
        one.verdict(tolerance),
    ]


def _illustration(heading: str, rates: Rates) -> Illustration:
    figure, axes = canvas(heading, "Share that came true")
    if heading == "Confidence":
        draw_reliability(axes, rates, COLOURS["calibrated"])
        return Illustration(figure, "Reliability", "Each 95% interval should cross the dotted line.")
    draw_stated_and_observed(axes, rates, COLOURS["calibrated"])
    return Illustration(
        figure, heading, "The lines are 95% intervals. A stated bar should end within its neighbour's."
    )
