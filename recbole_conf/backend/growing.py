"""A prepared dataset with more users and items."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.core.vocabulary import Vocabularies


def grown(dataset: Dataset, names: Vocabularies, rows: Events) -> Dataset:
    """`names` start with the dataset's own ids. A new user or item has the side features of the padding id."""
    if further := list(dataset.events().extras):
        raise UserError(
            f"The model reads the column {further[0]}, which an update lacks. Make a new run instead."
        )
    larger: Any = copy.copy(dataset)
    vars(larger).pop("vocabularies", None)
    larger.field2id_token, larger.field2token_id = dict(dataset.field2id_token), dict(dataset.field2token_id)
    for field, side, vocabulary in (
        (dataset.uid_field, "user_feat", names.users),
        (dataset.iid_field, "item_feat", names.items),
    ):
        larger.field2id_token[field] = vocabulary.ids
        larger.field2token_id[field] = {token: number for number, token in enumerate(vocabulary.ids)}
        if (features := vars(dataset)[side]) is not None:
            numbers = torch.arange(len(vocabulary))
            columns = features[numbers * (numbers < len(features))].interaction
            vars(larger)[side] = Interaction(columns | {field: numbers})
    return larger.holding(replace(rows, extras={}, users=rows.users.astype(np.int64)))
