"""One run's figures, drawn from its curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recbole_conf.metrics.agreement import Rates
from recbole_conf.report.drawing import (
    COLOURS,
    WORDS,
    canvas,
    draw_reliability,
    draw_stated_and_observed,
)
from recbole_conf.report.paper_figures import error_scatter, ten_bin_diagram

_X_LABELS = {"raw": "Raw confidence", "calibrated": "Confidence", "uncompressed": "Uncompressed confidence"}


def run_figures(
    curves: Mapping[str, Any], ten_bins: Mapping[str, Sequence[Mapping[str, float]]]
) -> dict[str, Figure]:
    """Those that the run has data for. `ten_bins` is the `reliability` of its result."""
    figures = _confidence_figures(curves) if curves.get("stages") else {}
    if rates := curves.get("windows", {}).get("rates"):
        figures["windows"], axes = canvas("Window after", WORDS["list"]["rate"])
        draw_stated_and_observed(axes, rates, COLOURS["calibrated"])
    for stage, bins in ten_bins.items():
        if bins:
            figures[f"ten_bins_{stage}"] = ten_bin_diagram(bins, _X_LABELS[stage], COLOURS[stage])
    if len(curves["history"]) > 1:
        figures["learning"] = _learning_curve(curves)
    return figures


def _learning_curve(curves: Mapping[str, Any]) -> Figure:
    validated = [record for record in curves["history"] if "valid" in record]
    key, records = ("valid", validated) if len(validated) > 1 else ("loss", curves["history"])
    figure, axes = canvas(
        "Epoch", f"Validation {curves['valid_metric']}" if key == "valid" else "Training loss"
    )
    axes.plot([r["epoch"] for r in records], [r[key] for r in records], color=COLOURS["calibrated"])
    axes.axvline(curves["best_epoch"], color="grey", linestyle=":", label="weights kept")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return figure


def _confidence_figures(curves: Mapping[str, Any]) -> dict[str, Figure]:
    """A raw confidence can be a hundred times the calibrated one, so the two never share an axis."""
    words, stages, figures = WORDS[curves["event"]], curves["stages"], {}
    best = "calibrated" if "calibrated" in stages else "raw"
    for stage, data in stages.items():
        figure, axes = canvas(_X_LABELS[stage], words["rate"])
        draw_reliability(axes, data.get("rates") or _without_intervals(*data["reliability"]), COLOURS[stage])
        figures["reliability" if stage == best else "raw_reliability"] = figure
        if data["error"]:
            figures["error" if stage == best else "raw_error"] = error_scatter(
                data["error"], _X_LABELS[stage], words["error"], COLOURS[stage]
            )

    figures["spread"], axes = canvas(_X_LABELS[best], "Share of rows")
    _draw_spread(axes, stages[best], COLOURS[best])

    figures["risk_coverage"], axes = canvas("Share kept, most confident first", words["loss"])
    for stage, data in stages.items():
        axes.plot(*data["risk_coverage"], color=COLOURS[stage], label=stage)
    axes.legend(frameon=False)

    for name, whose in (("activity", "user"), ("popularity", "item")):
        figures[name], axes = canvas(f"Training rows of the {whose}", words["rate"])
        rates = curves["groups"][name]
        if isinstance(rates, list):  # as earlier versions saved them
            sizes, stated, observed = rates
            rates = _without_intervals(stated, observed, [f"{size:,.0f}" for size in sizes])
        draw_stated_and_observed(axes, rates, COLOURS[best])
    return figures


def _draw_spread(axes: Axes, data: Mapping[str, Any], colour: str) -> None:
    """Earlier versions saved 25 bins from 0 to 1."""
    shares, edges = data.get("spread") or (data["histogram"], [step / 25 for step in range(26)])
    axes.stairs(shares, edges, fill=True, color=colour)


def _without_intervals(stated: list[float], observed: list[float], labels: Sequence[str] = ()) -> Rates:
    return {"labels": list(labels), "stated": stated, "observed": observed, "low": observed, "high": observed}
