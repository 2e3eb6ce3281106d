"""A dataset and its split as plain arrays, and back."""

import hashlib
import logging
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset, source_name
from recbole_conf.core.events import Events
from recbole_conf.splitting.split import Split


def data_state(dataset: Dataset, split: Split) -> dict[str, Any]:
    sides = {name: vars(dataset)[name].interaction for name in dataset.feat_name_list if name != "inter_feat"}
    return {
        "parts": {
            name: {"users": part.users, "items": part.items, "ratings": part.ratings, "times": part.times}
            for name, part in split.parts.items()
        },
        "training_extras": dict(split.train.extras),
        "fixes_counts": split.fixes_counts,
        "is_exchangeable": split.is_exchangeable,
        "sides": sides,
        "ids": dataset.field2id_token,
        "fields": {
            field: [kind.value, source_name(dataset.field2source[field]), dataset.field2seqlen[field]]
            for field, kind in dataset.field2type.items()
        },
    }


def data_digest(dataset: Dataset, split: Split) -> str:
    total = hashlib.sha256()

    def add(value: Any) -> None:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                add(part)
        elif torch.is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype != object):
            total.update(np.ascontiguousarray(value).data)
        else:
            total.update(repr(np.asarray(value).tolist()).encode())

    add(data_state(dataset, split))
    return total.hexdigest()


def restore_data(state: dict[str, Any], kind: type[Dataset], config: Config) -> tuple[Dataset, Split]:
    dataset: Any = kind.__new__(kind)  # its constructor would read the files
    dataset.config, dataset.dataset_name, dataset.logger = (
        config,
        config["dataset"],
        logging.getLogger(__name__),
    )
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

    def events(name: str, extras: dict[str, np.ndarray]) -> Events:
        part, shape = state["parts"][name], (dataset.user_num, dataset.item_num)
        return Events(part["users"], part["items"], part["ratings"], part["times"], shape, extras)

    parts = events("train", state["training_extras"]), events("valid", {}), events("test", {})
    return dataset.holding(parts[0]), Split(*parts, state["fixes_counts"], state["is_exchangeable"])
