"""From files, dictionaries and flags to a model and its checked settings."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike

import pandas as pd

from recbole_conf.config.checking import checked
from recbole_conf.config.errors import Problems, UserError, misspelt, suggest, unknown_setting
from recbole_conf.config.files import PROPERTIES, Values, read_defaults, read_settings, recbole_defaults
from recbole_conf.config.own_code import as_source, is_source
from recbole_conf.config.sections import (
    GENERAL_KEYS,
    EvaluationSettings,
    Horizon,
    ProtocolName,
    Settings,
    TrainingSettings,
)
from recbole_conf.config.sources import (
    as_recbole_reads,
    completed,
    merged,
    notice_of,
    refuse_if_of_rows,
    stock_model_keys,
    with_current_negatives,
)
from recbole_conf.config.types import Text, none_if_empty, parsed
from recbole_conf.evaluator import keys
from recbole_conf.model.ensemble import Members
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.lookup import all_model_keys, find
from recbole_conf.model.table.models import GIVEN
from recbole_conf.model.table.spec import UNPICKLING, ModelSpec
from recbole_conf.runs.own_parts import model_named, take_in_parts
from recbole_conf.task.plan import Plan

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "Stack"
_OF_STOPPING = ("valid_metric", "valid_users")
_OF_HELD_OUT_ROWS = ("pool_held_out_rows", "min_item_train_rows", "min_test_rows")


def resolve(files: Sequence[str | PathLike[str]], *overrides: Mapping[str, object]) -> Setup:
    """Merge the defaults, then `files`, then `overrides`, each winning over those before it.

    One `UserError` tells of all unknown keys and bad values.
    """
    files = [files] if isinstance(files, str | PathLike) else files
    sources = [as_recbole_reads(read_settings(path, may_repeat=True)) for path in files]
    sources += map(with_current_negatives, overrides)
    sources = [{"max_steps": None, **one} if "train_batch_size" in one else one for one in sources]
    given = merged(sources)
    _require_dataset(given)
    spec = find(model_named(given.get("model", DEFAULT_MODEL)), given.get("backbone"))
    frame = given["dataset"] if isinstance(given["dataset"], pd.DataFrame) else None

    problems, of_protocol = Problems(), {}
    with problems.gathering():
        if protocol := checked(ProtocolName, given.get("protocol"), "protocol"):
            of_protocol = read_defaults(PROPERTIES / "protocol", protocol)
    overall, defaults = read_defaults(PROPERTIES, "overall"), spec.defaults()
    values = completed(merged([overall, defaults, of_protocol, *sources]), overall)
    values["model"] = spec.name
    with problems.gathering():
        values["dataset"] = checked(Text, given["dataset"], "dataset") if frame is None else "DataFrame"
    with problems.gathering():
        values["horizon"] = _horizon_beside(given, checked(Horizon, values["horizon"], "horizon"))
    if spec.backbone:
        values["backbone"] = spec.backbone.name
    if _needs_graph(spec, values):
        values["linked_items_only"] = True

    declared = spec.section(defaults).accepted()
    accepted = ["model", "dataset", *GENERAL_KEYS, *declared]
    others = _other_keys(values, accepted)
    passed_on = frozenset(others if spec.origin == "user" else ())
    strict = merged(overrides).keys()
    for key in others:
        with problems.gathering():
            refuse_if_of_rows(key, values[key])
            _warn_or_refuse(key, spec, accepted, is_strict=key in strict)
    values |= {key: parsed(values[key]) for key in passed_on}
    for key in sorted(UNPICKLING.keys() & declared):
        with problems.gathering():
            values[key] = _refuse_unpickling(key, values[key])

    settings = None
    with problems.gathering():
        settings = Settings.of(values, spec.section(defaults, passed_on))
    if measured := settings or _evaluation_alone(spec, values, merged([overall, defaults])):
        with problems.gathering():
            settings = _with_parts(measured, spec)
            _check_metrics(settings, spec.abilities.predicts_ratings)
            if spec.abilities.has_members and (entries := settings.flat()["members"]):
                settings = _with_checked_members(settings, entries, given)
    if problems or settings is None:
        raise problems.error()
    undeclared = frozenset(key for key in passed_on if not notice_of(key))
    passed_down = ("members", *TrainingSettings.model_fields) if spec.abilities.has_members else ()
    for_members = {key: given[key] for key in passed_down if key in given}
    return Setup(
        spec, settings, undeclared, frame, from_files=undeclared.difference(strict), for_members=for_members
    )


def member_values(entry: Mapping[str, object], whole: Settings, given: Collection[str]) -> dict[str, object]:
    """All the settings that an ensemble's member has for itself. The `given` training settings pass to it."""
    name, training = entry["model"], whole.training.model_dump()
    if any(is_source(as_source(value)) for value in entry.values()):
        raise UserError(
            f"A member of a stack is one of `recbole-conf models`, with no class of your own: {entry}."
        )
    if find(name).abilities.has_members or find(name) is GIVEN:
        raise UserError(f"{name} cannot be a member of a stack.")
    if shared := [key for key in entry if key in GENERAL_KEYS and key not in (*training, *_OF_STOPPING)]:
        raise UserError(
            f"The members of a stack share {shared[0]}. Set it for the whole run, and not for {name}."
        )
    inherited = {key: value for key, value in training.items() if key in given}
    common: dict[str, object] = {"dataset": whole.dataset, "topk": whole.evaluation.topk}
    if "valid_metric" not in find(name, entry.get("backbone")).defaults():
        common["valid_metric"] = whole.evaluation.valid_metric
    if whole.evaluation.valid_users:
        common["valid_users"] = whole.evaluation.valid_users
    try:
        own = resolve((), common, inherited, entry).settings
    except UserError as error:
        raise UserError(f"In the member {name}: {error}") from error
    kept = {"model", *training, *_OF_STOPPING, *type(own.of_model).accepted()}
    return {key: value for key, value in own.flat().items() if key in kept}


