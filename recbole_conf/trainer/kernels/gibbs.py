"""The sums of squares and products on which each row's regression rests, and draws from many small normals."""

import numpy as np
from numba import prange

from recbole_conf.model.kernels import lanes
from recbole_conf.model.kernels.compiling import kernel, on_all_cores

_PARTS = 16  # each takes every 16th row, since the first ids have most ratings
_CHUNK = 96  # ratings that are gathered at once, into a table that stays in the nearest cache
_TILE = 4  # rows of the sums that are held in registers

_LANES = 64  # matrices that are factorised side by side, so that each operation is a vector's
_PART = 4 * _LANES


@on_all_cores
def moments(
    starts: np.ndarray,
    columns: np.ndarray,
    ratings: np.ndarray,
    table: np.ndarray,
    roots: np.ndarray,
    size: int,
) -> np.ndarray:
    """For each row of a CSR matrix, the sum of v v' over its entries, as a lower triangle row by row.

    An entry's v is the first `size` values of table[column], with rating x roots[column] added to the last.
    The width of `table` must be a multiple of `lanes.WIDTH`.
    """
    packed = np.empty((len(starts) - 1, size * (size + 1) // 2), np.float32)
    for part in prange(_PARTS):
        _fill_part(starts, columns, ratings, table, roots, size, np.int64(part), packed)
    return packed


@kernel(fastmath={"contract"})
def _fill_part(
    starts: np.ndarray,
    columns: np.ndarray,
    ratings: np.ndarray,
    table: np.ndarray,
    roots: np.ndarray,
    size: int,
    part: np.int64,
    packed: np.ndarray,
) -> None:
    width = table.shape[1]
    gathered, sums = lanes.empty(_CHUNK, width), lanes.empty(width, width)
    for row in range(part, len(packed), _PARTS):
        sums[: size + _TILE] = 0
        for start in range(starts[row], starts[row + 1], _CHUNK):
            count = min(_CHUNK, starts[row + 1] - start)
            for n in range(count):
                column = np.uint32(columns[start + n])
                for first in range(0, width, lanes.WIDTH):
                    lanes.store(gathered, n, first, lanes.load(table, column, first))
                gathered[n, size - 1] = table[column, size - 1] + ratings[start + n] * roots[column]
            for top in range(0, size, _TILE):
                for first in range(0, top + 1, lanes.WIDTH):
                    _add_tile(gathered, count, np.uint64(top), first, sums)
        entry = np.uint64(0)
        for i in range(size):
            for j in range(np.uint64(i + 1)):
                packed[row, entry + j] = sums[i, j]
            entry += np.uint64(i + 1)


@kernel(fastmath={"contract"}, inline="always")
def _add_tile(gathered: np.ndarray, count: int, top: np.uint64, first: int, sums: np.ndarray) -> None:
    """Adds to four rows of `sums` from `top` on, in one run of columns from `first` on."""
    second, third, fourth = top + np.uint64(1), top + np.uint64(2), top + np.uint64(3)
    a, b = lanes.load(sums, top, first), lanes.load(sums, second, first)
    c, d = lanes.load(sums, third, first), lanes.load(sums, fourth, first)
    for n in range(count):
        values = lanes.load(gathered, n, first)
        a = lanes.add_product(a, gathered[n, top], values)
        b = lanes.add_product(b, gathered[n, second], values)
        c = lanes.add_product(c, gathered[n, third], values)
        d = lanes.add_product(d, gathered[n, fourth], values)
    lanes.store(sums, top, first, a)
    lanes.store(sums, second, first, b)
    lanes.store(sums, third, first, c)
    lanes.store(sums, fourth, first, d)


@on_all_cores
def draw(packed: np.ndarray, linear: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """L'^-1 (L^-1 h + z) for each row, where `packed` holds the lower triangle of A = L L' row by row."""
    draws = np.empty_like(linear)
    for part in prange(-(-len(linear) // _PART)):
        rows = slice(part * _PART, (part + 1) * _PART)
        _draw_part(packed[rows], linear[rows], noise[rows], draws[rows])
    return draws


@kernel(fastmath={"contract"})
def _draw_part(packed: np.ndarray, linear: np.ndarray, noise: np.ndarray, draws: np.ndarray) -> None:
    (count, size), total = linear.shape, np.empty(_LANES, np.float32)
    # h is carried as one more row of the triangle, which the factorisation turns into L^-1 h.
    lower, last = np.ones((packed.shape[1] + size, _LANES), np.float32), packed.shape[1]
    for start in range(0, count, _LANES):
        used = min(_LANES, count - start)
        for n in range(used):
            for entry in range(last):
                lower[entry, n] = packed[start + n, entry]
            for i in range(size):
                lower[last + i, n] = linear[start + n, i]
        for i in range(size + 1):
            row = i * (i + 1) // 2
            for j in range(min(i + 1, size)):
                other = j * (j + 1) // 2
                for n in range(used):
                    total[n] = lower[row + j, n]
                for k in range(j):
                    for n in range(used):
                        total[n] -= lower[row + k, n] * lower[other + k, n]
                if i == j:  # the diagonal is kept as its reciprocal
                    for n in range(used):
                        lower[row + j, n] = np.float32(1) / np.sqrt(total[n])
                else:
                    for n in range(used):
                        lower[row + j, n] = total[n] * lower[other + j, n]
        for i in range(size - 1, -1, -1):
            for n in range(used):
                total[n] = lower[last + i, n] + noise[start + n, i]
            for k in range(i + 1, size):
                for n in range(used):
                    total[n] -= lower[k * (k + 1) // 2 + i, n] * lower[last + k, n]
            for n in range(used):
                draws[start + n, i] = lower[last + i, n] = total[n] * lower[i * (i + 1) // 2 + i, n]


@on_all_cores
def quadratic_forms(packed: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """p' A p for each row, with A packed likewise."""
    forms = np.empty(len(vectors), np.float32)
    for row in prange(len(vectors)):
        total, entry = np.float32(0), 0
        for i in range(vectors.shape[1]):
            below = np.float32(0)
            for j in range(i):
                below += packed[row, np.uint32(entry + j)] * vectors[row, j]
            total += vectors[row, i] * (below + below + packed[row, entry + i] * vectors[row, i])
            entry += i + 1
        forms[row] = total
    return forms
