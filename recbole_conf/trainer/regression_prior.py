"""The conditionals of a prior whose mean is a regression on features."""

import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.linalg import cholesky, solve_triangular

from recbole_conf.trainer.conditionals import wishart_root


class RegressionPrior:
    """vector ~ Normal(B' f, Lambda^-1), and row j of B ~ Normal(0, (lambda_j Lambda)^-1).

    Lambda is Wishart, as in `normal_wishart`. The features of a group share one lambda, whose prior is Gamma(1, 1).

    Args:
        features: [n, features].
        is_rated: [n]. The other rows get a mean, but say nothing of B.
        groups: [features], each one's group, counted from 0.

    Attributes:
        weights: [features, d + 1], the last draw of B.
        penalties: [groups], the last draw of lambda.
    """

    def __init__(self, features: Tensor, is_rated: Tensor, groups: Tensor) -> None:
        self.features, self.is_rated, self.inputs = features, is_rated, features[is_rated].double()
        self.gram = self.inputs.T @ self.inputs
        self.members = torch.nn.functional.one_hot(groups).to(self.gram)
        self.penalties = self.gram.new_ones(self.members.shape[1])
        self.weights = features.new_zeros(0)

    def draw(self, vectors: Tensor, wishart_prior: float) -> tuple[Tensor, Tensor]:
        """Draw Lambda and B jointly, and then lambda. Returns each row's mean, and Lambda."""
        targets = vectors[self.is_rated].double()
        count, size = targets.shape
        # With F'F + diag(lambda) = L L', B's mean is L'^-1 `explained`.
        lower = cholesky(self.gram + (self.members @ self.penalties).diag())
        explained = solve_triangular(lower, self.inputs.T @ targets, upper=False)
        unexplained = targets.T @ targets - explained.T @ explained
        root = wishart_root(wishart_prior * torch.eye(size).to(targets) + unexplained, size + count)
        noise = torch.linalg.solve(root, torch.randn_like(explained), left=False)
        weights = solve_triangular(lower.T, explained + noise, upper=True)

        squares = (weights @ root).square().sum(dim=1)
        self.penalties = Gamma(
            1 + size * self.members.sum(dim=0) / 2, 1 + squares @ self.members / 2
        ).sample()
        self.weights = weights.to(vectors)
        return self.features @ self.weights, (root @ root.T).to(vectors)
