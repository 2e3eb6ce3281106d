"""Penalised logistic regression under a ceiling, solved to convergence by Fisher scoring."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

_MOST_STEPS, _ROWS_AT_ONCE = 50, 8192
_INTERCEPT_RIDGE, _PLAIN_RIDGE = 0.01, 1.0
_FLEXIBLE_RIDGE = 0.5, 50.0  # its least and its most
_CAUTION = 5  # the evidence takes rows as independent, which a user's are not. Chosen on validation rows


def fit_logistic(
    design: Tensor, n_flexible: int, labels: np.ndarray, weights: np.ndarray, ceiling: np.ndarray
) -> Tensor:
    """The coefficients b that minimise the weighted log loss of 1 / (1 / ceiling + exp(-design b)), plus ridge . b^2.

    The first column of `design` must be all ones. The ridge of the last `n_flexible` columns follows the evidence
    for them (MacKay 1992), so they stay near 0 unless the labels clearly need them.
    """
    label, weight, log_ceiling = (
        torch.from_numpy(np.asarray(a, float)) for a in (labels, weights, np.log(ceiling))
    )
    flexible = slice(design.shape[1] - n_flexible, None)
    ridge = torch.full([design.shape[1]], _PLAIN_RIDGE, dtype=torch.float64)
    ridge[0], ridge[flexible] = _INTERCEPT_RIDGE, _FLEXIBLE_RIDGE[1]

    def log_loss(coefficients: Tensor) -> tuple[Tensor, Tensor]:
        logits = (design @ coefficients.float()).double() - log_ceiling
        log_chance = (logsigmoid(logits) + log_ceiling).clamp(max=-1e-12)
        return -weight @ torch.where(label > 0, log_chance, torch.log(-torch.expm1(log_chance))), logits

    coefficients = torch.zeros_like(ridge)
    coefficients[0] = ((weight @ label + 0.5) / (weight.sum() + 1)).log()
    (loss, logits), gain = log_loss(coefficients), torch.inf
    for _ in range(_MOST_STEPS):
        headroom = torch.sigmoid(-logits)  # the share of the ceiling that the chance leaves
        chance = (1 - headroom) * log_ceiling.exp()
        slope = weight * headroom / (1 - chance).clamp(min=1e-12)
        gradient, information = _sums(design, slope * (chance - label), slope * headroom * chance)
        if n_flexible and gain < 0.01 * loss:  # near enough to the optimum for the loss to be quadratic
            ridge = _by_evidence(ridge, flexible, information, information @ coefficients - gradient)

        gradient += 2 * ridge * coefficients
        step = torch.linalg.solve(information + torch.diag(2 * ridge), gradient)
        if (gain := (gradient @ step).item() / 2) < 1e-3:
            return coefficients - step
        for size in 0.5 ** torch.arange(20):
            tried = coefficients - size * step
            tried_loss, tried_logits = log_loss(tried)
            if tried_loss + ridge @ tried.square() < loss + ridge @ coefficients.square():
                break
        else:
            break  # rounding hides any further gain
        coefficients, loss, logits = tried, tried_loss, tried_logits
    return coefficients


def _by_evidence(ridge: Tensor, flexible: slice, information: Tensor, pull: Tensor) -> Tensor:
    """A multiple of the ridge that makes the labels likeliest, if the loss is b' information b / 2 - pull . b."""
    ridge = ridge.clone()
    for _ in range(30):
        covariance = torch.linalg.inv(information + torch.diag(2 * ridge))
        determined = (1 - 2 * ridge * covariance.diagonal())[flexible].sum()  # how many the labels pin down
        size = (covariance @ pull)[flexible].square().sum().clamp(min=1e-12)
        ridge[flexible] = (determined / (2 * size)).clamp(1e-2, 1e3)
    ridge[flexible] = (_CAUTION * ridge[flexible]).clamp(*_FLEXIBLE_RIDGE)
    return ridge


def _sums(design: Tensor, residuals: Tensor, curvatures: Tensor) -> tuple[Tensor, Tensor]:
    """design' residuals and design' diag(curvatures) design. Blocks are single precision, and their sum is double."""
    size = design.shape[1]
    gradient, information = (
        torch.zeros(size, dtype=torch.float64),
        torch.zeros(size, size, dtype=torch.float64),
    )
    parts = (part.split(_ROWS_AT_ONCE) for part in (design, residuals.float(), curvatures.sqrt().float()))
    for rows, residual, root in zip(*parts, strict=True):
        scaled = rows * root[:, None]
        gradient += residual @ rows
        information += scaled.T @ scaled
    return gradient, information
