"""A dataset and its split as plain arrays, and back."""

import hashlib
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_conf.config.recbole_config import Config
from recbole_conf.data.arrays import State
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset, source_name
from recbole_conf.data.events import Events
from recbole_conf.task.split import Split


def data_state(data: Data, split: Split) -> dict[str, object]:
    dataset, rows = data.dataset, data.dataset.events()
    sides = {name: vars(dataset)[name].interaction for name in dataset.feat_name_list if name != "inter_feat"}
    is_of_train = split.train.as_of is None and len(rows) == len(split.train)
    new_ids = [data.users.ids[dataset.user_num :], data.items.ids[dataset.item_num :]]
    return {
        "parts": {name: _arrays(part) for name, part in split.parts.items()},
        "as_of": split.train.as_of,
        "left_out": None if split.left_out is None else _arrays(split.left_out),
        "model_rows": None
        if is_of_train and not (data.is_ahead_of_model or split.is_refitted)
        else _arrays(rows),
        "grown_ids": new_ids if data.is_ahead_of_model else None,
        "training_extras": dict(rows.extras),
        "is_refitted": split.is_refitted,
        "fixes_counts": split.fixes_counts,
        "is_exchangeable": split.is_exchangeable,
        "sides": sides,
        "ids": dataset.field2id_token,
        "fields": {
            field: [kind.value, source_name(dataset.field2source[field]), dataset.field2seqlen[field]]
            for field, kind in dataset.field2type.items()
        },
        "titles": {"ids": list(data.items.titles), "texts": list(data.items.titles.values())},
    }


def _arrays(events: Events) -> dict[str, np.ndarray | None]:
    return {"users": events.users, "items": events.items, "ratings": events.ratings, "times": events.times}


def state_digest(state: object) -> str:
    total = hashlib.sha256()

    def add(value: Any) -> None:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                add(part)
        elif torch.is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype != object):
            total.update(np.ascontiguousarray(value).data)
        else:
            total.update(repr(np.asarray(value).tolist()).encode())

    add(state)
    return total.hexdigest()


def restore_data(state: State, kind: type[Dataset], config: Config) -> tuple[Data, Split]:
    dataset: Any = kind.__new__(kind)  # its constructor would read the files
    dataset.config = config
    dataset.dataset_name = config["dataset"]
    dataset.logger = logging.getLogger(__name__)
    dataset.rating_field, dataset.user_feat, dataset.item_feat = config["RATING_FIELD"], None, None
    dataset._get_preset()
    dataset._get_field_from_config()
    sources = {source.value: source for source in FeatureSource}
    for field, (type_name, source, length) in state["fields"].items():
        dataset.set_field_property(field, FeatureType(type_name), sources.get(source, source), length)
    dataset.field2id_token = state["ids"]
    dataset.field2token_id = {field: {t: n for n, t in enumerate(ids)} for field, ids in state["ids"].items()}
    dataset.feat_name_list = ["inter_feat", *state["sides"]]
    vars(dataset).update({name: Interaction(columns) for name, columns in state["sides"].items()})

    users, items = dataset.catalogues.users, dataset.catalogues.items
    if new_ids := state["grown_ids"]:
        users, items = (
            Catalogue(np.r_[own.ids, ids]) for own, ids in zip((users, items), new_ids, strict=True)
        )
    items = replace(items, titles=dict(zip(state["titles"]["ids"], state["titles"]["texts"], strict=True)))

    def events(arrays: State) -> Events:
        return Events(**arrays, shape=(len(users), len(items)), are_weights=bool(config["event_kinds"]))

    parts = {name: events(arrays) for name, arrays in state["parts"].items()}
    split = Split(
        replace(parts["train"], as_of=state["as_of"]),
        parts["valid"],
        parts["test"],
        state["fixes_counts"],
        state["is_exchangeable"],
        state["left_out"] and events(state["left_out"]),
        state["is_refitted"],
    )
    dataset.has_dislikes = split.train.has_dislikes
    rows = replace(events(state["model_rows"] or state["parts"]["train"]), extras=state["training_extras"])
    return Data(split.learned, users, items, dataset.holding(rows), is_ahead_of_model=bool(new_ids)), split
