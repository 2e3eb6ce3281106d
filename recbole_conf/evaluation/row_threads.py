"""Work on a matrix's rows, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

_VALUES_A_THREAD = 200_000  # with fewer, starting it costs more than it saves


def by_rows(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """`function(matrix)` for one that treats each row apart, on as many threads as torch uses."""
    threads = min(torch.get_num_threads(), matrix.size // _VALUES_A_THREAD, len(matrix))
    if threads < 2:
        return function(matrix)
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(function, np.array_split(matrix, threads))))
