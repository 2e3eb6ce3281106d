"""A suite's file, checked. `docs/benchmarks.md` says what each field means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recbole_conf.config.checking import Section, checked
from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.files import PROPERTIES, names_in, read_settings
from recbole_conf.config.own_code import as_source, class_name
from recbole_conf.config.sections import Horizon
from recbole_conf.config.types import Count, MappingOf, Number, Several, Text, parsed


class Bounds(Section):
    low: Number
    high: Number
    log: bool = False


def _space(space: Any) -> Any:
    if isinstance(space := parsed(space), list) and space:
        return space
    if not isinstance(space, dict):
        raise ValueError(
            f"must be a list of choices, or {{low: a, high: b}} with log: True if wanted, not {space!r}."
        )
    bounds = Bounds.model_validate(space)
    if bounds.low >= bounds.high or (bounds.log and bounds.low <= 0):
        raise ValueError(f"must have low below high, and a log range above 0, not {space!r}.")
    return space | {"log": bounds.log}  # whole numbers stay whole


Search = MappingOf[Annotated[Any, BeforeValidator(_space)]]


class Entrant(Section):
    """A dataset or a model, which may be given by its name alone."""

    name: Text
    label: Text
    settings: MappingOf[Any] = Field(default_factory=dict)

    @model_validator(mode="wrap")  # or the check of a section's keys would come first
    @classmethod
    def _labelled(cls, typed: object, validate: Callable[[object], Any]) -> Any:
        entry = typed if isinstance(typed, dict) else {"name": typed}
        name = as_source(entry.get("name"))
        return validate({"label": class_name(Path(str(name)).name)} | entry | {"name": name})

    @field_validator("label")
    @classmethod
    def _stays_text(cls, label: str) -> str:
        if label.lstrip()[:1] in "=+-@" or not label.isprintable():
            raise UserError(
                f"A spreadsheet would misread the label {label!r}. Start it with a letter or a digit."
            )
        return label


class SuiteDataset(Entrant):
    repeats: Count | None = None
    models: Several[Text] | None = None


class SuiteModel(Entrant):
    search: Search = Field(default_factory=dict)


class Suite(Section):
    name: str
    datasets: Several[SuiteDataset]
    models: Several[SuiteModel]
    repeats: Count = 1
    folds: Annotated[Count, Field(ge=3)] | None = None
    time_ordered_first: bool = True
    protocol: Text | None = None
    horizon: Horizon = "auto"
    settings: MappingOf[Any] = Field(default_factory=dict)
    search: Search = Field(default_factory=dict)
    trials: Count = 20
    baseline: Annotated[
        Text | None, BeforeValidator(lambda name: name and class_name(str(as_source(name))))
    ] = None
    show: Several[Text] | None = None
    threads: Count = 1

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Suite:
        models = [model.label for model in self.models]
        for kind, labels in (("datasets", [dataset.label for dataset in self.datasets]), ("models", models)):
            if twice := [label for label in labels if labels.count(label) > 1]:
                raise UserError(f"The suite has two {kind} called '{twice[0]}'. Give each its own label.")
        if self.folds and (
            "repeats" in self.model_fields_set or any(dataset.repeats for dataset in self.datasets)
        ):
            raise UserError("Give folds or repeats, not both.")
        named = [
            self.baseline or models[0],
            *(label for dataset in self.datasets for label in dataset.models or ()),
        ]
        if unknown := [label for label in named if label not in models]:
            raise UserError(f"'{unknown[0]}' is not among the suite's models.{suggest(unknown[0], models)}")
        return self


def read_suite(name: str | PathLike[str] | Mapping[str, object]) -> Suite:
    """A file, one of the suites in `properties/suite`, or a file's contents."""
    if isinstance(name, Mapping):
        return checked(Suite, {"name": "suite", **name}, "suite")
    path, shipped = Path(name).expanduser(), names_in("suite")
    if not path.is_file():
        if name not in shipped:
            raise UserError(
                f"There is no suite '{name}'.{suggest(name, shipped)} Give a file or one of {', '.join(shipped)}."
            )
        path = PROPERTIES / "suite" / f"{name}.yaml"
    return checked(Suite, read_settings(path) | {"name": path.stem}, "suite")
