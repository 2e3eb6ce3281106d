"""Draws from many small multivariate normals."""

import numpy as np
from numba import prange

from recbole_conf.model.kernels.compiling import kernel, on_all_cores

_LANES = 64  # matrices that are factorised side by side, so that each operation is a vector's
_PART = 4 * _LANES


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
