"""An audit's `audit.html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recbole_conf.metrics.agreement import Rates
from recbole_conf.report.drawing import COLOURS, canvas, draw_reliability, draw_stated_and_observed
from recbole_conf.report.markup import TextTable
from recbole_conf.report.pages import Illustration, render


@dataclass(frozen=True)
class AuditSection:
    """For lists or for ratings. `sentence` states the event, and `groups` are under their headings."""

    sentence: str
    verdict: str
    conclusion: str
    tables: Sequence[TextTable]
    groups: Mapping[str, Rates]


def audit_page(title: str, sections: Sequence[AuditSection], is_recalibrated: bool) -> str:
    shown = [(one, [_illustration(*group) for group in one.groups.items()]) for one in sections]
    return render("audit.html", title=title, sections=shown, is_recalibrated=is_recalibrated)


def _illustration(heading: str, rates: Rates) -> Illustration:
    figure, axes = canvas(heading, "Share that came true")
    if heading == "Confidence":
        draw_reliability(axes, rates, COLOURS["calibrated"])
        return Illustration(figure, "Reliability", "Each 95% interval should cross the dotted line.")
    draw_stated_and_observed(axes, rates, COLOURS["calibrated"])
    return Illustration(
        figure, heading, "The lines are 95% intervals. A stated bar should end within its neighbour's."
    )
