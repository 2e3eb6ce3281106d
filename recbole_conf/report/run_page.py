"""A run's `report.html`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recbole_conf.evaluator import names
from recbole_conf.report import html
from recbole_conf.report.figures import run_figures

_MEANINGS = {
    "recall": "The share of a user's held-out items that their list finds. Higher is better.",
    "mrr": "One over the rank of the first hit. Higher is better.",
    "ndcg": "Hits count for more near the top; 1 is a perfect list.",
    "graded_ndcg": "The same, with better rated items counting for more.",
    "map": "The precision at each hit, averaged. Higher is better.",
    "hit": "The share of lists with at least one hit.",
    "precision": "The share of listed items that are hits.",
    "gauc": "The chance that a held-out item ranks above another item.",
    "itemcoverage": "The share of all items that are in some list.",
    "averagepopularity": "The listed items' mean number of training rows.",
    "giniindex": "How unevenly items are recommended; 0 is even.",
    "shannonentropy": "How varied the listed items are.",
    "tailpercentage": "The share of listed items that are rare.",
    "rmse": "The typical error of a predicted rating, with large ones weighing more. Lower is better.",
    "mae": "The mean error of a predicted rating. Lower is better.",
    "ece": "The mean gap between the confidence and what happened. 0 is perfect.",
    "brier_skill": "0 is no better than always stating the average; 1 is perfect; below 0 is worse.",
    "conf_auc": "The chance that a hit has a higher confidence than a miss. 0.5 is guessing.",
    "nll": "How surprised the model is by the true rating. Lower is better.",
    "crps": "The distance from the predicted distribution to the true rating. Lower is better.",
    "coverage": "The share of ratings inside their interval. It should match the interval's level.",
    "interval_width": "The intervals' mean width. Narrower is better at the same coverage.",
    "aurc": "The area under the risk-coverage curve. Lower is better.",
    "conf_error_pearson": "Negative when confident predictions have smaller errors.",
    "conf_error_spearman": "The same, by rank.",
    "std_error_pearson": "Positive when a wider spread goes with a larger error.",
}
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


def run_page(result: Mapping[str, Any], curves: dict[str, Any], lists: pd.DataFrame) -> str:
    test, rows = result["test"], result["rows"]
    accuracy = [key for key in test if not names.is_about_confidence(key)]
    confidence = dict.fromkeys(
        key.removeprefix("raw_").removeprefix("baseline_") for key in test if key not in accuracy
    )

    def cells(key: str, *values: float | None) -> list[str]:
        return [key, *("-" if v is None else f"{v:.4f}" for v in values), _MEANINGS[names.stem(key)]]

    surest = (
        lists.sort_values(["confidence", "raw_confidence"], ascending=False)
        .drop_duplicates("user_id")
        .head(30)
    )
    parts = [
        html.text(
            "p",
            "Trained on {train:,} rows, calibrated on {valid:,} and measured on {test:,} others.".format(
                **rows
            ),
        ),
        html.text("h2", "Can the confidence be trusted?"),
        html.text("p", _verdict(result, curves)),
        html.grid((figure, *_CAPTIONS[name]) for name, figure in run_figures(curves).items()),
        html.text("h2", "Confidence metrics"),
        html.text(
            "p",
            "Raw is the model's own confidence. The baseline knows only the user's activity and the rank. "
            "A name with @k is about the first k places of the lists.",
        ),
        html.table(
            ["Metric", "Calibrated", "Raw", "Baseline", "Meaning"],
            (cells(key, *(test.get(prefix + key) for prefix in names.PREFIXES)) for key in confidence),
        ),
        html.text("h2", "Accuracy"),
        html.table(
            ["Metric", "Validation", "Test", "Meaning"],
            (cells(k, result["valid"].get(k), test[k]) for k in accuracy),
        ),
        html.text("h2", "The surest recommendations, one for each user"),
        html.table(
            ["User", "Item", "Confidence", "Hit"],
            (
                (
                    r.user_id,
                    r.item_id,
                    "-" if pd.isna(r.confidence) else f"{r.confidence:.2f}",
                    "yes" if r.hit else "no",
                )
                for r in surest.itertuples()
            ),
        ),
    ]
    return html.page(f"{result['model']} on {result['dataset']}", parts)


def _verdict(result: Mapping[str, Any], curves: dict[str, Any]) -> str:
    if "calibrated" not in curves.get("stages", {}):
        reason = result["calibration"].get("reason", "there are no test rows to measure it on")
        return f"No calibrated confidence is shown, because {reason}. A raw confidence is not a probability."
    if curves["event"] == "rating":
        event, key = (
            f"the true rating is within {result['calibration']['ratings']['delta']:g} of the prediction",
            "ece",
        )
    else:
        event = "a recommended item is among the user's held-out interactions"
        key = [key for key in result["test"] if key.startswith("ece@")][-1]
    few = " With so few test rows, much of that gap is chance." if result["rows"]["test"] < 2000 else ""
    return (
        f"The confidence is the chance that {event}. On the test rows it is off by {100 * result['test'][key]:.1f} "
        f"percentage points on average, and the model's raw confidence "
        f"by {100 * result['test'][f'raw_{key}']:.1f}.{few}"
    )
