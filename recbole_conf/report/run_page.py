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
    why_no_verdict,
)
from recbole_conf.report.captions import CAPTIONS
from recbole_conf.report.figures import run_figures
from recbole_conf.report.markup import TextTable
from recbole_conf.report.pages import Illustration, render

_HEADLINES = {
    "holds": "the confidence held",
    "overstated": "the confidence was too high",
    "understated": "the confidence was too low",
    "undecided": "the test rows cannot tell whether the confidence holds",
}


def run_page(
    result: Mapping[str, Any], curves: Mapping[str, Any], examples: pd.DataFrame, titles: Mapping[str, str]
) -> str:
    """`examples` are the rows of `topk.tsv` that are to be shown."""
    figures = run_figures(curves, result["reliability"])
    return render(
        "run.html",
        title=f"{result['model']} on {result['dataset']}",
        rows=result["rows"],
        tested=result["tested_lists"],
        event=event_sentences(result),
        is_forecast=result["event"]["kind"] == "forecast",
        is_of_ratings=curves.get("event") == "rating",
        verdicts=result["verdict"],
        headlines=_HEADLINES,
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
            _list_cells(str(user), rows, titles) for user, rows in examples.groupby("user_id", sort=False)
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
        f"{row['expected_hits']:,.1f}",
        f"{row['hits']:,}",
    ]


def _window_rows(windows: Mapping[str, Any]) -> list[list[str]]:
    rates, rows = windows["rates"], []
    for window in windows["sizes"]:
        shares = ["-", "-"]
        if rates and window["after"] in rates["labels"]:
            place = rates["labels"].index(window["after"])
            shares = [_percent(rates[key][place]) for key in ("stated", "observed")]
        counts = [f"{window[key]:,}" for key in ("known_users", "active_users", "relevant_pairs")]
        rows.append(
            [window["after"], "test" if window is windows["sizes"][-1] else "calibrate", *shares, *counts]
        )
    return rows


def _list_cells(user: str, rows: pd.DataFrame, titles: Mapping[str, str]) -> TextTable:
    cells = [
        [
            str(row.item_id),
            *([titles.get(row.item_id, "")] if titles else []),
            "-" if pd.isna(row.confidence) else significant(row.confidence, 3),
            "yes" if row.hit else "no",
        ]
        for row in rows.itertuples()
    ]
    return TextTable(f"User {user}", ["Item", *(["Title"] if titles else []), "Confidence", "Hit"], cells)


def _data_rows(data: Mapping[str, Any]) -> list[list[str]]:
    rows = [[name.capitalize(), f"{data[name]:,}"] for name in ("users", "items", "events")]
    rows.append(["Pairs with an event", _percent(data["density"])])
    rows += [
        [f"Events of the median {whose}", f"{data[f'median_events_of_{whose}']:,g}"]
        for whose in ("user", "item")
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
