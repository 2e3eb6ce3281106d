"""Products of sparse histories and sparse weights, with a dense result."""

import numpy as np
from numba import prange
from scipy import sparse

from recbole_conf.model.kernels.compiling import Box, kernel, on_all_cores

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, columns and values
_PARTS = 16  # each takes every 16th row, since neighbouring rows are alike in cost


def rows_of(matrix: sparse.csr_array) -> Rows:
    """In one set of types, so that each kernel is compiled once."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64, copy=False).view(np.uint64), columns, matrix.data


@kernel(fastmath={"contract"})
def _add_products(matrices: Box, part: np.int64, scores: np.ndarray) -> None:
    (starts, had, strengths), (link_starts, linked, values) = matrices.content
    for row in range(part, len(scores), _PARTS):
        line = scores[row]
        line[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            strength = strengths[entry]
            for link in range(link_starts[had[entry]], link_starts[had[entry] + 1]):
                line[linked[link]] += strength * values[link]


@on_all_cores
def product(histories: Rows, weights: Rows, n_columns: int) -> np.ndarray:
    """[histories, n_columns]."""
    scores, matrices = np.empty((len(histories[0]) - 1, n_columns), np.float32), Box((histories, weights))
    for part in prange(_PARTS):
        _add_products(matrices, np.int64(part), scores)
    return scores


@kernel(fastmath={"contract"})
def _add_powers(matrices: Box, part: np.int64, items: np.ndarray, found: np.ndarray) -> None:
    (starts, had, strengths), (link_starts, linked, values) = matrices.content
    sums = np.zeros((len(link_starts) - 1 if part < len(items) else 0, 3), np.float32)
    for row in range(part, len(items), _PARTS):
        for item in items[row]:  # the sums of other items are never read, so they need no clearing
            for power in range(3):
                sums[item, power] = 0
        for entry in range(starts[row], starts[row + 1]):
            for link in range(link_starts[had[entry]], link_starts[had[entry] + 1]):
                item, square = linked[link], values[link] * values[link]
                sums[item, 0] += strengths[entry] * values[link]
                sums[item, 1] += strengths[entry] * square
                sums[item, 2] += strengths[entry] * square * square
        for slot in range(items.shape[1]):
            for power in range(3):
                found[row, slot, power] = sums[items[row, slot], power]


@on_all_cores
def power_sums(histories: Rows, weights: Rows, items: np.ndarray) -> np.ndarray:
    """[histories, n, 3]: the product at `items` [histories, n], for the weights to the powers 1, 2 and 4."""
    found, matrices = np.empty((len(items), items.shape[1], 3), np.float32), Box((histories, weights))
    for part in prange(_PARTS):
        _add_powers(matrices, np.int64(part), items, found)
    return found
