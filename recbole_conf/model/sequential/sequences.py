"""Histories in time order, padded windows of them, and the fields in which RecBole's models are given those."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import FeatureSource, FeatureType
from torch import Tensor

from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events, Queries

_TRANSFORM_KEYS = {"mask_itemseq": "mask_ratio", "crop_itemseq": "eta", "reorder_itemseq": "beta"}


@dataclass(frozen=True)
class Sequences:
    """Each user's events, the earliest first and end to end. Events of equal time stay in the order given.

    Attributes:
        order: For each event here, its position among those given.
        starts: For each user, the position of their first event here, and `counts` their number.
    """

    events: Events
    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, events: Events) -> "Sequences":
        order = np.lexsort((np.nan_to_num(np.asarray(events.times), nan=-np.inf), events.users))
        counts = np.bincount(events.users, minlength=events.shape[0])
        return cls(events.take(order), order, np.cumsum(counts) - counts, counts)

    @classmethod
    def of_queries(cls, queries: Queries, n_items: int, drops_dislikes: bool) -> "Sequences":
        events = Events.of_queries(queries, n_items)
        return cls.of(events.without_dislikes() if drops_dislikes else events)

    def windows(self, users: np.ndarray, ends: np.ndarray, most: int, width: int | None = None) -> "Windows":
        """For each user, up to `most` events that come just before their position in `ends`."""
        lengths = np.minimum(ends - self.starts[users], most)
        places = np.arange(max(lengths.max(initial=0), 1) if width is None else width)
        return Windows((ends - lengths)[:, None] + places, places < lengths[:, None], lengths)


@dataclass(frozen=True)
class Windows:
    """`positions` [windows, width] are in a `Sequences`, from the left. Only those that `is_filled` marks count."""

    positions: np.ndarray
    is_filled: np.ndarray
    lengths: np.ndarray

    def of(self, column: np.ndarray) -> np.ndarray:
        """Its values in the windows, padded with 0."""
        if not len(column):
            return np.zeros(self.positions.shape, column.dtype)
        return np.where(self.is_filled, column.take(self.positions, mode="clip"), 0)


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
