"""Settings as flags, RecBole's releases and its extensions write them, and laying those over one another."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError, misspelt
from recbole_conf.config.eval_args import EvalArgs, for_both_phases
from recbole_conf.config.files import read_defaults, recbole_folder
from recbole_conf.config.sections import Clipping, NegativeSampling
from recbole_conf.config.types import none_if_empty, parsed

logger = logging.getLogger(__name__)

_NEGATIVES = "train_neg_sample_args"
_NESTED: dict[str, type[Section]] = {
    "eval_args": EvalArgs,
    _NEGATIVES: NegativeSampling,
    "clip_grad_norm": Clipping,
}
_OPTIONAL_COLUMNS = ("RATING_FIELD", "TIME_FIELD")
_UNUSED_IF_EMPTY = (
    "LABEL_FIELD",
    "HEAD_ENTITY_ID_FIELD",
    "TAIL_ENTITY_ID_FIELD",
    "RELATION_ID_FIELD",
    "ENTITY_ID_FIELD",
)

# What to write instead, and the keys that it replaces.
_REPLACED = {
    "train_neg_sample_args": "neg_sampling training_neg_sample_num training_neg_sample_distribution",
    "eval_args": "eval_setting",
    "eval_args.split": "split_ratio leave_one_num",
    "eval_args.group_by": "group_by_user",
    "eval_args.mode": "eval_neg_sample_args valid_neg_sample_args test_neg_sample_args",
    "user_inter_num_interval": "min_user_inter_num max_user_inter_num",
    "item_inter_num_interval": "min_item_inter_num max_item_inter_num",
    "val_interval": "lowest_val highest_val equal_val not_equal_val",
    "alias_of_user_id or alias_of_item_id": "fields_in_same_space",
    "unused_col": "drop_filter_field drop_preload_weight",
    "checkpoint_dir or output_dir": "log_root",
    "train_batch_size": "train_data_step",
    "eval_batch_size": "val_data_step test_data_step",
    "use_gpu and gpu_id": "device",
    "epochs": "train_epochs",
    "--config_files": "config_file config_files",
}
SUCCESSORS = {key: successor for successor, keys in _REPLACED.items() for key in keys.split()}

# Passing over one of these would give other rows than the user asked for.
_OF_ROWS = ("eval_args", "user_inter_num_interval", "item_inter_num_interval", "val_interval")

_WITHOUT_SUCCESSOR = {
    "RecBole's multi-process setting": "nproc world_size ip port offset group_offset local_rank",
    "RecBole's setting": (
        "MODEL_TYPE MODEL_INPUT_TYPE eval_type single_spec verbose real_time_process fill_nan "
        "draw_loss_pic SOURCE_ID_FIELD TARGET_ID_FIELD"
    ),
    "RecBole-GNN's setting": (
        "NET_SOURCE_ID_FIELD NET_TARGET_ID_FIELD filter_net_by_inter undirected_net enable_sparse gnn_transform"
    ),
    "RecBole-CDR's setting": "source_domain target_domain user_link_file_path item_link_file_path",
    "RecBole-Debias's setting": "pscore_method PROPENSITY_FIELD",
    "RecBole-FairRec's setting": "sst_attr_list popularity_ratio fair_objective fair_weight filter_mode",
}
_OWNERS = {key: owner for owner, keys in _WITHOUT_SUCCESSOR.items() for key in keys.split()}


def parse_flags(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The files named by `--config_files`, and every other `--key=value` or `--key value`, as typed."""
    typed: list[tuple[str, list[str]]] = []
    for argument in arguments:
        if argument.startswith("--") or argument in ("-m", "-d"):
            key, equals, value = {"-m": "model", "-d": "dataset"}.get(argument, argument[2:]).partition("=")
            typed.append((key, [value] if equals else []))
        elif typed and (not typed[-1][1] or typed[-1][0] == "config_files"):
            typed[-1][1].append(argument)
        else:
            raise UserError(
                f"Unexpected argument '{argument}'. Write settings as --key=value, "
                "and quote a value that has spaces."
            )

    files: list[str] = []
    flags: dict[str, str] = {}
    for key, values in typed:
        if not values:
            raise UserError(f"--{key} needs a value: write --{key}=VALUE.")
        if key == "config_files":
            files += [name for value in values for name in _file_names(value)]
        elif flags.setdefault(key, values[0]) != values[0]:
            raise UserError(f"--{key} is given twice, as '{flags[key]}' and as '{values[0]}'.")
    return files, flags


def _file_names(value: str) -> list[str]:
    """RecBole separates files by spaces; a path may hold spaces too, so only split after a suffix."""
    return re.split(r"(?:(?<=\.yaml)|(?<=\.yml))[\s,]+", value.strip())


def merged(sources: Iterable[Mapping[str, object]]) -> dict[str, object]:
    """Each source wins over those before it. Nested keys merge, and `a.b: 1` means `a: {b: 1}`."""
    values: dict[str, object] = {}
    for source in sources:
        for dotted, value in source.items():
            key, *path = str(dotted).split(".")
            for name in reversed(path):
                value = {name: value}
            values[key] = _over(key, values.get(key), value)
    return values


def _over(key: str, old: object, new: object) -> object:
    if key == "split":  # its keys are alternatives, so a new one replaces the old one
        return new
    if key == "mode" and old is not None and isinstance(parsed(new), Mapping):
        old = for_both_phases(old)
    if not (isinstance(below := parsed(old), Mapping) and isinstance(above := parsed(new), Mapping)):
        return new
    return {**below, **{name: _over(name, below.get(name), value) for name, value in above.items()}}


