"""The Gibbs conditionals: CBPMF's, for all users or items at once, and those of an ordered probit."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.linalg import cholesky, solve_triangular
from torch.special import ndtri

from recbole_conf.calibration.distributions import normal_cdf
from recbole_conf.model.kernels import lanes
from recbole_conf.model.sparse import Sparse, multiply
from recbole_conf.trainer.kernels import gibbs

_BLOCK_VALUES = 2**27  # of the precision matrices that a GPU factorises at once

_STEP = 3.0  # of a proposal, in rough posterior stds of its cut point


def wishart_root(inverse_scale: Tensor, freedom: int) -> Tensor:
    """R for which R R' is a Wishart draw, by Bartlett's decomposition."""
    chi_squares = Gamma((freedom - torch.arange(len(inverse_scale)).to(inverse_scale)) / 2, 0.5).sample()
    triangle = inverse_scale.new_empty(inverse_scale.shape).normal_().tril(-1) + chi_squares.sqrt().diag()
    return solve_triangular(cholesky(inverse_scale).T, triangle, upper=True)


def normal_wishart(vectors: Tensor, prior: float) -> tuple[Tensor, Tensor]:
    """Draw the mean and precision of the rows of `vectors`.

    The prior has mean 0 with the weight of 2 rows, d degrees of freedom and the scale matrix I / `prior`.
    """
    count, size = vectors.shape
    centre = vectors.double().mean(dim=0)
    gaps, eye = vectors - centre, torch.eye(size).to(centre)
    inverse_scale = prior * eye + gaps.T @ gaps + 2 * count / (2 + count) * centre.outer(centre)
    root = wishart_root(inverse_scale, size + count)
    noise = torch.linalg.solve(root.T, torch.randn_like(centre)) / (2 + count) ** 0.5
    return (count * centre / (2 + count) + noise).to(vectors), (root @ root.T).to(vectors)


def draw_normal(packed: Tensor, linear: Tensor, noise: Tensor) -> Tensor:
    """A^-1 h plus noise of covariance A^-1, from A's lower triangles. With A = L L', that noise is L'^-1 z."""
    size = linear.shape[1]
    rows, columns = torch.tril_indices(size, size, device=linear.device)
    matrices = linear.new_zeros(len(linear), size, size)
    matrices[:, rows, columns] = matrices[:, columns, rows] = packed
    lower = cholesky(matrices)
    half = solve_triangular(lower, linear[..., None], upper=False) + noise[..., None]
    return solve_triangular(lower.mT, half, upper=True)[..., 0]


def _quadratic_forms(packed: Tensor, vectors: Tensor) -> Tensor:
    """p' A p for each row, from A's lower triangle, with which `packed` starts."""
    if packed.is_cpu:
        return torch.from_numpy(gibbs.quadratic_forms(packed.numpy(), vectors.numpy()))
    rows, columns = torch.tril_indices(vectors.shape[1], vectors.shape[1], device=vectors.device)
    return (packed[:, : len(rows)] * vectors[:, rows] * vectors[:, columns]) @ (1.0 + (rows != columns))


def moments_in_torch(pattern: Sparse, ratings: Tensor, table: Tensor, roots: Tensor) -> Tensor:
    """As the kernel `gibbs.moments`, by sparse products."""
    inputs, ones = table[:, :-1], pattern.matrix(torch.ones_like(ratings))
    targets = table[pattern.columns, -1] + ratings * roots[pattern.columns]
    outers = [multiply(ones, inputs[:, [i]] * inputs[:, : i + 1]) for i in range(inputs.shape[1])]
    squares = multiply(pattern.matrix(targets.square()), torch.ones_like(roots)[:, None])
    return torch.cat([*outers, multiply(pattern.matrix(targets), inputs), squares], dim=1)


