"""CBPMF's Gibbs conditionals, for the users or for the items, all at once."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.linalg import cholesky, solve_triangular

from recbole_conf.kernels import normal
from recbole_conf.model.sparse import Sparse, multiply

_BLOCK_VALUES = 2**20  # of the precision matrices that are held at once on a CPU


def normal_wishart(vectors: Tensor, prior: float) -> tuple[Tensor, Tensor]:
    """Draw the mean and precision of the rows of `vectors`.

    The prior has mean 0 with the weight of 2 rows, d degrees of freedom and the scale matrix I / `prior`.
    """
    count, size = vectors.shape
    centre = vectors.double().mean(dim=0)
    gaps, eye = vectors - centre, torch.eye(size).to(centre)
    inverse_scale = prior * eye + gaps.T @ gaps + 2 * count / (2 + count) * centre.outer(centre)
    # Bartlett's decomposition.
    chi_squares = Gamma((size + count - torch.arange(size).to(centre)) / 2, 0.5).sample()
    triangle = torch.randn_like(eye).tril(-1) + chi_squares.sqrt().diag()
    root = solve_triangular(cholesky(inverse_scale).T, triangle, upper=True)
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


class Side:
    """The rows of the rating matrix, or of its transpose, and their current draws.

    Attributes:
        vectors: [n, d + 1], the factors and then the bias.
        factors: [n], the precision factors g.
        prior_mean: [d + 1], the draw of the vectors' common mean.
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
        self.ratings, self.counts = ratings[order].to(device), self.pattern.starts.diff().float()
        self.vectors = 0.1 * torch.randn(shape[0], size + 1, device=device)
        self.factors = torch.ones(shape[0], device=device)
        self.prior_mean = torch.zeros(size + 1, device=device)

        self.triangle = torch.tril_indices(size + 1, size + 1, device=device)
        step = max(_BLOCK_VALUES * (1 if device.type == "cpu" else 256) // (size + 1) ** 2, 1)
        self.blocks = [self._block(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]

    def _block(self, start: int, end: int) -> tuple[slice, Tensor]:
        starts = self.pattern.starts[start : end + 1]
        columns = self.pattern.columns[starts[0] : starts[-1]]
        shape, ones = (end - start, self.pattern.shape[1]), self.ratings.new_ones(len(columns))
        matrix = torch.sparse_csr_tensor(starts - starts[0], columns, ones, shape, check_invariants=False)
        return slice(start, end), matrix

    def inputs(self) -> Tensor:
        """What the other side regresses on: the factors, and a 1 for its bias."""
        return torch.cat([self.vectors[:, :-1], torch.ones_like(self.vectors[:, -1:])], dim=1)

    def draw_vectors(self, other: "Side", alpha: Tensor, mean: Tensor, precision: Tensor) -> None:
        """p ~ Normal(A^-1 h, A^-1), with A = Lambda + sum w q q' and h = Lambda mu + sum w (r - b) q."""
        inputs, own = other.inputs(), (alpha * self.factors)[:, None]
        weighted = inputs * other.factors[:, None]
        products = torch.cat(
            [weighted[:, n, None] * inputs[:, : n + 1] for n in range(inputs.shape[1])], dim=1
        )
        targets = self.ratings - other.vectors[:, -1].contiguous().index_select(0, self.pattern.columns)
        linear = own * multiply(self.pattern.matrix(targets), weighted) + precision @ mean
        noise, packed = torch.randn_like(linear), precision[tuple(self.triangle)]
        for rows, ones in self.blocks:
            parts = torch.addcmul(packed, own[rows], multiply(ones, products)), linear[rows], noise[rows]
            if linear.is_cpu:
                self.vectors[rows] = torch.from_numpy(normal.draw(*(part.numpy() for part in parts)))
            else:
                self.vectors[rows] = draw_normal(*parts)
        self.prior_mean = mean

    def squared_errors(self, other: "Side") -> Tensor:
        """The sum of g e^2 over each row's ratings, with g the other side's factor."""
        left = torch.cat([self.vectors, torch.ones_like(self.vectors[:, -1:])], dim=1)
        right = torch.cat([other.inputs(), other.vectors[:, -1:]], dim=1)
        errors = self.ratings - self.pattern.dots(left, right)
        return multiply(self.pattern.matrix(errors.square_()), other.factors[:, None])[:, 0]

    def draw_factors(self, squared_errors: Tensor, alpha: Tensor, shape: float) -> None:
        """g ~ Gamma(a + n / 2, rate a + alpha / 2 * sum g' e^2)."""
        self.factors = Gamma(shape + self.counts / 2, shape + alpha / 2 * squared_errors).sample()


def draw_alpha(weighted_squares: Tensor, count: int) -> Tensor:
    """The global precision, under a Gamma(1, 1) prior."""
    return Gamma(1 + count / 2, 1 + weighted_squares / 2).sample()
