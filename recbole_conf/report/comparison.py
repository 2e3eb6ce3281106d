"""A suite's `comparison.html`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from recbole_conf.report import html
from recbole_conf.report.figures import WORDS, canvas, draw_diagonal, draw_error
from recbole_conf.report.markup import Table


def comparison_page(name: str, tables: Sequence[Table], curves: Mapping[str, Mapping[str, Any]]) -> str:
    """`curves` holds one run's for each dataset and model."""
    note = (
        "raw_ marks the model's own confidence, and baseline_ a calibrator that sees only activity and rank."
    )
    parts = [html.text("p", f"All figures are of test rows. {note}")]
    parts += [html.text("h2", table.title) + html.table(table.header, table.rows) for table in tables]
    with rc_context({"text.parse_math": False}):
        for dataset, models in curves.items():
            for event in WORDS:
                stages = {
                    model: found["stages"] for model, found in models.items() if found.get("event") == event
                }
                if stages:
                    parts.append(html.text("h2", f"{dataset}: confidence in a {event}, from one repeat"))
                    parts.append(html.grid(_figures(stages, WORDS[event])))
    return html.page(f"Benchmark: {name}", parts)


def _figures(models: Mapping[str, Any], words: Mapping[str, str]) -> Iterator[tuple[Figure, str, str]]:
    palette = colormaps["tab10" if len(models) <= 10 else "tab20"]
    drawn = []
    for stage in ("raw", "calibrated"):
        box, error, diagram = (
            canvas("Confidence", ""),
            canvas("Confidence", words["error"]),
            canvas("Confidence", words["rate"]),
        )
        draw_diagonal(diagram[1])
        shown = [
            (n, model, stages[stage]) for n, (model, stages) in enumerate(models.items()) if stage in stages
        ]
        if not shown:
            continue
        for number, model, data in shown:
            diagram[1].plot(
                *data["reliability"], "o-", markersize=3, color=palette(number % palette.N), label=model
            )
            if data["error"]:
                draw_error(error[1], data["error"], palette(number % palette.N), model)
        keys = ("whislo", "q1", "med", "q3", "whishi")
        boxes = [dict(zip(keys, data["quantiles"], strict=True), label=model) for _, model, data in shown]
        box[1].bxp(boxes[::-1], showfliers=False, orientation="horizontal")
        box[1].set_position((0.36, 0.15, 0.6, 0.81))
        for _, axes in (error, diagram):
            if axes.lines:
                axes.legend(frameon=False, fontsize=7, ncols=2)
        drawn.append(
            [
                (
                    diagram[0],
                    f"Reliability, {stage}",
                    "Points on the dotted line can be taken at their word.",
                ),
                (box[0], f"Confidence, {stage}", "The box holds half of the rows, and the whiskers 90%."),
                (
                    error[0],
                    f"Confidence against error, {stage}",
                    "The dots are mean errors, and the lines cubic fits.",
                ),
            ]
        )
    return (figure for kind in zip(*drawn, strict=True) for figure in kind)
