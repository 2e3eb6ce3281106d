"""The fields in which RecBole's sequential models are given a history."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.model.sequential.sequences import Sequences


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
