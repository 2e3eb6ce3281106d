"""The fields in which RecBole's sequential models are given a history."""

from copy import copy
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import FeatureSource, FeatureType
from torch import Tensor

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.model.sequential.sequences import Sequences

_TRANSFORM_KEYS = {"mask_itemseq": "mask_ratio", "crop_itemseq": "eta", "reorder_itemseq": "beta"}


def prefix_fields(
    config: Any, model: Any, sequences: Sequences, users: np.ndarray, ends: np.ndarray
) -> dict[str, Tensor]:
    """The events of each of `users` before their position in `ends`. An empty history is one padding item.

    RecBole's models need lists of the full length. One with `takes_any_width` gets them no wider than the longest.
    """
    most, events, suffix = config["MAX_ITEM_LIST_LENGTH"], sequences.events, config["LIST_SUFFIX"]
    windows = sequences.windows(users, ends, most, None if getattr(model, "takes_any_width", False) else most)
    columns = {
        config["ITEM_ID_FIELD"]: events.items,
        config["TIME_FIELD"]: events.times,
        config["RATING_FIELD"]: events.ratings,
    }
    fields = {field + suffix: windows.of(values) for field, values in columns.items() if values is not None}
    fields[config["ITEM_LIST_LENGTH_FIELD"]] = np.maximum(windows.lengths, 1)
    return {field: torch.from_numpy(values) for field, values in fields.items()}


def with_list_fields(dataset: Dataset) -> Dataset:
    """A copy that describes those fields, for a model's constructor. The transform adds its own to the settings."""
    config, described = dataset.config, copy(dataset)
    if (key := _TRANSFORM_KEYS.get(config["transform"])) and config[key] is None:
        raise UserError(
            f"The transform {config['transform']} needs {key}, which {config['model']} does not set."
        )
    construct_transform(config)
    for table in ("field2type", "field2source", "field2seqlen"):
        setattr(described, table, dict(getattr(dataset, table)))
    most, suffix, source = config["MAX_ITEM_LIST_LENGTH"], config["LIST_SUFFIX"], FeatureSource.INTERACTION
    described.set_field_property(dataset.iid_field + suffix, FeatureType.TOKEN_SEQ, source, most)
    for field in {dataset.time_field, dataset.rating_field} & dataset.field2type.keys():
        described.set_field_property(field + suffix, FeatureType.FLOAT_SEQ, source, most)
    described.set_field_property(config["ITEM_LIST_LENGTH_FIELD"], FeatureType.TOKEN, source, 1)
    return described


def scoring_fields(
    dataset: Dataset, model: Any, sequences: Sequences, users: np.ndarray
) -> dict[str, Tensor]:
    """The whole history of each of `users`. Of RecBole's transforms, those that draw at random are for training."""
    config, ends = dataset.config, sequences.starts[users] + sequences.counts[users]
    fields = prefix_fields(config, model, sequences, users, ends)
    if config.final_config_dict["transform"] == "inverse_itemseq":
        return construct_transform(config)(dataset, Interaction(fields)).interaction
    return fields