def with_members(setup: Setup, plan: Plan) -> Setup:
    """An ensemble's settings with its members spelt out, so that the run can be repeated."""
    if not setup.spec.abilities.has_members or setup.members:
        return setup
    entries = setup.spec.load().default_members(plan.stages[0].data.events, plan.stages[0].task)
    return replace(setup, settings=_with_checked_members(setup.settings, entries, setup.for_members))


def _with_checked_members(settings: Settings, entries: Sequence[Values], given: Collection[str]) -> Settings:
    members = [member_values(entry, settings, given) for entry in entries]
    return replace(settings, of_model=settings.of_model.model_copy(update={"members": members}))


def _needs_graph(spec: ModelSpec, values: Mapping[str, object]) -> bool:
    if spec.abilities.has_members:
        with suppress(UserError):  # which the check of the members reports
            entries = checked(Members, values["members"]) or ()
            return any(find(entry["model"], entry.get("backbone")).abilities.needs_graph for entry in entries)
    return spec.abilities.needs_graph


def _require_dataset(given: Mapping[str, object]) -> None:
    if "dataset" not in given:
        strange = given.keys() - {*GENERAL_KEYS, "model", "config_files"}
        hint = suggest("dataset", strange).replace("Did you mean", "Is").replace("?", " a misspelling?")
        raise UserError(f"No dataset is named.{hint} Try --dataset=ml-100k.")


def _horizon_beside(given: Mapping[str, object], horizon: str | None) -> str | None:
    """A split of the user's own rules out a forecast."""
    eval_args = parsed(given.get("eval_args"))
    own = [
        f"eval_args.{key}"
        for key in ("split", "order")
        if isinstance(eval_args, Mapping) and key in eval_args
    ]
    own += [key for key in ("protocol", "benchmark_filename") if none_if_empty(given.get(key)) is not None]
    own += [key for key in _OF_HELD_OUT_ROWS if parsed(none_if_empty(given.get(key)))]
    if own and horizon not in (None, "auto"):
        raise UserError(
            f"A forecast cuts the data by its horizon, so it cannot have {own[0]} too. Leave one of them out."
        )
    return None if own else horizon


def _other_keys(values: Mapping[str, object], accepted: Collection[str]) -> list[str]:
    """The keys that are neither accepted nor among RecBole's defaults. Warns of those defaults that are changed."""
    of_recbole = recbole_defaults()
    for key in values:
        if key in of_recbole and key not in accepted and parsed(values[key]) != of_recbole[key]:
            logger.warning("RecBole's setting %s has no effect here; see docs/settings.md.", key)
    return [key for key in values if key not in accepted and key not in of_recbole]


def _warn_or_refuse(key: str, spec: ModelSpec, accepted: Sequence[str], is_strict: bool) -> None:
    """Deal with a key that the model does not declare. `is_strict` says that it came from outside a file."""
    notice = notice_of(key)
    if spec.origin == "user":  # whose class may yet read it
        if notice:
            logger.warning("Unless %s reads it itself: %s", spec.name, notice)
    elif notice:
        logger.warning("%s", notice)
    elif key in all_model_keys() or key in stock_model_keys():
        logger.warning("%s has no setting %s, so it is ignored.%s", spec.name, key, suggest(key, accepted))
    elif is_strict or misspelt(key, accepted):
        raise unknown_setting(key, [*accepted, "config_files"])
    else:
        logger.warning("There is no setting '%s', so it is ignored.%s", key, suggest(key, accepted))


def _evaluation_alone(
    spec: ModelSpec, values: Mapping[str, object], defaults: Mapping[str, object]
) -> Settings | None:
    """The user's evaluation among defaults, so that its metrics can be checked when other settings are bad."""
    kept = ("model", "dataset", "RATING_FIELD", *EvaluationSettings.accepted())
    with suppress(UserError):
        return Settings.of({**defaults, **{key: values[key] for key in kept}}, spec.section(spec.defaults()))
    return None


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
    problems = Problems()
    for name in (*evaluation.metrics, keys.name_of(key)):
        with problems.gathering():
            keys.check_metric(
                name, settings.model, predicts_ratings, evaluation.metrics, evaluation.calibration
            )
    if problems:
        raise problems.error()
    keys.check_valid_metric(key, evaluation.topk, predicts_ratings)
    if keys.needs_calibrator(key) and not evaluation.calibration:
        raise UserError(f"valid_metric {key} needs calibration=True; raw_{key.lower()} does not.")
    if evaluation.valid_metric_bigger not in (None, keys.metric_of(key).greater_is_better):
        raise UserError(f"valid_metric_bigger contradicts {key}. Leave it out: it follows from the metric.")
