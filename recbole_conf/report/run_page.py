"""A run's `report.html`, with the title and the caption of each figure."""

from collections.abc import Mapping

import pandas as pd

from recbole_conf.data.files.writing import significant
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.curves import Curves, WindowSeries
from recbole_conf.report.figures import run_figures
from recbole_conf.report.pages import Illustration, TextTable, render
from recbole_conf.report.summary import (
    VISIT_NOTE,
    DataSummary,
    Rows,
    RunResult,
    accuracy_rows,
    accuracy_sentences,
    confidence_rows,
    event_sentences,
    rival_rows,
    stages,
    why_no_verdict,
)

_SCATTER = (
    "Dots are up to 1,000 test rows, rings are mean errors, and the margins show how all rows are spread. "
    "The line is the cubic fit to all rows, kept within the errors that occurred. "
    "The rings should fall; a cubic can swing where rows are few."
)
_TEN_BINS = "The bars should match their hatching. Above each is its number of listed items."

CAPTIONS = {
    "trust": {
        "reliability": (
            "Reliability",
            "Each 95% interval should cross the dotted line. Points below it overstate.",
        ),
        "raw_reliability": (
            "Before calibration",
            "The same for the model's own confidence, on its own axes.",
        ),
        "activity": (
            "By user activity",
            "The lines are 95% intervals. A stated bar should end within its neighbour's.",
        ),
        "popularity": ("By item popularity", "The same, from rare items to popular ones."),
        "spread": (
            "Spread of confidence",
            "A wide spread means that sure cases are told from doubtful ones.",
        ),
        "risk_coverage": (
            "Risk and coverage",
            "The loss if only the most confident rows are kept. Lower is better.",
        ),
    },
    "time": {
        "windows": (
            "Each window",
            "The lines are 95% intervals of chance alone. What lies beyond them is drift.",
        ),
    },
    "papers": {
        "raw_error": ("Raw confidence against error", _SCATTER),
        "error": ("Confidence against error", _SCATTER),
        "ten_bins_uncompressed": ("The lists in ten bins, before Conf-GNNRec", _TEN_BINS),
        "ten_bins_raw": ("The lists in ten bins, before calibration", _TEN_BINS),
        "ten_bins_calibrated": ("The lists in ten bins, after calibration", _TEN_BINS),
    },
    "training": {
        "learning": ("Learning curve", "If it is still improving at the end, raise the number of epochs."),
    },
}

_HEADLINES = {
    "holds": "the confidence held",
    "overstated": "the confidence was too high",
    "understated": "the confidence was too low",
    "undecided": "the test rows cannot tell whether the confidence holds",
}


def run_page(result: RunResult, curves: Curves, examples: pd.DataFrame, titles: Mapping[str, str]) -> str:
    """`examples` are the rows of `topk.tsv` that are to be shown."""
    figures = run_figures(curves, result["reliability"])
    return render(
        "run.html",
        title=f"{result['model']} on {result['dataset']}",
        rows=result["rows"],
        tested=result["tested_lists"],
        event=event_sentences(result),
        is_of_ratings=curves.get("event") == "rating",
        verdicts=result["verdict"],
        headlines=_HEADLINES,
        accuracy_sentences=accuracy_sentences(result),
        visit_note=VISIT_NOTE,
        why_no_verdict=why_no_verdict(result),
        figures={
            section: [
                Illustration(figures[name], *words) for name, words in captions.items() if name in figures
            ]
            for section, captions in CAPTIONS.items()
        },
        thresholds=list(map(_threshold_cells, curves.get("thresholds", []))),
        windows=_window_rows(curves["windows"]) if curves.get("windows") else [],
        examples=[
            _list_cells(number, rows, titles)
            for number, (_, rows) in enumerate(examples.groupby("user_id", sort=False), 1)
        ],
        data=_data_rows(result["data"]),
        stages=list(stages(result["test"])),
        confidence=_with_meanings(confidence_rows(result["test"])),
        accuracy=_with_meanings(accuracy_rows(result["valid"], result["test"])),
        rival_names=list(result["rivals"]),
        rivals=[[key, *map(_cell, values)] for key, values in rival_rows(result).items()],
    )


def _percent(share: float) -> str:
    return f"{significant(100 * share, 3)}%"


def _threshold_cells(row: Mapping[str, float]) -> list[str]:
    return [
        f"{row['threshold']:g}" if row["threshold"] else "none",
        f"{row['users']:,} ({_percent(row['share_of_users'])})",
        f"{row['items']:,}",
        _percent(row["precision"]),
        f"{row['expected_hits']:,.1f}"
        + (f" ({row['lower']:,} to {row['upper']:,})" if "lower" in row else ""),
        f"{row['hits']:,}",
    ]


def _window_rows(windows: WindowSeries) -> list[list[str]]:
    rates, rows = windows["rates"], []
    for window in windows["sizes"]:
        shares = ["-", "-"]
        if rates and window["after"] in rates["labels"]:
            place = rates["labels"].index(window["after"])
            shares = [_percent(rates[key][place]) for key in ("stated", "observed")]
        counts = [f"{window[key]:,}" for key in ("known_users", "active_users", "relevant_pairs")]
        rows.append([window["after"], *shares, *counts])
    return rows


def _list_cells(number: int, rows: pd.DataFrame, titles: Mapping[str, str]) -> TextTable:
    """It names no user, since the page is passed around."""
    cells = [
        [
            str(row.item_id),
            *([titles.get(row.item_id, "")] if titles else []),
            "-" if pd.isna(row.confidence) else significant(row.confidence, 3),
            "yes" if row.hit else "no",
        ]
        for row in rows.itertuples()
    ]
    return TextTable(f"List {number}", ["Item", *(["Title"] if titles else []), "Confidence", "Hit"], cells)


def _data_rows(data: DataSummary) -> list[list[str]]:
    rows = [
        ["Users", f"{data['users']:,}"],
        ["Items", f"{data['items']:,}"],
        ["Events", f"{data['events']:,}"],
        ["Pairs with an event", _percent(data["density"])],
        ["Events of the median user", f"{data['median_events_of_user']:,g}"],
        ["Events of the median item", f"{data['median_events_of_item']:,g}"],
    ]
    if "lowest_rating" in data:
        rows.append(["Ratings", f"{data['lowest_rating']:g} to {data['highest_rating']:g}"])
    if "first_time" in data:
        rows.append(["Times", f"{data['first_time']} to {data['last_time']}"])
    return rows


def _cell(value: float | None, digits: int = 4) -> str:
    """With that many decimals, or with more where those would hide a small value."""
    if value is None or pd.isna(value):
        return "-"
    return significant(value, 2) if 0 < abs(value) < 10**-digits else f"{value:.{digits}f}"


def _with_meanings(rows: Rows) -> list[list[str]]:
    return [[key, *map(_cell, values), keys.metric_of(key).meaning] for key, values in rows.items()]
