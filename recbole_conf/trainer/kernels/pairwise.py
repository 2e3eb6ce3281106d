"""BPRMF's and UAMF's training steps: the loss, its gradient and `RowAdam` in one pass.

A step goes through its batch twice: user by user, and then item by item. Each thread has users or items of its own,
and every sum is taken in the batch's order, so the result does not depend on the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from recbole_conf.model.kernels.compiling import FAST_SUMS, Box, kernel, on_all_cores, prefetch_row

_compiled, _inlined = kernel(FAST_SUMS), kernel(FAST_SUMS, inline="always")
F, U = np.float32, np.uint32

REACH, KNOTS_A_UNIT = 64, 128  # of the table of losses
_AHEAD = 4  # the triples by which fetching runs ahead


class Weights(NamedTuple):
    """Weights and Adam's two moments, each [rows, columns], with the weight of the L2 penalty on a row."""

    weights: np.ndarray
    first: np.ndarray
    second: np.ndarray
    penalty: float


class Step(NamedTuple):
    """Attributes:
    share: Of one triple in the batch's mean.
    rate: Adam's, with its corrections for this step; likewise `epsilon`.
    """

    share: np.float32
    rate: np.float32
    epsilon: np.float32


class Scratch(NamedTuple):
    """What the pass over the users leaves for that over the items.

    Attributes:
        users: Their vectors before the step, and then a column of 1 if the items have biases.
        variances: 1 / g_i of each item.
        of_uses: For each use of an item, the gradient of its score and of its log g_i.
        totals: For each user, their sums of losses and of the gradient of log alpha; then each item's penalties.
    """

    users: np.ndarray
    variances: np.ndarray
    of_uses: np.ndarray
    totals: np.ndarray


Work = tuple[tuple[Weights, ...], np.ndarray, bool, Step, Scratch]  # as `train` has them
Gradients = tuple[np.ndarray, np.ndarray]  # of one vector, and of its log g


@_inlined
def _adam(table: Weights, row: np.uint32, gradient: np.ndarray, count: int, step: Step) -> np.float32:
    """Step one row under its penalty, which counts `count` times. Returns that penalty, and clears `gradient`."""
    weights, first, second, penalty = table
    pull, squares = F(2 * penalty * count) * step.share, F(0)
    for d in range(weights.shape[1]):
        weight = weights[row, d]
        g = gradient[d] + pull * weight
        mean = first[row, d] + F(0.1) * (g - first[row, d])
        square = second[row, d] + F(0.001) * (g * g - second[row, d])
        first[row, d], second[row, d], gradient[d] = mean, square, 0
        weights[row, d] = weight - step.rate * mean / (np.sqrt(square) + step.epsilon)
        squares += weight * weight
    return pull * squares / F(2)


@_inlined
def _look_up(losses: np.ndarray, margin: np.float32) -> tuple[np.float32, np.float32]:
    """The loss and its slope, from their values at the knots. Beyond the table the slope goes on as a line."""
    place = (min(margin, F(REACH)) + F(REACH)) * F(KNOTS_A_UNIT)
    knot = U(min(place, F(len(losses) - 2))) if place > 0 else U(0)
    loss, slope, past = losses[knot, 0], losses[knot, 1], place - F(knot)
    bend = past * (losses[knot + U(1), 1] - slope)
    return loss + past * F(1 / KNOTS_A_UNIT) * (slope + bend * F(0.5)), slope + bend


@_compiled
def _part_of(rows: np.ndarray, part: int, n_parts: int) -> tuple[int, int]:
    """Where a part of `rows` starts and ends, if no id of their first column is in two parts."""
    start, end = len(rows) * part // n_parts, len(rows) * (part + 1) // n_parts
    while 0 < start < len(rows) and rows[start, 0] == rows[start - 1, 0]:
        start += 1
    while 0 < end < len(rows) and rows[end, 0] == rows[end - 1, 0]:
        end += 1
    return start, end


