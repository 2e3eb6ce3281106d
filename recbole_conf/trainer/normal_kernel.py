"""Draws from many small multivariate normals."""

import numpy as np

from recbole_conf.model.compiling import kernel

_LANES = 64  # matrices that are factorised side by side, so that each operation is a vector's


@kernel(fastmath={"contract"}, error_model="numpy")
def draw(packed: np.ndarray, linear: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """L'^-1 (L^-1 h + z) for each row, where `packed` holds the lower triangle of A = L L' row by row."""
    count, size = linear.shape
    draws, total = np.empty_like(linear), np.empty(_LANES, np.float32)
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
    return draws
