"""From files, dictionaries and flags to a model and its checked settings."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import pandas as pd

from recbole_conf.backend.config import Config
from recbole_conf.backend.locate import Location
from recbole_conf.core.errors import UserError, suggest
from recbole_conf.core.own_code import as_source
from recbole_conf.metrics import keys
from recbole_conf.model.given_scores import ScoreSource
from recbole_conf.registry.lookup import all_model_keys, find
from recbole_conf.registry.own_parts import model_named, take_in_parts
from recbole_conf.registry.spec import UNPICKLING, ModelSpec
from recbole_conf.settings.checking import checked
from recbole_conf.settings.files import PROPERTIES, read_defaults, read_settings, recbole_defaults
from recbole_conf.settings.merging import merged
from recbole_conf.settings.sections import GENERAL_KEYS, Horizon, ProtocolName, Settings
from recbole_conf.settings.types import Text, none_if_empty, parsed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """All that is known of a run before its data is read.

    Attributes:
        undeclared: The keys that only a user's own model class can vouch for, by reading them.
        frame: The data, if it came as a DataFrame or as the tables of a split.
        scores: Where they come from, if they were made elsewhere.
    """

    spec: ModelSpec
    settings: Settings
    undeclared: frozenset[str] = frozenset()
    frame: pd.DataFrame | Location | None = None
    scores: ScoreSource | None = None

    def config(self) -> Config:
        """The settings as RecBole's classes read them."""
        return Config(self.settings, self.spec.load())


def resolve(files: Sequence[str | PathLike[str]], *overrides: Mapping[str, Any]) -> Setup:
    """Merge the defaults, then `files`, then `overrides`, each winning over those before it."""
    files = [files] if isinstance(files, str | PathLike) else files
    sources = [*map(read_settings, files), *overrides]
    given = merged(sources)
    _require_model_and_dataset(given)
    spec = find(model_named(given["model"]), given.get("backbone"))
    frame = given["dataset"] if isinstance(given["dataset"], pd.DataFrame) else None

    overall, protocol = (
        read_defaults(PROPERTIES, "overall"),
        checked(ProtocolName, given.get("protocol"), "protocol"),
    )
    of_protocol = read_defaults(PROPERTIES / "protocol", protocol) if protocol else {}
    defaults = spec.defaults()
    values = merged([overall, defaults, of_protocol, *sources])
    values["model"] = spec.name
    values["dataset"] = checked(Text, given["dataset"], "dataset") if frame is None else "DataFrame"
    values["horizon"] = _horizon_beside(given, checked(Horizon, values["horizon"], "horizon"))
    if spec.backbone:
        values["backbone"] = spec.backbone.name
    if spec.abilities.needs_graph:
        values["linked_items_only"] = True
    if isinstance(
        negatives := parsed(values["train_neg_sample_args"]), Mapping
    ):  # a source between may have none
        values["train_neg_sample_args"] = (
            {**overall["train_neg_sample_args"], **negatives} if negatives else None
        )

    declared = spec.section(defaults).accepted()
    undeclared = _sort_out_other_keys(spec, values, ["model", "dataset", *GENERAL_KEYS, *declared])
    values |= {key: parsed(values[key]) for key in undeclared}
    for key in UNPICKLING.keys() & declared:
        values[key] = _refuse_unpickling(key, values[key])
    settings = Settings.of(values, spec.section(defaults, undeclared))
    settings = _with_parts(settings, spec)
    _check_metrics(settings, spec.abilities.predicts_ratings)
    return Setup(spec, settings, undeclared, frame)


def unknown_setting(key: str, valid: Iterable[str]) -> UserError:
    return UserError(f"There is no setting '{key}'.{suggest(key, valid) or ' --help lists the settings.'}")


def _require_model_and_dataset(given: Mapping[str, Any]) -> None:
    strange = given.keys() - {*GENERAL_KEYS, "model", "dataset", "config_files"}
    for name in ("model", "dataset"):
        if name not in given:
            hint = suggest(name, strange).replace("Did you mean", "Is").replace("?", " a misspelling?")
            raise UserError(f"No {name} is named.{hint} Try --model=UAMF --dataset=ml-100k.")


def _horizon_beside(given: Mapping[str, Any], horizon: str | None) -> str | None:
    """A split of the user's own rules out a forecast."""
    eval_args = parsed(given.get("eval_args"))
    own = [
        f"eval_args.{key}"
        for key in ("split", "order")
        if isinstance(eval_args, Mapping) and key in eval_args
    ]
    own += [key for key in ("protocol", "benchmark_filename") if none_if_empty(given.get(key)) is not None]
    if own and horizon not in (None, "auto"):
        raise UserError(
            f"A forecast cuts the data by its horizon, so it cannot have {own[0]} too. Leave one of them out."
        )
    return None if own else horizon


def _sort_out_other_keys(
    spec: ModelSpec, values: Mapping[str, Any], accepted: Collection[str]
) -> frozenset[str]:
    """Warn of or refuse each key that is not accepted. Returns those that a user's own class may yet read."""
    undeclared, of_recbole = set(), recbole_defaults()
    for key in (key for key in values if key not in accepted):
        if key in of_recbole:
            if parsed(values[key]) != of_recbole[key]:
                logger.warning("RecBole's setting %s has no effect here; see docs/settings.md.", key)
        elif spec.origin == "user":
            undeclared.add(key)
        elif key in all_model_keys():
            logger.warning("%s has no setting %s, so it is ignored.", spec.name, key)
        else:
            raise unknown_setting(key, [*accepted, "config_files"])
    return frozenset(undeclared)


def _refuse_unpickling(key: str, value: object) -> object:
    if parsed(value) not in (UNPICKLING[key], None):
        raise UserError(
            f"With {key}={value} the model would unpickle a file, which can run any code. Leave it unset."
        )
    return UNPICKLING[key]


def _with_parts(settings: Settings, spec: ModelSpec) -> Settings:
    """With the user's own classes taken in, and each metric under its one spelling."""
    take_in_parts(settings)
    evaluation = settings.evaluation
    spelt = {
        "metrics": list(map(keys.respelt, evaluation.metrics)),
        "valid_metric": keys.respelt(evaluation.valid_metric),
    }
    source = str(as_source(spec.source)) if spec.origin == "user" else None
    return replace(settings, evaluation=evaluation.model_copy(update=spelt), model_source=source)


def _check_metrics(settings: Settings, predicts_ratings: bool) -> None:
    evaluation = settings.evaluation
    key = evaluation.valid_metric
    for name in (*evaluation.metrics, keys.name_of(key)):
        keys.check_metric(name, settings.model, predicts_ratings, evaluation.metrics, evaluation.calibration)
    keys.check_valid_metric(key, evaluation.topk, predicts_ratings)
    if keys.needs_calibrator(key) and not evaluation.calibration:
        raise UserError(f"valid_metric {key} needs calibration=True; raw_{key.lower()} does not.")
    if evaluation.valid_metric_bigger not in (None, keys.metric_of(key).greater_is_better):
        raise UserError(f"valid_metric_bigger contradicts {key}. Leave it out: it follows from the metric.")
