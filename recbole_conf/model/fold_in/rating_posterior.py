"""What some ratings say of their users, with the items fixed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_conf.distributions.gaussian import log_normal_mass
from recbole_conf.model.fold_in.item_side import ItemSide
from recbole_conf.model.fold_in.regression import Posterior

NOISE_PRIOR_RATINGS = 40.0  # how many ratings the belief that a user is as noisy as any other is worth
NEWTON_STEPS = 2
_FARTHEST = 30.0  # standard deviations, beyond which a cut point is as good as infinite


@dataclass(frozen=True)
class FoldedUsers:
    """x is `prior_mean` [users, draws, d + 1] plus `shift`. `noise_factor` [users] scales the items' noise."""

    prior_mean: Tensor
    shift: Posterior
    noise_factor: Tensor

    @property
    def mean(self) -> Tensor:
        return self.prior_mean + self.shift.mean


def fold_users(
    side: ItemSide, prior_mean: Tensor, items: Tensor, observed: Tensor, is_real: Tensor
) -> FoldedUsers:
    """`observed` [users, n] holds the centred and scaled ratings of `items`, or for a probit their levels."""
    inputs, offsets, noise = side.of(items)
    expected = offsets + (prior_mean[..., None, :] @ inputs.mT)[..., 0, :]
    precisions = is_real[:, None] / noise
    if side.cut_points is None:
        targets = observed[:, None] - expected
        shift = Posterior.given(inputs, targets, precisions)
    else:
        edges = pad(pad(side.cut_points, (1, 0), value=-torch.inf), (0, 1), value=torch.inf)
        lower, upper = (edges[:, observed.long() + end].transpose(0, 1) - expected for end in (0, 1))
        fitted = torch.zeros_like(expected)
        for _ in range(NEWTON_STEPS):
            targets, shares = _as_gaussian(lower, upper, fitted, noise.sqrt())
            precisions = is_real[:, None] * shares / noise
            shift = Posterior.given(inputs, targets, precisions)
            fitted = shift.mean_at(inputs)
    # Under the prior, this sum is chi-squared with a degree of freedom for each rating.
    misfit = (precisions * (targets - shift.mean_at(inputs)).square()).sum(dim=2) + shift.mean.square().sum(
        dim=2
    )
    factor = (NOISE_PRIOR_RATINGS + misfit.mean(dim=1)) / (NOISE_PRIOR_RATINGS + is_real.sum(dim=1))
    return FoldedUsers(prior_mean, shift, factor)


def _as_gaussian(lower: Tensor, upper: Tensor, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """The observation that stands for lower < Normal(mean, std^2) < upper in a Newton step.

    Returns its value, and its precision as a share of 1 / std^2.
    """
    high = ((upper - mean) / std).double().clamp(-_FARTHEST + 1, _FARTHEST)
    low = ((lower - mean) / std).double().clamp(min=-_FARTHEST).minimum(high.clamp(max=_FARTHEST - 1) - 1e-4)
    log_scale = log_normal_mass(low, high) + math.log(math.tau) / 2
    at_low, at_high = ((-bound.square() / 2 - log_scale).exp() for bound in (low, high))
    slope = at_low - at_high
    curvature = (slope.square() + high * at_high - low * at_low).clamp(1e-4, 1)
    return mean + std * (slope / curvature).float(), curvature.float()
