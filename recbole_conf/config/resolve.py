"""From files, dictionaries and flags to one checked set of settings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from recbole_conf import registry
from recbole_conf.config import rules, schema
from recbole_conf.config.files import PROPERTIES, read_defaults, read_settings, recbole_folder
from recbole_conf.errors import UserError, suggest
from recbole_conf.evaluator.names import check_metrics

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """Every setting in force.

    `undeclared` holds the keys that only a user's own model class can vouch for, by reading them.
    """

    values: dict[str, Any]
    model_class: Any
    undeclared: frozenset[str]
    is_own_class: bool
    frame: Any  # the ratings, if they came as a DataFrame


def recbole_defaults() -> dict[str, Any]:
    """RecBole's general settings. Its classes read them all, also those that are not in our schema."""
    folder = recbole_folder() / "properties"
    return read_defaults(folder, "overall") | read_defaults(folder / "dataset", "sample")


def resolve(files: Sequence[str | PathLike[str]], *overrides: Mapping[str, Any]) -> Settings:
    """Merge the defaults, then `files`, then `overrides`, each winning over those before it."""
    files = [files] if isinstance(files, str | PathLike) else files
    given = [part for source in (*map(read_settings, files), *overrides) for part in _unfold(source)]
    names = {key: value for key, value in given if key in ("model", "dataset", "backbone", "protocol")}
    known = {*schema.RULES, "model", "dataset", "config_files"}
    for name in ("model", "dataset"):
        if name not in names:
            hint = suggest(name, (key for key, _ in given if key not in known)).replace("Did you mean", "Is")
            example = "--model=UAMF --dataset=ml-100k"
            raise UserError(f"No {name} is named.{hint.replace('?', ' a misspelling?')} Try {example}.")
    model = registry.find(names["model"], names.get("backbone"))
    frame = names["dataset"] if hasattr(names["dataset"], "iloc") else None
    dataset = rules.TEXT("dataset", names["dataset"]) if frame is None else "DataFrame"

    protocol = schema.RULES["protocol"]("protocol", names.get("protocol"))
    defaults = [read_defaults(PROPERTIES, "overall"), model.defaults()]
    defaults += [read_defaults(PROPERTIES / "protocol", protocol)] if protocol else []
    accepted = model.rules() | schema.RULES
    values: dict[str, Any] = {"model": model.name, "dataset": dataset}
    undeclared = set()
    for key, value in (*(pair for source in defaults for pair in source.items()), *given):
        if key == "backbone" and model.backbone:
            value = model.backbone.name
        if key in ("model", "dataset"):
            continue
        if key in schema.UNPICKLING and key in accepted:
            values[key] = _refuse_unpickling(key, value)
        elif key in accepted:
            values[key] = _merge(key, values.get(key), accepted[key](key, value))
        elif key in (unsupported := recbole_defaults()):
            if rules.ANYTHING(key, value) != unsupported[key]:
                logger.warning("RecBole's setting %s has no effect here; see docs/settings.md.", key)
        elif model.origin == "user":
            values[key] = rules.ANYTHING(key, value)
            undeclared.add(key)
        elif key in registry.all_model_keys():
            logger.warning("%s has no setting %s, so it is ignored.", model.name, key)
        else:
            raise unknown_setting(key, [*known, *accepted])

    values["linked_items_only"] |= model.load().type.name == "KNOWLEDGE"
    _complete(values)
    check_metrics(values, getattr(model.load(), "predicts_ratings", False))
    return Settings(values, model.load(), frozenset(undeclared), model.origin == "user", frame)


def unknown_setting(key: str, valid: Sequence[str]) -> UserError:
    return UserError(f"There is no setting '{key}'.{suggest(key, valid) or ' --help lists the settings.'}")


def _unfold(source: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A source's (key, value) pairs, with `a.b: 1` turned into `a: {b: 1}`."""
    pairs = []
    for dotted, value in source.items():
        key, *path = str(dotted).split(".")
        for name in reversed(path):
            value = {name: value}
        pairs.append((key, value))
    return pairs


def _merge(key: str, old: Any, new: Any) -> Any:
    # The keys of `split` are alternatives, so a new one replaces the old one.
    if not (isinstance(old, dict) and isinstance(new, dict)) or key == "split":
        return new
    return old | {name: _merge(name, old.get(name), value) for name, value in new.items()}


def _refuse_unpickling(key: str, value: Any) -> Any:
    safe = schema.UNPICKLING[key]
    if rules.ANYTHING(key, value) not in (safe, None):
        raise UserError(
            f"With {key}={value} the model would unpickle a file, which can run any code. Leave it unset."
        )
    return safe


def _complete(values: dict[str, Any]) -> None:
    """Fill in the settings that follow from others, and check those that must agree."""
    fields = [values[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    if len(set(fields)) < len(fields):
        raise UserError(f"The user, item, rating and time columns must differ, but they are {fields}.")
    if values["load_col"] is not None:
        triple = [values[f"{name}_ID_FIELD"] for name in ("HEAD_ENTITY", "RELATION", "TAIL_ENTITY")]
        graph = (
            {"kg": triple, "link": [fields[1], values["ENTITY_ID_FIELD"]]}
            if values["linked_items_only"]
            else {}
        )
        values["load_col"] = {"inter": fields} | graph | values["load_col"]
        kinds = ["inter", "user", "item", "kg", "link", *(values["additional_feat_suffix"] or ())]
        for kind in values["load_col"].keys() - kinds:
            raise UserError(f"load_col names '{kind}', which is no kind of file.{suggest(kind, kinds)}")
    values["data_path"] = str(Path(values["data_path"]).expanduser().absolute())
    values["topk"] = sorted(set(values["topk"]))
    if values["threshold"] and list(values["threshold"]) != [values["RATING_FIELD"]]:
        raise UserError(
            f"The setting threshold must name the rating column alone, as in {{{fields[2]}: 4}}. "
            "Set RATING_FIELD to use another column."
        )
    if values["clip_grad_norm"] and "max_norm" not in values["clip_grad_norm"]:
        raise UserError("The setting clip_grad_norm needs max_norm, as in {max_norm: 5}.")
    if negatives := values["train_neg_sample_args"]:
        negatives = read_defaults(PROPERTIES, "overall")["train_neg_sample_args"] | negatives
        if negatives["dynamic"] and not negatives["candidate_num"]:
            raise UserError("train_neg_sample_args.dynamic needs a candidate_num of at least 1.")
        values["train_neg_sample_args"] = None if negatives["distribution"] == "none" else negatives