@_compiled
def _step_users(batch: np.ndarray, span: tuple[int, int], work: Work, gradients: Gradients) -> None:
    (of_users, of_items, log_user, _, log_alpha), losses, gaussian, step, scratch = work
    users, items, size = of_users.weights, of_items.weights, of_users.weights.shape[1]
    before, variances, of_uses, totals = scratch
    (gradient, by_log), (n, end) = gradients, span
    has_bias = items.shape[1] > size
    while n < end:
        user, first, total = batch[n, 0], n, F(0)
        own_variance = np.exp(-log_alpha.weights[0, 0] - log_user.weights[user, 0]) if gaussian else F(1)
        while n < end and batch[n, 0] == user:
            soon = min(n + _AHEAD, end - 1)
            prefetch_row(items, batch[soon, 1])
            prefetch_row(items, batch[soon, 2])
            item, rival, margin = batch[n, 1], batch[n, 2], F(0)
            for d in range(size):
                margin += users[user, d] * (items[item, d] - items[rival, d])
            if has_bias:
                margin += items[item, size] - items[rival, size]
            both = variances[item] + variances[rival]
            sharpness = F(1) / np.sqrt(own_variance * both) if gaussian else F(1)
            margin *= sharpness
            loss, slope = _look_up(losses, margin)
            by_score, by_logs = slope * sharpness * step.share, slope * margin * step.share * F(0.5)
            for d in range(size):
                gradient[d] += by_score * (items[item, d] - items[rival, d])
            of_uses[2 * n, 0], of_uses[2 * n, 1] = by_score, by_logs * variances[item] / both
            of_uses[2 * n + 1, 0], of_uses[2 * n + 1, 1] = -by_score, by_logs * variances[rival] / both
            by_log[0] += by_logs
            total += loss * step.share
            n += 1
        for d in range(size):
            before[user, d] = users[user, d]
        total += _adam(of_users, user, gradient, n - first, step)
        if gaussian:
            totals[user, 1] = by_log[0]
            total += _adam(log_user, user, by_log, n - first, step)
        totals[user, 0] += total


@_compiled
def _step_items(uses: np.ndarray, span: tuple[int, int], work: Work, gradients: Gradients) -> None:
    (_, of_items, _, log_item, _), _, gaussian, step, scratch = work
    before, variances, of_uses, totals = scratch
    size = before.shape[1]
    (gradient, by_log), (n, end) = gradients, span
    while n < end:
        item, first = uses[n, 0], n
        while n < end and uses[n, 0] == item:
            soon = min(n + 2 * _AHEAD, end - 1)
            prefetch_row(before, uses[soon, 1])
            prefetch_row(of_uses, uses[soon, 2])
            user, by_score = uses[n, 1], of_uses[uses[n, 2], 0]
            for d in range(size):
                gradient[d] += by_score * before[user, d]
            by_log[0] += of_uses[uses[n, 2], 1]
            n += 1
        total = _adam(of_items, item, gradient, n - first, step)
        if gaussian:
            total += _adam(log_item, item, by_log, n - first, step)
            variances[item] = np.exp(-log_item.weights[item, 0])
        totals[len(before) + item, 0] += total


@_compiled
def _step_part(rows: np.ndarray, part: int, n_parts: int, work: Box, of_users: bool) -> None:
    size = work.content[0][1].weights.shape[1]  # of the items' vectors, which may be the longer
    span, gradients = _part_of(rows, part, n_parts), (np.zeros(size, F), np.zeros(1, F))
    if of_users:
        _step_users(rows, span, work.content, gradients)
    else:
        _step_items(rows, span, work.content, gradients)


@_compiled
def _step_alpha(batch: np.ndarray, log_alpha: Weights, step: Step, totals: np.ndarray) -> None:
    gradient = np.zeros(1, F)
    for n in range(len(batch)):
        if n == 0 or batch[n, 0] != batch[n - 1, 0]:
            gradient[0] += totals[batch[n, 0], 1]
    totals[0, 0] += _adam(log_alpha, U(0), gradient, len(batch), step)


@on_all_cores
def train(
    triples: np.ndarray,
    uses: np.ndarray,
    bounds: np.ndarray,
    steps_before: int,
    learning_rate: float,
    tables: tuple[Weights, ...],
    losses: np.ndarray,
    gaussian: bool,
    scratch: Scratch,
    n_parts: int,
) -> None:
    """Take a step for each batch, and add its loss to `scratch.totals`.

    Args:
        triples: With `uses` and `bounds`, as `triples.py` gives them.
        tables: The users' and the items' vectors, and then log g_u, log g_i and log alpha.
        losses: The loss and its slope, at each knot of the margin from -REACH to REACH.
    """
    for number in range(len(bounds) - 1):
        start, end, count = bounds[number], bounds[number + 1], steps_before + number + 1
        batch, own_uses, root = triples[start:end], uses[2 * start : 2 * end], math.sqrt(1 - 0.999**count)
        step = Step(F(1 / len(batch)), F(learning_rate * root / (1 - 0.9**count)), F(1e-8 * root))
        work = Box((tables, losses, gaussian, step, scratch))
        for of_users in range(1, -1, -1):
            rows = batch if of_users else own_uses
            for part in prange(n_parts):
                _step_part(rows, part, n_parts, work, of_users == 1)
        if gaussian:
            _step_alpha(batch, tables[4], step, scratch.totals)
