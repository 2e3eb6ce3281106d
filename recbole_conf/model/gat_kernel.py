"""The GAT's network for every pair of some users and all items."""

import numpy as np

from recbole_conf.model.compiling import kernel

_RUN = 256  # items whose vectors stay in the cache while every user meets them


@kernel(fastmath={"contract"})
def score_all(users: np.ndarray, items: np.ndarray, weights: np.ndarray, slope: float) -> np.ndarray:
    """weights . LeakyReLU(user + item), for `users` [n, d] and `items` [d, m]."""
    scores, leak = np.zeros((len(users), items.shape[1]), np.float32), np.float32(slope)
    for start in range(0, items.shape[1], _RUN):
        run = np.ascontiguousarray(items[:, start : start + _RUN])
        for user in range(len(users)):
            line = scores[user, start : start + _RUN]
            for unit in range(len(weights)):
                own, weight = users[user, unit], weights[unit]
                for item in range(len(line)):
                    value = own + run[unit, item]
                    line[item] += weight * (value if value > 0 else leak * value)
    return scores
