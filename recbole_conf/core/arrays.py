"""Tables as dictionaries of arrays, which cost less than a frame in a loop over blocks."""

from collections.abc import Sequence

import numpy as np

Columns = dict[str, np.ndarray]
Places = tuple[np.ndarray, np.ndarray]  # rows of a batch of queries, and an item for each


def concatenate(blocks: Sequence[Columns]) -> Columns:
    if len(blocks) == 1:
        return dict(blocks[0])
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
