"""What stays fixed of a rating model while a user is folded in, and what their ratings then say of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from recbole_conf.calibration.distributions import log_normal_mass
from recbole_conf.model.fold_in.algebra import Posterior
from recbole_conf.model.rating.base import RatingRecommender
from recbole_conf.model.rating.bayesian import CBPMF, CBPMFPlus, rater_features

# Chosen on the validation rows of ml-100k.
DRAWS = 16  # of a Gibbs model
PRIOR_WIDENING = 2.0  # of the trained users' covariance, where a penalty has shrunk their vectors
SHORT_SHARE = 0.05  # of the trained users, whose number of ratings counts as short
_TYPICAL_USERS = 500

NOISE_PRIOR_RATINGS = 40.0  # how many ratings the belief that a user is as noisy as any other is worth
NEWTON_STEPS = 2
_FARTHEST = 30.0  # standard deviations, beyond which a cut point is as good as infinite


@dataclass(frozen=True)
class ItemSide:
    """In each draw, a centred and scaled rating ~ Normal(offset_i + input_i . x, noise_i).

    x is the user's factors and bias, in coordinates where their prior covariance is the identity.
    A model that is trained by gradient descent has one draw. All tensors are on the CPU.

    Attributes:
        inputs: [items, draws, d + 1].
        offsets, noise: [items, draws].
        prior_mean: From a matrix of rated items to the prior mean of x, [queries, draws, d + 1]; None for 0.
        cut_points: [draws, levels - 1], if the Normal is that of an ordered probit's latent value.
    """

    inputs: Tensor
    offsets: Tensor
    noise: Tensor
    prior_mean: Callable[[sparse.csr_array], Tensor] | None = None
    cut_points: Tensor | None = None

    def of(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For items [users, n]: their inputs [users, draws, n, d + 1], offsets and noise [users, draws, n]."""
        draws = self.noise.shape[1]
        places = items[:, None, :] * draws + torch.arange(draws)[:, None]
        inputs = torch.nn.functional.embedding(places, self.inputs.flatten(0, 1))
        return inputs, self.offsets.take(places), self.noise.take(places)


def of_gradient_model(model: RatingRecommender) -> ItemSide:
    """The prior is the Normal with the trained users' mean and covariance."""
    (users, items), head, is_trained = model.tables(), model.head, ~model.cold_users
    trained = torch.cat([users, head.bias.user[:, None]], dim=1)[is_trained]
    mean, root = _mean_and_root(trained[None].cpu())
    ids = torch.arange(model.n_items, device=items.device)
    noise = head.log_precision(torch.zeros_like(ids), ids).neg().exp().expand(len(ids))
    inputs, biases = pad(items, (0, 1), value=1), head.bias.common + head.bias.item
    parts = (part[:, None].cpu() for part in (inputs, biases, noise))
    return _standardised(*parts, mean=mean, root=root * PRIOR_WIDENING**0.5)


def of_gibbs_model(model: CBPMF) -> ItemSide:
    """Evenly spaced draws. Each has its own prior: CBPMFPlus's regression, or else that of the trained users."""
    kept, is_trained = int(model.kept), ~model.cold_users
    draws = np.linspace(0, kept - 1, min(DRAWS, kept)).round().astype(int)
    items = model.item_draws[:, draws].float().cpu()
    noise = model.item_noise[:, draws] * model.user_noise[:, draws][is_trained].mean(dim=0)
    parts = items[..., :-1], items[..., -1] + _sampling_gap(model, draws)[:, None], noise.cpu()
    if not isinstance(model, CBPMFPlus):
        mean, root = _mean_and_root(model.user_draws[:, draws, :-1][is_trained].transpose(0, 1).cpu())
        return _standardised(*parts, mean=mean, root=root)

    precision_root = torch.linalg.cholesky(model.user_prior_precision[draws].double().cpu())
    weights = (model.user_prior_weights[draws].double().cpu() @ precision_root).float().transpose(0, 1)
    root = torch.linalg.inv(precision_root).mT.float()
    return replace(
        _standardised(*parts, mean=torch.zeros(root.shape[:2]), root=root),
        prior_mean=_regression_mean(model, weights.contiguous()),
        cut_points=model.cut_points[draws].cpu() if model.has_probit else None,
    )


def _sampling_gap(model: CBPMF, draws: np.ndarray) -> Tensor:
    """[items]: a typical user's mean score in all draws, less that in these. Adding it cancels much of their noise."""
    trained = (~model.cold_users).nonzero()[:, 0]
    typical = model.user_draws[trained[:: len(trained) // _TYPICAL_USERS + 1]].float().mean(dim=0)
    scores = torch.stack([model.item_draws[:, n].float() @ typical[n] for n in range(int(model.kept))])
    return (scores.mean(dim=0) - scores[draws].mean(dim=0)).cpu()


def _regression_mean(model: CBPMFPlus, weights: Tensor) -> Callable[[sparse.csr_array], Tensor]:
    """`weights` are [features, draws, d + 1].

    They were learned from the trained users, so the features of a shorter history fade towards those of none.
    """
    counts = model.ratings.user_counts
    short = float(np.quantile(counts[counts > 0].numpy(), SHORT_SHARE))
    projection, usual_count = model.user_projection.cpu(), model.usual_user_count.cpu()

    def prior_mean(rated: sparse.csr_array) -> Tensor:
        if not projection.shape[1]:
            return weights.expand(rated.shape[0], -1, -1)
        starts, columns = torch.from_numpy(rated.indptr), torch.from_numpy(rated.indices)
        ones = torch.sparse_csr_tensor(
            starts, columns, torch.ones(rated.nnz), rated.shape, check_invariants=False
        )
        features = rater_features(ones, projection, usual_count)
        features[:, :-1] *= (starts.diff()[:, None] / short).clamp(max=1)
        return torch.tensordot(features, weights, dims=1)

    return prior_mean


def _mean_and_root(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Of each draw's vectors [draws, users, d]: their mean, and R for which R R' is their covariance."""
    mean = vectors.double().mean(dim=1)
    gaps = vectors - mean[:, None]
    variances, axes = torch.linalg.eigh(gaps.mT @ gaps / vectors.shape[1])
    return mean.float(), (axes * variances.clamp(min=0).sqrt()[:, None]).float()


def _standardised(inputs: Tensor, biases: Tensor, noise: Tensor, *, mean: Tensor, root: Tensor) -> ItemSide:
    """The item side for users whose vectors are mean + root x."""
    turned = torch.einsum("ikd,kde->ike", inputs, root).contiguous()
    return ItemSide(turned, biases + (inputs * mean).sum(dim=2), noise.contiguous())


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