def with_current_negatives(source: Mapping[str, Any]) -> dict[str, Any]:
    """One source, with `{uniform: 2}` or `{strategy: by, by: 2}` as a `distribution` and a `sample_num`."""
    old = parsed(source.get(_NEGATIVES))
    if not isinstance(old, Mapping):
        return dict(source)
    new = {key: value for key, value in old.items() if not _is_none(value)}
    if new.get("strategy") == "by":
        del new["strategy"]
    if "by" in new:
        new.setdefault("sample_num", new.pop("by"))
    if len(named := new.keys() & {"uniform", "popularity"}) == 1:
        distribution = named.pop()
        new = {"distribution": distribution, "sample_num": new.pop(distribution)} | new
    if type(candidates := new.get("dynamic")) is int and candidates > 1:
        new = {"candidate_num": candidates} | new | {"dynamic": True}
    if any(key in old and _is_none(old[key]) for key in ("strategy", "distribution")):
        new["distribution"] = "none"
    return {**source, _NEGATIVES: new}


def as_recbole_reads(file: Mapping[str, Any]) -> dict[str, Any]:
    """A file's settings without the nested keys that RecBole would pass over. Misspelt ones stay, to be refused."""
    values = with_current_negatives(file)
    values.pop("valid_metric_bigger", None)  # RecBole overwrites it with what follows from the metric
    for name, section in _NESTED.items():
        if isinstance(nested := values.get(name), Mapping):
            accepted = section.accepted()
            strange = [key for key in nested if key not in accepted and not misspelt(str(key), accepted)]
            for key in strange:
                logger.warning("%s has no key '%s', so it is ignored.", name, key)
            values[name] = {key: value for key, value in nested.items() if key not in strange}
    return values


def with_all_kinds(values: Mapping[str, Any]) -> dict[str, Any]:
    """`event_kinds: all` says that every event is a hit, and so that no column holds kinds."""
    is_all = str(values.get("event_kinds")).strip().lower() == "all"
    return {**values, "event_kinds": None, "KIND_FIELD": None} if is_all else dict(values)


def completed(values: Mapping[str, Any], overall: Mapping[str, Any]) -> dict[str, Any]:
    """The merged values, with what RecBole lets a file leave empty filled in from the defaults `overall`."""
    values = with_all_kinds(values)
    if isinstance(negatives := parsed(values[_NEGATIVES]), Mapping):  # a source between may have none
        values[_NEGATIVES] = {**overall[_NEGATIVES], **negatives} if negatives else None
    for key in (*_OPTIONAL_COLUMNS, *_UNUSED_IF_EMPTY):
        if none_if_empty(values[key]) is None:
            values[key] = overall[key]
            if key in _OPTIONAL_COLUMNS:
                values["unload_col"] = _unloading(key, values)
    columns = parsed(values["load_col"])
    if (
        isinstance(columns, Mapping)
        and "net" in columns
        and "net" not in _names(values["additional_feat_suffix"])
    ):
        if _names(columns["net"]):
            raise UserError(
                "No model here reads a social network. Leave out load_col.net, or add --load_col.net=[]."
            )
        values["load_col"] = {kind: names for kind, names in columns.items() if kind != "net"}
    return values


def _unloading(key: str, values: Mapping[str, Any]) -> object:
    """`unload_col` with the column of the role `key` added, unless another setting asks for that column."""
    column, unloaded = values[key], parsed(values["unload_col"]) or {}
    columns = parsed(values["load_col"])
    named = _names(columns.get("inter")) if isinstance(columns, Mapping) else []
    if column in (*named, *_names(values["val_interval"]), *_names(values["threshold"])):
        logger.warning("%s is empty, but other settings name the column %s, so it is used.", key, column)
        return values["unload_col"]
    if not isinstance(unloaded, Mapping):
        return unloaded
    return {**unloaded, "inter": list(dict.fromkeys([*_names(unloaded.get("inter")), column]))}


def _names(value: object) -> list[str]:
    """The elements of a list or the keys of a mapping, before either has been checked."""
    value = parsed(value)
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return list(map(str, value)) if isinstance(value, list | tuple | Mapping) else []


def _is_none(value: object) -> bool:
    return none_if_empty(value) is None or (isinstance(value, str) and value == "none")


def refuse_if_of_rows(key: str, value: object) -> None:
    if SUCCESSORS.get(key, "").partition(".")[0] in _OF_ROWS and str(none_if_empty(value)) not in (
        "None",
        "0",
        "{}",
    ):
        raise UserError(
            f"The setting {key} is of an earlier RecBole, and would change the rows. Use {SUCCESSORS[key]} instead."
        )


def notice_of(key: str) -> str | None:
    """Why a general key of RecBole's family does nothing here; None for any other key."""
    if key in SUCCESSORS:
        return f"The setting {key} has no effect here. Use {SUCCESSORS[key]} instead."
    if key in _OWNERS:
        return f"{_OWNERS[key]} {key} has no effect here."
    return None


@cache
def stock_model_keys() -> frozenset[str]:
    """The keys of all RecBole's models, also the sequential and context-aware ones."""
    paths = (recbole_folder() / "properties/model").glob("*.yaml")
    return frozenset(key for path in paths for key in read_defaults(path.parent, path.stem))
