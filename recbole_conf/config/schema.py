"""The settings that every model has. Their default values are in `properties/overall.yaml`."""

import codecs
import re
from collections.abc import Mapping
from typing import Any

from recbole_conf.config.files import names_in
from recbole_conf.config.rules import (
    ANYTHING,
    BOOLEAN,
    INTERVAL,
    POSITIVE,
    TEXT,
    WEIGHT,
    Rule,
    choice,
    integer,
    list_of,
    mapping_of,
    number,
    optional,
    record,
    require,
)

_RATIOS = list_of(WEIGHT, 3, 3)
_SPLITS = record(
    RS=_RATIOS,
    TS=_RATIOS,
    KF=list_of(integer(), 2, 2),
    LS=choice("valid_and_test", "valid_only", "test_only"),
)


def _split(key: str, value: Any) -> dict[str, Any]:
    split = _SPLITS(key, value)
    require(len(split) == 1)
    require(
        "KF" not in split or split["KF"][0] > max(2, split["KF"][1]),
        " KF needs 3 folds or more, counted from 0.",
    )
    require("LS" in split or next(iter(split.values()))[0] > 0, " The training share must be above 0.")
    return split


def _one_mode(key: str, value: Any) -> str:
    require(re.fullmatch(r"full|(uni|pop|fixed)[1-9]\d*", str(value).lower()))
    return str(value).lower()


_ONE_MODE = Rule("full, or uniN, popN or fixedN with a number for N", _one_mode)


def _mode(key: str, value: Any) -> dict[str, str]:
    phases = value if isinstance(value, Mapping) else dict.fromkeys(("valid", "test"), _ONE_MODE(key, value))
    return record(valid=_ONE_MODE, test=_ONE_MODE)(key, phases)


def _encoding(key: str, value: Any) -> str:
    try:
        return codecs.lookup(str(value)).name
    except LookupError:
        raise ValueError from None


def _gpu(key: str, value: Any) -> int | None:
    return None if value is None or value == "" else integer()(key, value)


def _scale(key: str, value: Any) -> list[float]:
    low, high, *step = scale = list_of(number(), 2, 3)(key, value)
    require(low < high)
    for size in step:
        count = (high - low) / size if size > 0 else 0
        require(0.5 < count < 100.5 and abs(count - round(count)) < 1e-6, " It needs 1 to 100 whole steps.")
    return scale


_NAMES = optional(list_of(TEXT, least=0))
_COLUMNS = optional(
    mapping_of(Rule("a list of columns, or '*'", lambda k, v: v if v == "*" else _NAMES(k, v)))
)

