"""A suite's `comparison.html`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib import colormaps, rc_context

from recbole_conf.report.figures import WORDS, canvas, draw_diagonal, draw_error
from recbole_conf.report.markup import TextTable
from recbole_conf.report.pages import Illustration, render


def comparison_page(
    name: str, events: Sequence[str], tables: Sequence[TextTable], curves: Mapping[str, Mapping[str, Any]]
) -> str:
    """`curves` holds one run's for each dataset and model."""
    galleries = {}
    with rc_context({"text.parse_math": False}):
        for dataset, models in curves.items():
            for subject, words in WORDS.items():
                if stages := {
                    model: one["stages"] for model, one in models.items() if one.get("event") == subject
                }:
                    galleries[f"{dataset}: confidence in a {subject}, from one repeat"] = _figures(
                        stages, words
                    )
        return render(
            "comparison.html", title=f"Benchmark: {name}", events=events, tables=tables, galleries=galleries
        )


def _figures(models: Mapping[str, Any], words: Mapping[str, str]) -> Iterator[Illustration]:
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
    return (Illustration(*figure) for kind in zip(*drawn, strict=True) for figure in kind)
