"""An epoch's (user, item, rival) triples, dealt into batches.

Every draw follows from the seed and the row's number, so it is the same whichever thread makes it.
"""

import numpy as np
from numba import prange

from recbole_conf.model.kernels.compiling import FAST_SUMS, kernel, on_all_cores

_compiled = kernel(FAST_SUMS)


@_compiled
def _below(bound: int, seed: int, row: int, attempt: int) -> int:
    """A uniform integer under `bound`, by SplitMix64."""
    z = np.uint64(seed) + np.uint64(row + (attempt << 36)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((z >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32)))


@_compiled
def _deal(
    ends: np.ndarray,
    items: np.ndarray,
    users: tuple[int, int],
    n_items: int,
    seed: int,
    places: np.ndarray,
    triples: np.ndarray,
) -> None:
    """Put these users' triples at their batches' next `places`. With no room in `triples`, only count them."""
    owner = np.full(n_items, -1, np.int32)
    for user in range(users[0], users[1]):
        first, last = ends[user], ends[user + 1]
        if last - first == n_items - 1:  # they lack nothing
            continue
        for row in range(first, last):
            owner[items[row]] = user
        for row in range(first, last):
            batch = _below(len(places), seed, row, 0)
            if len(triples):
                rival, attempt = items[row], 0
                while owner[rival] == user:
                    attempt += 1
                    rival = 1 + _below(n_items - 1, seed, row, attempt)
                place = places[batch]
                triples[place, 0], triples[place, 1], triples[place, 2] = user, items[row], rival
            places[batch] += 1


@on_all_cores
def _deal_in_parts(
    ends: np.ndarray,
    items: np.ndarray,
    parts: np.ndarray,
    n_items: int,
    seed: int,
    places: np.ndarray,
    triples: np.ndarray,
) -> None:
    for part in prange(len(places)):
        _deal(ends, items, (parts[part], parts[part + 1]), n_items, seed, places[part], triples)


def draw_triples(
    counts: np.ndarray, items: np.ndarray, n_items: int, n_batches: int, seed: int, n_parts: int
) -> tuple[np.ndarray, np.ndarray]:
    """A triple for each pair whose user lacks some item, and where each batch of them starts and the last ends.

    `items` holds each user's `counts` of items in turn. A triple's batch is random, and a batch is ordered by user.
    """
    ends = np.r_[0, np.cumsum(counts)]
    parts = np.searchsorted(ends, np.linspace(0, len(items), n_parts + 1))
    sizes = np.zeros((n_parts, n_batches), np.int64)
    _deal_in_parts(ends, items, parts, n_items, seed, sizes, np.empty((0, 3), np.uint32))
    places = np.ascontiguousarray(sizes.T.cumsum().reshape(n_batches, n_parts).T - sizes)
    triples = np.empty((sizes.sum(), 3), np.uint32)
    _deal_in_parts(ends, items, parts, n_items, seed, places, triples)
    return triples, np.unique(np.r_[0, places[-1]])


@_compiled
def _order_by_item(triples: np.ndarray, n_items: int, uses: np.ndarray) -> None:
    places = np.zeros(n_items + 1, np.uint32)
    for n in range(len(triples)):
        for side in range(2):
            places[triples[n, 1 + side] + 1] += 1
    for item in range(n_items):
        places[item + 1] += places[item]
    for n in range(len(triples)):
        for side in range(2):
            item = triples[n, 1 + side]
            place = places[item]
            uses[place, 0], uses[place, 1], uses[place, 2] = item, triples[n, 0], 2 * n + side
            places[item] += 1


@on_all_cores
def item_uses(triples: np.ndarray, bounds: np.ndarray, n_items: int) -> np.ndarray:
    """Two rows for each triple, in each batch ordered by item: the item, the user, and the use's number in the batch.

    Triple n uses its item as number 2 n, and its rival as 2 n + 1.
    """
    uses = np.empty((2 * len(triples), 3), np.uint32)
    for batch in prange(len(bounds) - 1):
        first, last = bounds[batch], bounds[batch + 1]
        _order_by_item(triples[first:last], n_items, uses[2 * first : 2 * last])
    return uses
