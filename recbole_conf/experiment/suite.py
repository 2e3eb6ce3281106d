"""A suite's file, checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_conf.config import rules
from recbole_conf.config.files import PROPERTIES, names_in, read_settings
from recbole_conf.config.rules import BOOLEAN, TEXT, Rule, integer, list_of, mapping_of, number, record
from recbole_conf.errors import UserError, suggest

_BOUNDS = record(low=number(), high=number(), log=BOOLEAN)


def _range(key: str, value: Any) -> Any:
    if isinstance(value, list):
        rules.require(value)
        return value
    bounds = _BOUNDS(key, value)
    rules.require({"low", "high"} <= set(bounds) and bounds["low"] < bounds["high"])
    rules.require(bounds["low"] > 0 or not bounds.get("log"), " A log range must lie above 0.")
    return bounds | {"low": value["low"], "high": value["high"]}  # whole numbers stay whole


def _mapping(key: str, value: Any) -> dict[str, Any]:
    rules.require(isinstance(value, dict))
    return value


def _named(**fields: Rule) -> Rule:
    full = record(name=TEXT, label=TEXT, settings=_SETTINGS, **fields)

    def convert(key: str, value: Any) -> dict[str, Any]:
        entry = full(key, value if isinstance(value, dict) else {"name": value})
        rules.require("name" in entry)
        return {"label": Path(entry["name"]).name, "settings": {}} | entry

    return Rule("a name, or a mapping with a name and settings", convert, textual=True)


_SETTINGS = Rule("a mapping of settings", _mapping)
_SEARCH = mapping_of(Rule("a list of choices, or {low: a, high: b} with log: True if wanted", _range))
_SUITE = record(
    datasets=list_of(_named(repeats=integer(1), models=list_of(TEXT))),
    models=list_of(_named(search=_SEARCH)),
    repeats=integer(1),
    folds=integer(3),
    time_ordered_first=BOOLEAN,
    protocol=TEXT,
    settings=_SETTINGS,
    search=_SEARCH,
    trials=integer(1),
    baseline=TEXT,
    show=list_of(TEXT),
    threads=integer(1),
)
_DEFAULTS = {"time_ordered_first": True, "settings": {}, "search": {}, "trials": 20, "threads": 1}


@dataclass(frozen=True)
class Suite:
    """`docs/benchmarks.md` says what each field means."""

    name: str
    datasets: list[dict[str, Any]]
    models: list[dict[str, Any]]
    time_ordered_first: bool
    settings: dict[str, Any]
    search: dict[str, Any]
    trials: int
    threads: int
    baseline: str
    repeats: int = 1
    folds: int | None = None
    protocol: str | None = None
    show: list[str] | None = None


def read_suite(name: str) -> Suite:
    """A file, or one of the suites in `properties/suite`."""
    path, shipped = Path(name).expanduser(), names_in("suite")
    if not path.is_file():
        if name not in shipped:
            raise UserError(
                f"There is no suite '{name}'.{suggest(name, shipped)} Give a file or one of {', '.join(shipped)}."
            )
        path = PROPERTIES / "suite" / f"{name}.yaml"
    values = _SUITE("suite", read_settings(path))
    for kind in ("datasets", "models"):
        if kind not in values:
            raise UserError(f"{path} must list its {kind}.")
        labels = [entry["label"] for entry in values[kind]]
        for label in labels:
            if labels.count(label) > 1:
                raise UserError(f"{path} has two {kind} called '{label}'. Give each its own label.")
            if label.lstrip()[:1] in "=+-@" or not label.isprintable():
                raise UserError(
                    f"A spreadsheet would misread the label {label!r}. Start it with a letter or a digit."
                )
    if "folds" in values and any("repeats" in part for part in (values, *values["datasets"])):
        raise UserError("Give folds or repeats, not both.")
    labels = [model["label"] for model in values["models"]]
    values = _DEFAULTS | {"baseline": labels[0]} | values
    for label in (
        values["baseline"],
        *(label for entry in values["datasets"] for label in entry.get("models", ())),
    ):
        if label not in labels:
            raise UserError(f"'{label}' is not among the suite's models.{suggest(label, labels)}")
    return Suite(path.stem, **values)
