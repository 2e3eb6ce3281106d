"""LightGCN's propagation in training, and the GAT's network for all items, on a CPU."""

import numpy as np
from numba import prange

from recbole_conf.model.kernels import lanes
from recbole_conf.model.kernels.compiling import kernel, on_all_cores

# Columns go through the graph a slab at a time, so that a core's cache holds more of the rows that it reads.
SLAB = 2 * lanes.WIDTH
_PARTS = 16  # runs of rows, with about as many edges each

_RUN = 256  # items whose vectors stay in the cache while every user meets them


@on_all_cores
def smooth(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    layers: int,
) -> np.ndarray:
    """The mean of E, A E, ... A^layers E, for A in CSR form. E is `users` above `items`, and whole slabs wide."""
    n_nodes, n_slabs = len(starts) - 1, users.shape[1] // SLAB
    first = lanes.empty(n_slabs * n_nodes, SLAB).reshape(n_slabs, n_nodes, SLAB)
    result = lanes.empty(n_nodes, users.shape[1])
    share = np.float32(1 / (layers + 1))
    for slab in prange(n_slabs):
        _copy_slab(users, slab * SLAB, share, first[slab, : len(users)])
        _copy_slab(items, slab * SLAB, share, first[slab, len(users) :])
    total = first
    for _ in range(layers - 1):
        before, total = total, lanes.empty(n_slabs * n_nodes, SLAB).reshape(first.shape)
        for job in prange(n_slabs * _PARTS):
            number, part = divmod(np.int64(job), _PARTS)
            _spread(starts, columns, weights, first[number], before[number], part, total[number], np.int64(0))
    for job in prange(n_slabs * _PARTS):
        number, part = divmod(np.int64(job), _PARTS)
        _spread(starts, columns, weights, first[number], total[number], part, result, number * SLAB)
    return result


@kernel(fastmath={"contract"})
def _copy_slab(table: np.ndarray, left: int, factor: np.float32, slab: np.ndarray) -> None:
    for row in range(len(table)):
        for column in range(0, SLAB, lanes.WIDTH):
            values = lanes.load(table, row, left + column)
            lanes.store(slab, row, column, lanes.add_product(lanes.zeros(), factor, values))


@kernel(fastmath={"contract"})
def _spread(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    before: np.ndarray,
    part: np.int64,
    after: np.ndarray,
    left: np.int64,
) -> None:
    """Writes one part's rows of first + A before into `after`, from its column `left` on."""
    lowest, highest = np.searchsorted(starts, np.array([part, part + 1]) * (starts[-1] + 1) / _PARTS)
    for row in range(lowest, min(highest, len(first))):
        low, high = lanes.load(first, row, 0), lanes.load(first, row, lanes.WIDTH)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(columns[entry])
            low = lanes.add_product(low, weights[entry], lanes.load(before, column, 0))
            high = lanes.add_product(high, weights[entry], lanes.load(before, column, lanes.WIDTH))
        lanes.store(after, row, left, low)
        lanes.store(after, row, left + lanes.WIDTH, high)


@on_all_cores
def score_all(users: np.ndarray, items: np.ndarray, weights: np.ndarray, slope: float) -> np.ndarray:
    """weights . LeakyReLU(user + item), for `users` [n, d] and `items` [d, m]."""
    scores, leak = np.zeros((len(users), items.shape[1]), np.float32), np.float32(slope)
    for number in prange(-(-items.shape[1] // _RUN)):
        start = number * _RUN
        run = np.ascontiguousarray(items[:, start : start + _RUN])
        for user in range(len(users)):
            line = scores[user, start : start + _RUN]
            for unit in range(len(weights)):
                own, weight = users[user, unit], weights[unit]
                for item in range(len(line)):
                    value = own + run[unit, item]
                    line[item] += weight * (value if value > 0 else leak * value)
    return scores