# Group -> key -> (rule, what it does). A key with no description is RecBole's and rarely needed.
GROUPS: dict[str, dict[str, tuple[Rule, str]]] = {
    "Run": {
        "output_dir": (optional(TEXT), "the run folder; by default a new one in checkpoint_dir"),
        "protocol": (optional(choice(*names_in("protocol"))), "a paper's split, candidates and metrics"),
        "checkpoint_dir": (TEXT, "where new run folders go"),
        "report": (BOOLEAN, "write report.html"),
        "seed": (integer(0, 2**32 - 1), "seeds the split, the candidates and the training"),
        "reproducibility": (BOOLEAN, "use deterministic kernels"),
        "use_gpu": (BOOLEAN, "use CUDA where there is a GPU"),
        "gpu_id": (Rule("the number of one GPU", _gpu), "which GPU"),
        "show_progress": (BOOLEAN, "show progress bars"),
        "state": (choice("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"), "the command's logging level"),
    },
    "Data": {
        "data_path": (TEXT, "the folder that holds a folder for each dataset"),
        "download_url": (optional(TEXT), "a zip to fetch a missing dataset from, in place of RecBole's"),
        "download_timeout": (POSITIVE, "seconds of silence after which a download fails"),
        "benchmark_filename": (optional(list_of(TEXT, 2, 3)), "a ready-made split: [train,valid,test]"),
        "USER_ID_FIELD": (TEXT, "the user column"),
        "ITEM_ID_FIELD": (TEXT, "the item column"),
        "RATING_FIELD": (TEXT, "the rating column"),
        "TIME_FIELD": (TEXT, "the time column"),
        "load_col": (_COLUMNS, "the columns to read from each file; by default those four"),
        "encoding": (
            optional(Rule("the name of a text encoding", _encoding, textual=True)),
            "of the data files, if not UTF-8, UTF-16 or cp1252",
        ),
        "layout": (
            choice("auto", "no_header", "jester"),
            "no_header: the first row is data; jester: its wide matrix",
        ),
        "time_format": (optional(TEXT), "how dates are written, where that is ambiguous: %d/%m/%Y"),
        "rm_dup_inter": (optional(choice("first", "last")), "which row of a repeated pair to keep"),
        "val_interval": (optional(mapping_of(ANYTHING)), "keep rows by value: {rating: '[3,inf)'}"),
        "user_inter_num_interval": (optional(INTERVAL), "keep users by their number of rows: '[5,inf)'"),
        "item_inter_num_interval": (optional(INTERVAL), "keep items by their number of rows"),
        "rating_scale": (
            optional(Rule("[lowest, highest] or [lowest, highest, step]", _scale)),
            "such as [1,5] or [0.5,5,0.5]; by default read from the training rows",
        ),
        "linked_items_only": (BOOLEAN, "give a general model the rows that a knowledge-aware one gets"),
        "kg_reverse_r": (BOOLEAN, ""),
        "entity_kg_num_interval": (optional(INTERVAL), ""),
        "relation_kg_num_interval": (optional(INTERVAL), ""),
        "HEAD_ENTITY_ID_FIELD": (TEXT, ""),
        "TAIL_ENTITY_ID_FIELD": (TEXT, ""),
        "RELATION_ID_FIELD": (TEXT, ""),
        "ENTITY_ID_FIELD": (TEXT, ""),
        "field_separator": (TEXT, ""),
        "seq_separator": (TEXT, ""),
        "LABEL_FIELD": (TEXT, ""),
        "NEG_PREFIX": (TEXT, ""),
        "seq_len": (optional(mapping_of(integer(1))), ""),
        "unload_col": (_COLUMNS, ""),
        "unused_col": (_COLUMNS, ""),
        "additional_feat_suffix": (_NAMES, ""),
        "filter_inter_by_user_or_item": (BOOLEAN, ""),
        "alias_of_user_id": (_NAMES, ""),
        "alias_of_item_id": (_NAMES, ""),
        "preload_weight": (optional(mapping_of(TEXT)), ""),
        "normalize_field": (_NAMES, ""),
        "normalize_all": (optional(BOOLEAN), ""),
    },
    "Training": {
        "epochs": (integer(1), "the most passes over the training rows"),
        "train_batch_size": (integer(1), "rows in a step, negatives included"),
        "min_steps": (integer(1), "on small data, shrink the batch so that an epoch has this many steps"),
        "learner": (
            choice("adam", "sparse_adam", "auto", "adamw", "sgd", "adagrad", "rmsprop"),
            "the optimiser",
        ),
        "learning_rate": (POSITIVE, "its step size"),
        "weight_decay": (WEIGHT, "its weight decay"),
        "average_epochs": (WEIGHT, "use the weights' running average over this many epochs; 0 for none"),
        "train_neg_sample_args": (
            optional(
                record(
                    distribution=choice("uniform", "popularity", "none"),
                    sample_num=integer(1),
                    alpha=number(),
                    dynamic=BOOLEAN,
                    candidate_num=integer(0),
                )
            ),
            "how negative items are drawn",
        ),
        "eval_step": (integer(0), "epochs between validations; 0 for no early stopping"),
        "min_epochs": (integer(0), "the epochs before which training never stops early"),
        "stopping_step": (integer(0), "stop after more than this many validations without a gain"),
        "clip_grad_norm": (optional(record(max_norm=POSITIVE, norm_type=POSITIVE)), "such as {max_norm: 5}"),
        "shuffle": (BOOLEAN, ""),
        "require_pow": (BOOLEAN, ""),
        "loss_decimal_place": (integer(0, 15), ""),
    },
    "Evaluation": {
        "eval_args": (
            record(
                split=Rule(
                    "one of {RS: [0.8,0.1,0.1]}, {TS: [...]}, {KF: [folds, fold]} and {LS: valid_and_test}",
                    _split,
                ),
                order=choice("RO", "TO"),
                group_by=choice("user", "none"),
                mode=Rule(_ONE_MODE.expects, _mode),
            ),
            "the split and the candidates (full, uni100, pop100, fixed100)",
        ),
        "drop_unseen_items": (BOOLEAN, "leave out the held-out rows of items with no training row"),
        "metrics": (list_of(TEXT), "RecBole's ranking metrics; the confidence metrics are always added"),
        "topk": (list_of(integer(1)), "the list lengths to measure"),
        "valid_metric": (TEXT, "what early stopping follows"),
        "valid_users": (optional(integer(1)), "early stopping ranks for a fixed sample of this many users"),
        "threshold": (optional(mapping_of(number())), "held-out rows below it are no hits: {rating: 4}"),
        "calibration": (BOOLEAN, "fit the calibrators behind `confidence`"),
        "confidence_delta": (
            optional(POSITIVE),
            "how near a rating must be; by default a quarter of the range",
        ),
        "interval_level": (number("(0, 1)"), "the share of ratings that `lower` and `upper` should bound"),
        "eval_batch_size": (integer(1), "scores held at once"),
        "metric_decimal_place": (integer(0, 15), ""),
        "valid_metric_bigger": (optional(BOOLEAN), ""),
        "tail_ratio": (optional(POSITIVE), ""),
    },
}
RULES = {key: rule for group in GROUPS.values() for key, (rule, _) in group.items()}

# Stock settings that make a model unpickle a file, each with the only value that is accepted.
UNPICKLING = {
    "pre_model_path": "",
    "pretrain_path": None,
    "mf_pretrain_path": None,
    "mlp_pretrain_path": None,
    "use_pretrain": False,
    "train_method": "no_pretrain",
    "n_cate": 1,
}
