"""What a finished run prints."""

from collections.abc import Mapping
from typing import Any

from recbole_conf.metrics.summary import (
    accuracy_rows,
    confidence_rows,
    event_sentences,
    rival_rows,
    stages,
    verdict_sentences,
)


def result_table(result: Mapping[str, Any], digits: int) -> str:
    """The accuracy of both phases, then the test rows' confidence before and after calibration."""
    valid, test = result["valid"], result["test"]
    phase, shown = ("test", test) if test else ("validation", valid)
    width = max(map(len, [*shown, "Confidence, validation rows"])) + 2

    def line(label: str, *cells: float | str | None) -> str:
        texts = [
            "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.{digits}f}" for cell in cells
        ]
        return label.ljust(width) + "".join(f" {cell}".rjust(max(12, digits + 6)) for cell in texts)

    lines = [f"{result['model']} on {result['dataset']}", *event_sentences(result), ""]
    if not shown:
        return "\n".join([*lines, "There are no held-out rows to measure on."])
    lines.append(line("Accuracy", "valid", "test"))
    lines += [line(f"  {key}", *values) for key, values in accuracy_rows(valid, test).items()]
    if rivals := rival_rows(result):
        lines += ["", line("Against rules of thumb", "this model", *result["rivals"])]
        lines += [line(f"  {key}", *values) for key, values in rivals.items()]
    lines += ["", line(f"Confidence, {phase} rows", *stages(shown))]
    lines += [line(f"  {key}", *values) for key, values in confidence_rows(shown).items()]
    lines += ["", "raw: the model's own confidence. baseline: from user activity and rank alone."]
    return "\n".join([*lines, "", *verdict_sentences(result)])
