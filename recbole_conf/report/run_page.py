"""A run's `report.html`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recbole_conf.core.digits import significant
from recbole_conf.metrics import keys
from recbole_conf.metrics.summary import (
    Rows,
    accuracy_rows,
    confidence_rows,
    event_sentences,
    rival_rows,
    stages,
)
from recbole_conf.report.figures import run_figures
from recbole_conf.report.pages import Illustration, render

_CAPTIONS = {
    "reliability": (
        "Reliability",
        "Points on the dotted line can be taken at their word; those below it overstate.",
    ),
    "spread": ("Spread of confidence", "A wide spread means that sure cases are told from doubtful ones."),
    "risk_coverage": (
        "Risk and coverage",
        "The loss if only the most confident rows are kept. Lower is better.",
    ),
    "error": (
        "Confidence against error",
        "The dots are mean errors, and the line is a cubic fit. It should fall.",
    ),
    "activity": (
        "By user activity",
        "Bars of equal height mean that the confidence holds for that kind of user.",
    ),
    "popularity": ("By item popularity", "The same, from rare items to popular ones."),
    "learning": ("Learning curve", "If it is still improving at the end, raise the number of epochs."),
}


def run_page(
    result: Mapping[str, Any], curves: dict[str, Any], lists: pd.DataFrame, titles: Mapping[str, str]
) -> str:
    surest = (
        lists.sort_values(["confidence", "raw_confidence"], ascending=False)
        .drop_duplicates("user_id")
        .head(30)
    )
    return render(
        "run.html",
        title=f"{result['model']} on {result['dataset']}",
        rows=result["rows"],
        event=event_sentences(result),
        is_forecast=result["event"]["kind"] == "forecast",
        verdict=_verdict(result, curves),
        illustrations=[
            Illustration(figure, *_CAPTIONS[name]) for name, figure in run_figures(curves).items()
        ],
        stages=list(stages(result["test"])),
        confidence=_with_meanings(confidence_rows(result["test"])),
        accuracy=_with_meanings(accuracy_rows(result["valid"], result["test"])),
        rival_names=list(result["rivals"]),
        rivals=[[key, *map(_cell, values)] for key, values in rival_rows(result).items()],
        has_titles=bool(titles),
        surest=[
            (
                row.user_id,
                row.item_id,
                *([titles.get(row.item_id, "")] if titles else []),
                "-" if pd.isna(row.confidence) else significant(row.confidence, 3),
                "yes" if row.hit else "no",
            )
            for row in surest.itertuples()
        ],
    )


def _cell(value: float | None, digits: int = 4) -> str:
    """With that many decimals, or with more where those would hide a small value."""
    if value is None or pd.isna(value):
        return "-"
    return significant(value, 2) if 0 < abs(value) < 10**-digits else f"{value:.{digits}f}"


def _with_meanings(rows: Rows) -> list[list[str]]:
    return [[key, *map(_cell, values), keys.metric_of(key).meaning] for key, values in rows.items()]


def _verdict(result: Mapping[str, Any], curves: dict[str, Any]) -> str:
    if "calibrated" not in curves.get("stages", {}):
        reason = result["calibration"].get("reason", "there are no test rows to measure it on")
        return f"No calibrated confidence is shown, because {reason}. A raw confidence is not a probability."
    test = result["test"]
    few = " With so few test rows, much of that gap is chance." if result["rows"]["test"] < 2000 else ""
    if curves["event"] == "rating":
        return (
            f"On the test rows a rating's confidence is off by {100 * test['ece']:.1f} percentage points on average, "
            f"and the model's raw confidence by {100 * test['raw_ece']:.1f}.{few}"
        )
    if not (ratios := [key for key in test if key.startswith("stated_ratio@")]):
        return "No test list held a hit, so the confidence could not be checked."
    length = ratios[-1].partition("@")[2]
    return (
        f"In the test lists the confidences foretold {test[ratios[-1]]:.2f} times the hits that came; 1 is right. "
        f"They are off by {_cell(100 * test[f'ece@{length}'], 1)} percentage points on average, "
        f"and the model's raw confidence by {_cell(100 * test[f'raw_ece@{length}'], 1)}.{few}"
    )
