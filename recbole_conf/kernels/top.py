"""The best k of each row."""

import numpy as np
from numba import njit

_RUN = 32


@njit(cache=True)
def top_k(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The values, descending, and their columns. Of equal values the earlier column comes first."""
    values, columns = np.full((len(scores), k), -np.inf, scores.dtype), np.zeros((len(scores), k), np.int64)
    width = scores.shape[1]
    for row in range(len(scores)):
        line, best, where = scores[row], values[row], columns[row]
        for start in range(0, width, _RUN):
            # Most runs hold nothing good enough, and counting them is vectorised.
            run, floor, better = line[start : start + _RUN], best[k - 1], np.int32(0)
            for offset in range(len(run)):
                better += np.int32(run[offset] > floor)
            if better == 0:
                continue
            for offset in range(len(run)):
                value, place = run[offset], k - 1
                if value > best[place]:
                    while place > 0 and value > best[place - 1]:
                        best[place], where[place] = best[place - 1], where[place - 1]
                        place -= 1
                    best[place], where[place] = value, start + offset
    return values, columns
