"""BPRMF's and UAMF's training steps: the loss, its gradient and `RowAdam` in one pass."""

import math
from typing import Any

import numpy as np

from recbole_conf.model.compiling import kernel

# The flags let sums be vectorised, and leave out those that would hide a NaN.
_compiled = kernel(fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")
F = np.float32


@_compiled
def _below(state: np.ndarray, bound: int) -> int:
    """A uniform integer under `bound`, by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int((z >> np.uint64(11)) * 2.0**-53 * bound)


@_compiled
def draw_triples(
    starts: np.ndarray, counts: np.ndarray, items: np.ndarray, n_items: int, seed: int
) -> np.ndarray:
    """(user, item, an item that the user lacks) for each training row that can have one, shuffled."""
    state, owner = np.full(1, seed, np.uint64), np.full(n_items, -1, np.int32)
    triples, size = np.empty((len(items), 3), np.int32), 0
    for user in range(len(starts)):
        if counts[user] == n_items - 1:
            continue
        own = items[starts[user] : starts[user] + counts[user]]
        for item in own:
            owner[item] = user
        for item in own:
            rival = item
            while owner[rival] == user:
                rival = 1 + _below(state, n_items - 1)
            place = _below(state, size + 1)
            for column in range(3):
                triples[size, column] = triples[place, column]
            triples[place, 0], triples[place, 1], triples[place, 2] = user, item, rival
            size += 1
    return triples[:size]


@_compiled
def _adam(
    state: Any, touched: np.ndarray, gradients: np.ndarray, decay: float, step: int, rate: float
) -> float:
    """Step the `touched` (row, count) pairs under the penalty decay x count x |row|^2, and return that penalty.

    `gradients` has a row for each of them, and is cleared.
    """
    weights, first, second = state
    root, total = math.sqrt(1 - 0.999**step), 0.0
    scaled_rate, epsilon = F(rate * root / (1 - 0.9**step)), F(1e-8 * root)
    for slot in range(len(touched)):
        row, pull, norm2 = np.uint32(touched[slot, 0]), F(2 * decay * touched[slot, 1]), F(0)
        for d in range(weights.shape[1]):
            weight = weights[row, d]
            g = gradients[slot, d] + pull * weight
            mean = first[row, d] + F(0.1) * (g - first[row, d])
            square = second[row, d] + F(0.001) * (g * g - second[row, d])
            first[row, d], second[row, d], gradients[slot, d] = mean, square, 0
            weights[row, d] = weight - scaled_rate * mean / (np.sqrt(square) + epsilon)
            norm2 += weight * weight
        total += np.float64(pull * norm2) / 2
    return total


@_compiled
def _assign_slots(ids: np.ndarray, slots: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The distinct ids with their counts. `places` gets each id's position there; `slots` is scratch, all -1."""
    touched, used = np.zeros((ids.size, 2), np.int32), 0
    for n in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            row = ids[n, column]
            if slots[row] < 0:
                slots[row], touched[used, 0] = used, row
                used += 1
            places[n, column] = slots[row]
            touched[slots[row], 1] += 1
    for slot in range(used):
        slots[touched[slot, 0]] = -1
    return touched[:used]


@_compiled
def _probit(z: float) -> tuple[float, float]:
    """-log Phi(z), and minus its derivative."""
    if z < -30:  # the tail's expansion, where Phi underflows
        return z * z / 2 + math.log((-z - 1 / z) * math.sqrt(math.tau)), -z - 1 / z
    chance = 0.5 * math.erfc(-z / math.sqrt(2))
    return -math.log(chance), math.exp(-z * z / 2) / (chance * math.sqrt(math.tau))


@_compiled
def train(
    triples: np.ndarray,
    batch_size: int,
    steps_before: int,
    learning_rate: float,
    vectors: Any,
    reg_weight: float,
    precisions: Any,
    precision_reg_weight: float,
    gaussian: bool,
) -> float:
    """Take a step for each batch of `triples`, and return the sum of the batches' losses.

    `vectors` holds the state of the users' and of the items' table, and `precisions` those of log g_u,
    log g_i and log alpha. A state is the weights and Adam's two moments, each [rows, columns].
    """
    users, items, size = vectors[0][0], vectors[1][0], vectors[0][0].shape[1]
    log_user, log_item, log_alpha = precisions[0][0], precisions[1][0], precisions[2][0]
    room, total = min(batch_size, len(triples)), 0.0
    slots, places = np.full(max(len(users), len(items)), -1, np.int32), np.zeros((room, 3), np.uint32)
    by_user, by_item, slopes = np.zeros((room, size), F), np.zeros((2 * room, size), F), np.zeros(room, F)
    by_log_user, by_log_item, by_alpha = (
        np.zeros((room, 1), F),
        np.zeros((2 * room, 1), F),
        np.zeros((1, 1), F),
    )

    for start in range(0, len(triples), batch_size):
        batch = triples[start : start + batch_size].astype(np.uint32)
        share, step = 1 / len(batch), steps_before + start // batch_size + 1
        user_rows = _assign_slots(batch[:, :1], slots, places[:, :1])
        item_rows = _assign_slots(batch[:, 1:], slots, places[:, 1:])
        # Short separate loops let the processor fetch many rows at once.
        for n in range(len(batch)):
            u, i, j, gap = batch[n, 0], batch[n, 1], batch[n, 2], F(0)
            for d in range(size):
                gap += users[u, d] * (items[i, d] - items[j, d])
            slopes[n] = gap
        for n in range(len(batch)):
            gap = slopes[n]
            if gaussian:
                base = log_alpha[0, 0] + log_user[batch[n, 0], 0]
                own, rival = (
                    np.exp(-base - log_item[batch[n, 1], 0]),
                    np.exp(-base - log_item[batch[n, 2], 0]),
                )
                sharpness = 1 / np.sqrt(own + rival)
                loss, hazard = _probit(gap * sharpness)
                slopes[n] = -hazard * sharpness * share
                by_log = slopes[n] * gap / 2
                by_alpha[0, 0] += by_log
                by_log_user[places[n, 0], 0] += by_log
                by_log_item[places[n, 1], 0] += by_log * own / (own + rival)
                by_log_item[places[n, 2], 0] += by_log * rival / (own + rival)
            else:
                small = np.exp(-abs(gap))
                loss = math.log1p(small) - min(gap, 0)
                slopes[n] = -share * (small if gap > 0 else 1) / (1 + small)
            total += loss * share
        for n in range(len(batch)):
            u, i, j, slope = batch[n, 0], batch[n, 1], batch[n, 2], slopes[n]
            a, b, c = places[n, 0], places[n, 1], places[n, 2]
            for d in range(size):
                by_user[a, d] += slope * (items[i, d] - items[j, d])
            for d in range(size):
                by_item[b, d] += slope * users[u, d]
            for d in range(size):
                by_item[c, d] -= slope * users[u, d]

        total += _adam(vectors[0], user_rows, by_user, reg_weight * share, step, learning_rate)
        total += _adam(vectors[1], item_rows, by_item, reg_weight * share, step, learning_rate)
        if gaussian:
            decay, every = precision_reg_weight * share, np.array([[0, len(batch)]], np.int32)
            total += _adam(precisions[0], user_rows, by_log_user, decay, step, learning_rate)
            total += _adam(precisions[1], item_rows, by_log_item, decay, step, learning_rate)
            total += _adam(precisions[2], every, by_alpha, decay, step, learning_rate)
    return total
