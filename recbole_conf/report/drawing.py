"""The parts that figures are made of."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from recbole_conf.evaluator.agreement import Rates
from recbole_conf.evaluator.curves import AgainstError

COLOURS = {"raw": "#d55e00", "calibrated": "#0072b2", "uncompressed": "#cc79a7"}
WORDS = {
    "list": {"rate": "Share that were hits", "loss": "Share of misses", "error": "BPR error"},
    "rating": {"rate": "Share near the prediction", "loss": "Mean absolute error", "error": "Absolute error"},
}


def canvas(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.6, 3.4))
    axes = figure.add_axes((0.2, 0.18, 0.75, 0.74))
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    return figure, axes


def draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="perfect")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def draw_error(axes: Axes, error: AgainstError, colour: ColorType, label: str) -> None:
    axes.plot(*error["bins"], "o", markersize=3, color=colour, label=label)
    axes.plot(*error["cubic"], color=colour)


def draw_reliability(axes: Axes, rates: Rates, colour: str) -> None:
    """Both axes span the same range, which is that of the data."""
    draw_diagonal(axes)
    axes.vlines(rates["stated"], rates["low"], rates["high"], color=colour, linewidth=1)
    axes.plot(rates["stated"], rates["observed"], "o", markersize=4, color=colour, label="observed")
    least, most = min(rates["stated"] + rates["low"]), max(rates["stated"] + rates["high"])
    margin = 0.06 * ((most - least) or most or 1)
    limits = max(least - margin, -margin / 3), min(most + margin, 1 + margin / 3)
    axes.set(xlim=limits, ylim=limits)
    _legend_above(axes)


def draw_stated_and_observed(axes: Axes, rates: Rates, colour: str) -> None:
    """A pair of bars for each group."""
    places = np.arange(len(rates["stated"]))
    axes.bar(places - 0.2, rates["stated"], 0.4, color=colour, label="stated")
    axes.bar(places + 0.2, rates["observed"], 0.4, color="#aaaaaa", label="observed")
    axes.vlines(places + 0.2, rates["low"], rates["high"], color="black", linewidth=1)
    axes.set_xticks(places, [_in_two_lines(label) for label in rates["labels"]], fontsize=8)
    axes.set_ylim(bottom=0)
    _legend_above(axes)


def _legend_above(axes: Axes) -> None:
    """Where no interval can run into it."""
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)


def _in_two_lines(label: str) -> str:
    """A range, or a date with its time."""
    return label.replace(" to ", " to\n") if " to " in label else label.replace(" ", "\n", 1)
