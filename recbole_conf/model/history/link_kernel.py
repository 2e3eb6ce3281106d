"""Products of sparse histories and sparse weights, with a dense result."""

import numpy as np

from recbole_conf.model.compiling import kernel

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, columns and values


@kernel(fastmath={"contract"})
def product(histories: Rows, weights: Rows) -> np.ndarray:
    """[histories, items], for square weights."""
    (starts, had, strengths), (link_starts, linked, values) = histories, weights
    scores = np.zeros((len(starts) - 1, len(link_starts) - 1), np.float32)
    for row in range(len(scores)):
        for entry in range(starts[row], starts[row + 1]):
            for link in range(link_starts[had[entry]], link_starts[had[entry] + 1]):
                scores[row, linked[link]] += strengths[entry] * values[link]
    return scores


@kernel(fastmath={"contract"})
def power_sums(histories: Rows, weights: Rows, items: np.ndarray) -> np.ndarray:
    """[histories, n, 3]: the same at `items` [histories, n], for the weights, their squares and their 4th powers."""
    (starts, had, strengths), (link_starts, linked, values) = histories, weights
    found, sums = np.empty((*items.shape, 3), np.float32), np.zeros((len(link_starts) - 1, 3), np.float32)
    for row in range(len(items)):
        for item in items[row]:  # the sums of other items are never read, so they need no clearing
            sums[item] = 0
        for entry in range(starts[row], starts[row + 1]):
            for link in range(link_starts[had[entry]], link_starts[had[entry] + 1]):
                item, square = linked[link], values[link] * values[link]
                sums[item, 0] += strengths[entry] * values[link]
                sums[item, 1] += strengths[entry] * square
                sums[item, 2] += strengths[entry] * square * square
        for slot, item in enumerate(items[row]):
            found[row, slot] = sums[item]
    return found
