"""One run's figures, drawn from its curves. Two have the form that Pires (2026) and Yan et al. (2025) use."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from recbole_conf.evaluator.curves import AgainstError, Curves
from recbole_conf.report.drawing import (
    COLOURS,
    WORDS,
    canvas,
    draw_diagonal,
    draw_reliability,
    draw_stated_and_observed,
)

_X_LABELS = {"raw": "Raw confidence", "calibrated": "Confidence", "uncompressed": "Uncompressed confidence"}

_POWERS = ("", "c", "c²", "c³")


def run_figures(curves: Curves, ten_bins: Mapping[str, Sequence[Mapping[str, float]]]) -> dict[str, Figure]:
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


def _learning_curve(curves: Curves) -> Figure:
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


def _confidence_figures(curves: Curves) -> dict[str, Figure]:
    """A raw confidence can be a hundred times the calibrated one, so the two never share an axis."""
    words, stages, figures = WORDS[curves["event"]], curves["stages"], {}
    best = "calibrated" if "calibrated" in stages else "raw"
    for stage, data in stages.items():
        figure, axes = canvas(_X_LABELS[stage], words["rate"])
        draw_reliability(axes, data["rates"], COLOURS[stage])
        figures["reliability" if stage == best else "raw_reliability"] = figure
        if data["error"]:
            figures["error" if stage == best else "raw_error"] = error_scatter(
                data["error"], _X_LABELS[stage], words["error"], COLOURS[stage]
            )

    figures["spread"], axes = canvas(_X_LABELS[best], "Share of rows")
    axes.stairs(*stages[best]["spread"], fill=True, color=COLOURS[best])

    figures["risk_coverage"], axes = canvas("Share kept, most confident first", words["loss"])
    for stage, data in stages.items():
        axes.plot(*data["risk_coverage"], color=COLOURS[stage], label=stage)
    axes.legend(frameon=False)

    for name, whose in (("activity", "user"), ("popularity", "item")):
        figures[name], axes = canvas(f"Training rows of the {whose}", words["rate"])
        draw_stated_and_observed(axes, curves["groups"][name], COLOURS[best])
    return figures


def error_scatter(error: AgainstError, x_label: str, y_label: str, colour: str) -> Figure:
    """Pires's Figures 8.1 to 8.8. Without a sample of the rows, it has the means alone."""
    figure, axes = canvas(f"{x_label} c", y_label)
    left, bottom, width, height = 0.2, 0.18, 0.68, 0.63
    axes.set_position((left, bottom, width, height))
    if "sample" in error:
        axes.plot(*error["sample"], "o", markersize=2.5, markeredgewidth=0, alpha=0.35, color=colour)
        across, upward = error["confidence_spread"], error["error_spread"]
        errors = [*upward[1], *error["bins"][1], *error["cubic"][1]]
        axes.set(xlim=_around(across[1]), ylim=_around(errors))
        above = figure.add_axes((left, bottom + height + 0.01, width, 0.09), xlim=axes.get_xlim())
        beside = figure.add_axes((left + width + 0.01, bottom, 0.08, height), ylim=axes.get_ylim())
        above.stairs(*across, fill=True, color=colour, alpha=0.6)
        beside.stairs(*upward, fill=True, color=colour, alpha=0.6, orientation="horizontal")
        above.set_axis_off()
        beside.set_axis_off()
    axes.plot(*error["bins"], "o", markersize=3.5, color="black", markerfacecolor="white")
    axes.plot(*error["cubic"], color="black")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    figure.text(0.53, 0.94, cubic_equation(error["coefficients"]), ha="center", fontsize=8.5)
    return figure


def _around(values: Sequence[float]) -> tuple[float, float]:
    margin = 0.02 * (max(values) - min(values))
    return max(min(values) - margin, 0), max(values) + margin


def cubic_equation(coefficients: Sequence[float]) -> str:
    """The constant is the first of the `coefficients`."""
    terms = [f"{value:.4g}{power}" for value, power in zip(coefficients, _POWERS, strict=False)]
    return "error = " + " + ".join(reversed(terms)).replace("+ -", "- ")


def ten_bin_diagram(bins: Sequence[Mapping[str, float]], x_label: str, colour: str) -> Figure:
    """Yan et al.'s Figures 2 and 3. The axes stay at 0 to 1, so that before and after can be compared."""
    figure, axes = canvas(x_label, "Share that were hits")
    lows = [one["low"] for one in bins]
    stated, observed = ([one[key] for one in bins] for key in ("confidence", "hit_rate"))
    axes.bar(lows, observed, 0.1, align="edge", color=colour, edgecolor="white", label="observed")
    axes.bar(lows, stated, 0.1, align="edge", fill=False, edgecolor="#b58900", hatch="//", label="stated")
    for one in bins:
        top = max(one["confidence"], one["hit_rate"])
        axes.text(one["low"] + 0.05, top + 0.015, f"{one['count']:,}", ha="center", fontsize=6.5)
    draw_diagonal(axes)
    axes.set(xlim=(0, 1), ylim=(0, 1.05))
    axes.legend(frameon=False, loc="upper left")
    return figure