class Side:
    """The rows of the rating matrix, or of its transpose, and their current draws.

    Attributes:
        vectors: [n, d + 1], the factors and then the bias.
        factors: [n], the precision factors g.
        prior_mean: [d + 1], the draw of the vectors' common mean, or [n, d + 1] where each has its own.
        prior_precision: [d + 1, d + 1], the draw of their precision about that.
        order: For each entry of `ratings`, its place among the rows that were given.
    """

    def __init__(
        self,
        own: Tensor,
        other: Tensor,
        ratings: Tensor,
        shape: tuple[int, int],
        size: int,
        device: torch.device,
    ) -> None:
        order = np.argsort((own * shape[1] + other).numpy())
        self.pattern = Sparse(own.numpy()[order], other.numpy()[order], shape).to(device)
        self.order = torch.from_numpy(order).to(device)
        self.ratings, self.counts = ratings[order].to(device), self.pattern.starts.diff().float()
        self.vectors = 0.1 * torch.randn(shape[0], size + 1, device=device)
        self.factors = torch.ones(shape[0], device=device)
        self.prior_mean = torch.zeros(size + 1, device=device)
        self.prior_precision = torch.eye(size + 1, device=device)

        self.triangle = torch.tril_indices(size + 1, size + 1, device=device)

    def inputs(self) -> Tensor:
        """What the other side regresses on: the factors, and a 1 for its bias."""
        return torch.cat([self.vectors[:, :-1], torch.ones_like(self.vectors[:, -1:])], dim=1)

    def draw_vectors(
        self, other: "Side", alpha: Tensor, mean: Tensor, precision: Tensor, overrelaxation: float = 0.0
    ) -> Tensor:
        """p ~ Normal(m, A^-1), with m = A^-1 h, A = Lambda + sum w q q' and h = Lambda mu + sum w (r - b) q.

        With `overrelaxation` c, the draw is m - c (last p - m) + sqrt(1 - c^2) noise (Adler 1981). That leaves
        the same Normal in place, and the chain crosses the posterior in fewer sweeps.

        Returns the sum of g e^2 over each row's ratings, with g the other side's factor. It follows from the same sums.
        """
        own, size, moments = (alpha * self.factors)[:, None], self.vectors.shape[1], self._moments(other)
        outers, products, squares = moments.split([self.triangle.shape[1], size, 1], dim=1)
        linear = own * products + (precision @ mean.t()).t()
        packed = torch.addcmul(precision[tuple(self.triangle)], outers, own)
        noise = torch.randn_like(linear)
        parts = packed, (1 + overrelaxation) * linear, (1 - overrelaxation**2) ** 0.5 * noise
        if linear.is_cpu:
            drawn = torch.from_numpy(gibbs.draw(*(part.numpy() for part in parts)))
        else:
            blocks = (part.split(max(_BLOCK_VALUES // packed.shape[1], 1)) for part in parts)
            drawn = torch.cat(list(map(draw_normal, *blocks)))
        self.vectors = drawn.sub_(self.vectors, alpha=overrelaxation)
        self.prior_mean, self.prior_precision = mean, precision
        of_draw = _quadratic_forms(moments, self.vectors) - 2 * (self.vectors * products).sum(dim=1)
        return (squares[:, 0] + of_draw).clamp(min=0)

    def _moments(self, other: "Side") -> Tensor:
        """For each row, the lower triangle of the sum of g v v' over its ratings, where v is q and then r - b."""
        roots = other.factors.sqrt()
        table = torch.cat([other.inputs(), -other.vectors[:, -1:]], dim=1) * roots[:, None]
        if not table.is_cpu:
            return moments_in_torch(self.pattern, self.ratings, table, roots)
        padded = torch.nn.functional.pad(table, (0, -table.shape[1] % lanes.WIDTH))
        matrix = self.pattern.starts.numpy(), self.pattern.columns.numpy(), self.ratings.numpy()
        return torch.from_numpy(gibbs.moments(*matrix, padded.numpy(), roots.numpy(), table.shape[1]))

    def scores(self, other: "Side") -> Tensor:
        """p . q + both biases, for each entry of `ratings`."""
        left = torch.cat([self.vectors, torch.ones_like(self.vectors[:, -1:])], dim=1)
        right = torch.cat([other.inputs(), other.vectors[:, -1:]], dim=1)
        return self.pattern.dots(left, right)

    def draw_factors(self, squared_errors: Tensor, alpha: Tensor, shape: float) -> None:
        """g ~ Gamma(a + n / 2, rate a + alpha / 2 * sum g' e^2)."""
        self.factors = Gamma(shape + self.counts / 2, shape + alpha / 2 * squared_errors).sample()


def draw_alpha(weighted_squares: Tensor, count: int) -> Tensor:
    """The global precision, under a Gamma(1, 1) prior."""
    return Gamma(1 + count / 2, 1 + weighted_squares / 2).sample()


class OrderedProbit:
    """A rating has level k when its latent z ~ Normal(score, 1 / sharpness^2) lies between cut points k - 1 and k.

    The cut points start where a standard Normal has the levels' `shares`. The outer two stay there, which fixes
    the latent values' origin and unit, and the others have a flat prior. Every tensor over the ratings is sorted
    by level.

    Args:
        counts: [levels], the number of ratings at each.
    """

    def __init__(self, counts: Tensor, shares: Tensor) -> None:
        self.counts: list[int] = counts.tolist()
        self.cut_points = ndtri(shares.double().cumsum(dim=0)[:-1]).cpu()
        widths = self._edges(self.cut_points).diff().clamp(max=2)
        information = (counts.cpu() + 1) / widths.square()
        self.steps = _STEP * (information[:-1] + information[1:]).rsqrt()

    def move_cut_points(self, scores: Tensor, sharpness: Tensor, parity: int) -> None:
        """A Metropolis step, with z integrated out, for each inner cut point whose place has this parity.

        No two of those bound the same level, so each is accepted or refused by itself.
        """
        by_level = list(zip(scores.split(self.counts), sharpness.split(self.counts), strict=True))

        def log_likelihood(level: int, lower: float, upper: float) -> float:
            start, end, _ = _standard_interval(lower, upper, *by_level[level])
            masses = normal_cdf(end).sub_(normal_cdf(start)).clamp_(min=1e-37)
            return masses.log_().sum(dtype=torch.float64).item()

        for place in range(1 + parity, len(self.cut_points) - 1, 2):
            lower, present, upper = self.cut_points[place - 1 : place + 2].tolist()
            proposed = present + (self.steps[place] * torch.randn(())).item()
            if lower < proposed < upper:
                before, after = (
                    log_likelihood(place, lower, cut) + log_likelihood(place + 1, cut, upper)
                    for cut in (present, proposed)
                )
                if torch.rand(()).log() < after - before:
                    self.cut_points[place] = proposed

    def draw_latent(self, scores: Tensor, sharpness: Tensor) -> Tensor:
        """Each z, from its Normal truncated to its level's interval, by inverting the distribution function."""
        edges, drawn = self._edges(self.cut_points).tolist(), []
        for level, parts in enumerate(
            zip(scores.split(self.counts), sharpness.split(self.counts), strict=True)
        ):
            start, end, sign = _standard_interval(edges[level], edges[level + 1], *parts)
            share = normal_cdf(start).lerp_(normal_cdf(end), torch.rand_like(start))
            standard = share.double().mul_(2).sub_(1).erfinv_().float().mul_(math.sqrt(2))
            # Beyond 8 stds the inverse is lost in rounding, and nearly all the mass is at the nearer end.
            standard = torch.where(standard.isfinite(), standard, end).clamp_(start, end)
            drawn.append(parts[0] + sign * standard / parts[1])
        return torch.cat(drawn)

    @staticmethod
    def _edges(cut_points: Tensor) -> Tensor:
        end = cut_points.new_tensor([torch.inf])
        return torch.cat([-end, cut_points, end])


def _standard_interval(
    lower: float, upper: float, scores: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The interval in stds from each score, and a sign. Where that is -1, the interval has been mirrored
    into the lower tail, in which the distribution function keeps its precision."""
    start, end = (lower - scores).mul_(sharpness), (upper - scores).mul_(sharpness)
    sign = torch.ones_like(scores).copysign_(-start - end)
    return start.minimum(-end), end.minimum(-start), sign
