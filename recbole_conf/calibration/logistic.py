"""Penalised logistic regression under a ceiling, by Newton's method."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

_MOST_STEPS, _ROWS_AT_ONCE = 50, 8192
_MANY_ROWS, _THINNING = 100_000, 11
_INTERCEPT_RIDGE = 0.01
_PRIOR_STD, _PRIOR_DOUBT = 0.4, 0.5  # of a plain coefficient: the first, plus the second times its prior mean
_FLEXIBLE_RIDGE = 0.5, 100.0  # its least and its most
_CAUTION = 5  # the evidence takes rows as independent, which a user's are not. Chosen on validation rows


class Labels(NamedTuple):
    """For each row: whether it is a hit, its weight, and the highest chance that it can have."""

    hits: np.ndarray
    weights: np.ndarray
    ceiling: np.ndarray


def fit_logistic(design: Tensor, n_flexible: int, rows: Labels, prior: Tensor) -> Tensor:
    """The coefficients b of chance = 1 / (1 / ceiling + exp(-design b)), under the penalty ridge . (b - prior)^2.

    With a ceiling of 1 the loss is the log loss. Under a lower one, the residuals are weighted by 1 / (1 - chance),
    so that the odds come out right on average. The log loss would all but ignore the rows near the ceiling, whose
    odds are the highest, and leave those too low.

    The first column of `design` must be all ones. The ridge of the last `n_flexible` columns follows the evidence
    for them (MacKay 1992), so they stay near 0 unless the labels clearly need them.
    """
    labels, weights, ceiling = rows
    # Either way a row's loss is scale x softplus(z + offset) - label x z, where z is its row of design b.
    headroom = np.where(ceiling < 1, 1 / ceiling - 1, 1)
    parts = weights * np.where(ceiling < 1, ~labels / headroom, 1), weights * labels, np.log(headroom)
    scale, hit_weight, offset = (torch.from_numpy(np.asarray(part, float)) for part in parts)
    flexible = slice(design.shape[1] - n_flexible, None)
    ridge = 0.5 / (_PRIOR_STD + _PRIOR_DOUBT * prior.abs()).square()
    ridge[0], ridge[flexible] = _INTERCEPT_RIDGE, _FLEXIBLE_RIDGE[1]

    def loss_at(coefficients: Tensor) -> tuple[Tensor, Tensor]:
        logits = (design @ coefficients.float()).double()
        return scale @ softplus(logits + offset) - hit_weight @ logits, logits

    coefficients = prior.clone()
    coefficients[0] = np.log((weights @ labels + 0.5) / (weights.sum() + 1))
    if len(labels) > _MANY_ROWS:  # most steps are then taken on a part of the rows, where they cost less
        kept = np.flatnonzero(labels | (np.arange(len(labels)) % _THINNING == 0))
        thinned = Labels(labels[kept], weights[kept] * np.where(labels[kept], 1, _THINNING), ceiling[kept])
        if len(kept) < len(labels) / 2:
            coefficients = fit_logistic(design[kept], n_flexible, thinned, prior)
    (loss, logits), gain = loss_at(coefficients), torch.inf
    for _ in range(_MOST_STEPS):
        share = torch.sigmoid(logits + offset)
        gradient, information = _sums(design, scale * share - hit_weight, scale * share * (1 - share))
        if n_flexible and gain < 0.01 * abs(loss):  # near enough to the optimum for the loss to be quadratic
            ridge = _by_evidence(
                ridge, flexible, information, information @ (coefficients - prior) - gradient
            )

        gradient += 2 * ridge * (coefficients - prior)
        step = torch.linalg.solve(information + torch.diag(2 * ridge), gradient)
        if (gain := (gradient @ step).item() / 2) < 1e-3:
            return coefficients - step
        for size in 0.5 ** torch.arange(20):
            tried = coefficients - size * step
            tried_loss, tried_logits = loss_at(tried)
            if tried_loss + ridge @ (tried - prior).square() < loss + ridge @ (coefficients - prior).square():
                break
        else:
            break  # rounding hides any further gain
        coefficients, loss, logits = tried, tried_loss, tried_logits
    return coefficients


def fit_with_signs(design: Tensor, n_flexible: int, rows: Labels, prior: Tensor, signs: Tensor) -> Tensor:
    """`fit_logistic`, where a column whose coefficient goes against its sign is left out. A sign of 0 allows both."""
    is_used, used = torch.ones(len(signs), dtype=torch.bool), design
    while True:
        coefficients = torch.zeros(len(signs), dtype=torch.float64)
        flexible = int(is_used[len(signs) - n_flexible :].sum())
        coefficients[is_used] = fit_logistic(used, flexible, rows, prior[is_used])
        if (coefficients * signs).min() >= 0:
            return coefficients
        is_used[(coefficients * signs).argmin()] = False
        used = design[:, is_used]


def _by_evidence(ridge: Tensor, flexible: slice, information: Tensor, pull: Tensor) -> Tensor:
    """A multiple of the ridge that makes the labels likeliest, if the loss is b' information b / 2 - pull . b."""
    # The other columns are solved for once. In the axes of what then remains, each round costs next to nothing.
    plain = slice(flexible.start)
    links = information[plain, flexible]
    solved = torch.linalg.solve(information[plain, plain] + torch.diag(2 * ridge[plain]), links)
    sizes, axes = torch.linalg.eigh(information[flexible, flexible] - links.T @ solved)
    curvatures, pulls = (
        sizes.clamp(min=0).numpy(),
        (axes.T @ (pull[flexible] - solved.T @ pull[plain])).numpy(),
    )
    found = ridge[-1].item()
    for _ in range(30):
        determined = (curvatures / (curvatures + 2 * found)).sum()  # how many the labels pin down
        size = max(((pulls / (curvatures + 2 * found)) ** 2).sum(), 1e-12)
        found = min(max(determined / (2 * size), 1e-2), 1e3)
    ridge = ridge.clone()
    ridge[flexible] = np.clip(_CAUTION * found, *_FLEXIBLE_RIDGE)
    return ridge


def _sums(design: Tensor, residuals: Tensor, curvatures: Tensor) -> tuple[Tensor, Tensor]:
    """design' residuals and design' diag(curvatures) design. Blocks are single precision, and their sum is double."""
    size = design.shape[1]
    gradient = torch.zeros(size, dtype=torch.float64)
    information = torch.zeros(size, size, dtype=torch.float64)
    parts = (part.split(_ROWS_AT_ONCE) for part in (design, residuals.float(), curvatures.sqrt().float()))
    for rows, residual, root in zip(*parts, strict=True):
        scaled = rows * root[:, None]
        gradient += residual @ rows
        information += scaled.T @ scaled
    return gradient, information
