"""The GAT's network for every pair of some users and all items."""

import numpy as np
from numba import prange

from recbole_conf.model.compiling import on_all_cores

_RUN = 256  # items whose vectors stay in the cache while every user meets them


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
