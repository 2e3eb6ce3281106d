"""Tables as dictionaries of arrays, and chance that follows from ids alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]
State = Mapping[str, Any]  # what an object wrote of itself into a tensor file, and alone can read
Places = tuple[np.ndarray, np.ndarray]  # rows of a batch of queries, and an item for each


def concatenate(blocks: Sequence[Columns]) -> Columns:
    if len(blocks) == 1:
        return dict(blocks[0])
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def rows_where(columns: Columns, is_kept: np.ndarray) -> Columns:
    rows = np.flatnonzero(is_kept)
    return {name: values[rows] for name, values in columns.items()}


def scrambled(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """New 64-bit keys, which look independent for each salt. It is SplitMix64's finaliser."""
    mixed = keys + (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A number in [0, 1) for each key and salt, which broadcast against each other."""
    return (scrambled(keys, salt) >> np.uint64(11)) * 2.0**-53
