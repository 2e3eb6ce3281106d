"""An audit's `audit.html`."""

from collections.abc import Mapping, Sequence

import numpy as np

from recbole_conf.metrics.agreement import Agreement
from recbole_conf.report.figures import COLOURS, canvas
from recbole_conf.report.markup import TextTable
from recbole_conf.report.pages import Illustration, render

# The event, the conclusion, the tables and the groups behind them, for lists or for ratings.
AuditSection = tuple[str, str, Sequence[TextTable], Mapping[str, Sequence[Agreement]]]


def audit_page(title: str, sections: Sequence[AuditSection], tolerance: float, is_recalibrated: bool) -> str:
    shown = [
        {
            "sentence": sentence,
            "conclusion": conclusion,
            "tables": tables,
            "illustrations": [_illustration(heading, rows) for heading, rows in groups.items()],
        }
        for sentence, conclusion, tables, groups in sections
    ]
    return render(
        "audit.html", title=title, sections=shown, tolerance=tolerance, is_recalibrated=is_recalibrated
    )


def _illustration(heading: str, groups: Sequence[Agreement]) -> Illustration:
    figure, axes = canvas(heading, "Share of rows")
    stated, observed, least, most = (
        np.array(
            [
                np.array([one.stated, one.observed, one.stated / one.upper, one.stated / one.lower])
                / one.rows
                for one in groups
                if one.stated
            ]
        )
        .reshape(-1, 4)
        .T
    )
    places, errors = np.arange(len(stated)), np.abs([observed - least, most - observed])
    axes.bar(places - 0.2, stated, 0.4, color=COLOURS["calibrated"], label="stated")
    axes.bar(places + 0.2, observed, 0.4, yerr=errors, color="grey", label="observed")
    axes.set_xticks(places, [one.label.replace(" to ", " to\n") for one in groups if one.stated], fontsize=7)
    axes.margins(y=0.3)
    axes.legend(frameon=False)
    return Illustration(
        figure, heading, "The lines are 95% intervals. A stated bar should end within its neighbour's."
    )
