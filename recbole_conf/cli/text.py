"""What the command line prints."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

from recbole_conf import registry
from recbole_conf.config import schema
from recbole_conf.config.files import PROPERTIES, read_defaults
from recbole_conf.evaluator import names

OVERVIEW = """\
recbole-conf: RecBole recommenders with a confidence that is a probability.

  recbole-conf run --model=UAMF --dataset=ml-100k   train, calibrate and evaluate a model
  recbole-conf predict RUN --pairs=FILE             score pairs with a finished run
  recbole-conf recommend RUN --min_confidence=0.3   list items, leaving out the doubtful ones
  recbole-conf benchmark quick --output_dir=DIR     compare models over repeats
  recbole-conf models [NAME]                        list the models, or one model's settings

Add --help to a command for its options."""

_RUN = """\
Train a model, calibrate its confidence, evaluate it and write a run folder.

  python run_recbole_conf.py --model=UAMF --dataset=ml-100k [--config_files=a.yaml] [--key=value ...]
  recbole-conf run ...       the same, once installed

  --model          a model's name; `recbole-conf models` lists them
  --dataset        a name (looked up in data_path, then in RecBole, then downloaded) or a file's path
  --config_files   YAML files of the settings below

Flags win over files, and files over defaults. Nested keys merge: --eval_args.order=TO.
A model has settings and defaults of its own: `recbole-conf models UAMF`."""


def _typed(value: Any) -> str:
    return "~" if value is None else json.dumps(value).replace('"', "")


def run_help() -> str:
    defaults, lines = read_defaults(PROPERTIES, "overall"), [_RUN]
    for group, keys in schema.GROUPS.items():
        lines.append(f"\n{group}")
        for key, (_, purpose) in keys.items():
            if purpose:
                default = "" if defaults[key] in (None, {}) else f" (default: {_typed(defaults[key])})"
                lines.append(_wrap(f"  --{key:<25}", purpose + default))
        if rare := [key for key, (_, purpose) in keys.items() if not purpose]:
            lines.append(_wrap(f"  {'as in RecBole:':<27}", ", ".join(rare)))
    return "\n".join(lines)


def _wrap(label: str, text: str) -> str:
    return textwrap.fill(text, 110, initial_indent=label, subsequent_indent=" " * len(label))


def model_list() -> str:
    stock = [entry for entry in registry.entries().values() if entry.origin == "stock"]
    lines = ["recbole_conf's models", *(f"  {name:<16}{about}" for name, about in registry.OURS.items())]
    lines += ["", "RecBole's models, calibrated in the same way"]
    lines.append(_wrap("  ", ", ".join(entry.name for entry in stock if not entry.missing_package)))
    lines += [
        f"  {e.name} needs another package: pip install {e.missing_package}"
        for e in stock
        if e.missing_package
    ]
    return "\n".join(
        [*lines, "", "Letter case and hyphens do not matter. `recbole-conf models NAME` shows settings."]
    )


def model_help(entry: registry.Entry) -> str:
    rules = entry.rules() | schema.RULES
    lines = [f"{entry.name}: " + registry.OURS.get(entry.name, "one of RecBole's models")]
    for key, value in entry.defaults().items():
        if key not in schema.UNPICKLING:
            lines.append(_wrap(f"  {f'--{key}={_typed(value)}':<35} ", rules[key].expects))
    return "\n".join(lines)


def result_table(result: Mapping[str, Any], digits: int) -> str:
    """The accuracy of both phases, then the test rows' confidence before and after calibration."""
    valid, test = result["valid"], result["test"]
    phase, shown = ("test", test) if test else ("validation", valid)
    confidence = [key for key in shown if names.is_about_confidence(key)]
    width = max(map(len, [*shown, "Confidence, validation rows"])) + 2

    def line(label: str, *cells: float | str | None) -> str:
        texts = [
            "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.{digits}f}" for cell in cells
        ]
        return label.ljust(width) + "".join(cell.rjust(max(12, digits + 6)) for cell in texts)

    lines = [f"{result['model']} on {result['dataset']}", ""]
    if not shown:
        return "\n".join([*lines, "There are no held-out rows to measure on."])
    lines.append(line("Accuracy", "valid", "test"))
    lines += [line(f"  {key}", valid.get(key), test.get(key)) for key in shown if key not in confidence]
    lines += ["", line(f"Confidence, {phase} rows", "calibrated", "raw", "baseline")]
    for key in dict.fromkeys(key.removeprefix("raw_").removeprefix("baseline_") for key in confidence):
        lines.append(line(f"  {key}", *(shown.get(prefix + key) for prefix in names.PREFIXES)))
    return "\n".join(
        [*lines, "", "raw: the model's own confidence. baseline: from user activity and rank alone."]
    )
