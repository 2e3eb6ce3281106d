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
from recbole_conf.core.vocabulary import Vocabularies, Vocabulary
from recbole_conf.splitting.split import Split


def data_state(dataset: Dataset, split: Split, grown: Vocabularies | None = None) -> dict[str, Any]:
    """`grown` are the ids of `split`, if an update has added events since the model was fitted."""
    sides = {name: vars(dataset)[name].interaction for name in dataset.feat_name_list if name != "inter_feat"}
    rows = dataset.events()
    is_of_train = (
        split.train.as_of is None and len(rows) == len(split.train) and not (grown or split.is_refitted)
    )
    return {
        "parts": {name: _arrays(part) for name, part in split.parts.items()},
        "as_of": split.train.as_of,
        "left_out": None if split.left_out is None else _arrays(split.left_out),
        "model_rows": None if is_of_train else _arrays(rows),
        "grown_ids": grown and [grown.users.ids[dataset.user_num :], grown.items.ids[dataset.item_num :]],
        "training_extras": dict(rows.extras),
        "is_refitted": split.is_refitted,
        "odds_factor": split.odds_factor,
        "is_of_next_items": split.is_of_next_items,
        "fixes_counts": split.fixes_counts,
        "is_exchangeable": split.is_exchangeable,
        "sides": sides,
        "ids": dataset.field2id_token,
        "fields": {
            field: [kind.value, source_name(dataset.field2source[field]), dataset.field2seqlen[field]]
            for field, kind in dataset.field2type.items()
        },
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


def restore_data(
    state: dict[str, Any], kind: type[Dataset], config: Config
) -> tuple[Dataset, Split, Vocabularies | None]:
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

    names, grown = dataset.vocabularies, None
    if later := state["grown_ids"]:
        names = grown = Vocabularies(
            *(
                Vocabulary(np.concatenate([own.ids, ids]))
                for own, ids in zip((names.users, names.items), later, strict=True)
            )
        )

    def events(arrays: dict[str, Any], **more: Any) -> Events:
        users, items, ratings, times = (arrays[name] for name in ("users", "items", "ratings", "times"))
        shape, are_weights = (len(names.users), len(names.items)), bool(config["event_kinds"])
        return Events(users, items, ratings, times, shape, are_weights=are_weights, **more)

    parts = state["parts"]
    train, valid, test = (
        events(parts["train"], as_of=state["as_of"]),
        events(parts["valid"]),
        events(parts["test"]),
    )
    rows = events(state["model_rows"] or parts["train"], extras=state["training_extras"])
    dataset.has_dislikes = train.has_dislikes
    left_out = state["left_out"] and events(state["left_out"])
    rules = state["fixes_counts"], state["is_exchangeable"]
    split = Split(
        train,
        valid,
        test,
        *rules,
        left_out,
        state["is_refitted"],
        state["odds_factor"],
        state["is_of_next_items"],
    )
    return dataset.holding(rows), split, grown
