"""A suite's `comparison.html`, and its figures."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recbole_conf.evaluator.curves import StageCurves
from recbole_conf.report.drawing import WORDS, canvas, draw_diagonal, draw_error
from recbole_conf.report.pages import Illustration, render
from recbole_conf.report.paper_table import PaperTable

_MARKERS = "os^vDPX<>"  # so that the models differ in a print without colour too


@dataclass(frozen=True)
class Gallery:
    """`figures` are keyed by the paths of their PDF files, from the page's folder."""

    title: str
    notes: tuple[str, ...]
    figures: dict[str, Illustration]


@dataclass(frozen=True)
class _Series:
    model: str
    stage: StageCurves
    colour: tuple[float, float, float, float]
    marker: str


@rc_context({"text.parse_math": False})
def comparison_page(name: str, tables: Sequence[PaperTable], galleries: Sequence[Gallery]) -> str:
    return render("comparison.html", title=f"Benchmark: {name}", tables=tables, galleries=galleries)


@rc_context({"text.parse_math": False, "pdf.fonttype": 42})  # publishers refuse the default, Type 3
def pdf_of(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return stream.getvalue()


@rc_context({"text.parse_math": False})
def figures_of(models: Mapping[str, Mapping[str, StageCurves]], subject: str) -> dict[str, Illustration]:
    """From each model's stages, under such names as `reliability-raw`."""
    palette = colormaps["tab10" if len(models) <= 10 else "tab20"]
    kinds = {
        "reliability": (_reliability, "Reliability", "Points on the dotted line can be taken at their word."),
        "spread": (_spread, "Confidence", "The box holds half of the rows, and the whiskers 90%."),
        "error": (_error, "Confidence against error", "The dots are mean errors, and the lines cubic fits."),
    }
    figures = {}
    for kind, (draw, title, caption) in kinds.items():
        for stage in ("raw", "calibrated"):
            shown = [
                _Series(model, stages[stage], palette(number % palette.N), _MARKERS[number % len(_MARKERS)])
                for number, (model, stages) in enumerate(models.items())
                if stage in stages and (kind != "error" or stages[stage]["error"])
            ]
            if shown:
                figure = draw(shown, WORDS[subject])
                figures[f"{kind}-{stage}"] = Illustration(figure, f"{title}, {stage}", caption)
    return figures


def _reliability(shown: Sequence[_Series], words: Mapping[str, str]) -> Figure:
    figure, axes = canvas("Confidence", words["rate"])
    draw_diagonal(axes)
    for one in shown:
        axes.plot(
            *one.stage["reliability"], marker=one.marker, markersize=3, color=one.colour, label=one.model
        )
    top = max(value for one in shown for values in one.stage["reliability"] for value in values) or 1
    axes.set(xlim=(-0.02 * top, 1.05 * top), ylim=(-0.02 * top, 1.05 * top))
    axes.set_position((0.15, 0.15, 0.8, 0.81))  # a tick's label may fall on the right edge
    _add_legend(axes)
    return figure


def _spread(shown: Sequence[_Series], words: Mapping[str, str]) -> Figure:
    figure, axes = canvas("Confidence", "")
    keys = ("whislo", "q1", "med", "q3", "whishi")
    boxes = [
        dict(zip(keys, one.stage["quantiles"], strict=True), label=textwrap.fill(one.model, 18))
        for one in shown
    ]
    axes.bxp(boxes[::-1], showfliers=False, orientation="horizontal")
    axes.set_position((0.36, 0.15, 0.6, 0.81))
    return figure


def _error(shown: Sequence[_Series], words: Mapping[str, str]) -> Figure:
    figure, axes = canvas("Confidence", words["error"])
    for one in shown:
        if error := one.stage["error"]:
            draw_error(axes, error, one.colour, one.model)
    _add_legend(axes)
    return figure


def _add_legend(axes: Axes) -> None:
    axes.legend(fontsize=8, ncols=2, edgecolor="lightgrey")  # framed, or its dots would pass for data
