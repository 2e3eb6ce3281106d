"""One run's figures, drawn from its curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = {"raw": "#d55e00", "calibrated": "#0072b2"}
WORDS = {
    "list": {"rate": "Share that were hits", "loss": "Share of misses", "error": "BPR error"},
    "rating": {"rate": "Share near the prediction", "loss": "Mean absolute error", "error": "Absolute error"},
}


def canvas(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.6, 3.4))
    axes = figure.add_axes((0.15, 0.15, 0.82, 0.81))
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    return figure, axes


def draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="perfect")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def draw_error(axes: Axes, error: dict[str, Any], colour: Any, label: str) -> None:
    axes.plot(*error["bins"], "o", markersize=3, color=colour, label=label)
    axes.plot(*error["cubic"], color=colour)


def run_figures(curves: dict[str, Any]) -> dict[str, Figure]:
    """Those that the run has data for."""
    figures = _confidence_figures(curves) if curves.get("stages") else {}
    if len(history := curves["history"]) > 1:
        validated = [record for record in history if "valid" in record]
        key, records = ("valid", validated) if len(validated) > 1 else ("loss", history)
        label = f"Validation {curves['valid_metric']}" if key == "valid" else "Training loss"
        figures["learning"], axes = canvas("Epoch", label)
        axes.plot([r["epoch"] for r in records], [r[key] for r in records], color=COLOURS["calibrated"])
        axes.axvline(curves["best_epoch"], color="grey", linestyle=":", label="weights kept")
    for figure in figures.values():
        figure.axes[0].legend(frameon=False)
    return figures


def _confidence_figures(curves: dict[str, Any]) -> dict[str, Figure]:
    words = WORDS[curves["event"]]
    drawn = {
        "reliability": canvas("Confidence", words["rate"]),
        "spread": canvas("Confidence", "Share of rows"),
        "risk_coverage": canvas("Share kept, most confident first", words["loss"]),
    }
    draw_diagonal(drawn["reliability"][1])
    for stage, data in curves["stages"].items():
        style = {"color": COLOURS[stage], "label": stage}
        drawn["reliability"][1].plot(*data["reliability"], "o-", markersize=4, **style)
        drawn["spread"][1].stairs(data["histogram"], np.linspace(0, 1, 26), fill=True, alpha=0.6, **style)
        drawn["risk_coverage"][1].plot(*data["risk_coverage"], **style)
        if data["error"]:
            drawn["error"] = drawn.get("error") or canvas("Confidence", words["error"])
            draw_error(drawn["error"][1], data["error"], COLOURS[stage], stage)
    for name, whose in (("activity", "user"), ("popularity", "item")):
        sizes, stated, observed = curves["groups"][name]
        _, axes = drawn[name] = canvas(f"Training rows of the {whose} (mean of each fifth)", words["rate"])
        places = np.arange(len(sizes))
        axes.bar(places - 0.2, stated, 0.4, color=COLOURS[list(curves["stages"])[-1]], label="stated")
        axes.bar(places + 0.2, observed, 0.4, color="grey", label="observed")
        axes.set_xticks(places, [f"{size:,.0f}" for size in sizes])
        axes.margins(y=0.3)
    return {name: figure for name, (figure, _) in drawn.items()}
