"""Bayesian linear regression under a standard normal prior, for many users at once."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import solve_triangular


@dataclass(frozen=True)
class Posterior:
    """Normal(mean, (L L')^-1), with `mean` [..., d] and L = `precision_root` [..., d, d]."""

    mean: Tensor
    precision_root: Tensor

    @classmethod
    def given(cls, inputs: Tensor, targets: Tensor, precisions: Tensor) -> "Posterior":
        """targets ~ Normal(inputs . x, 1 / precisions). `inputs` are [..., n, d], and the others [..., n]."""
        weighted = (inputs * precisions[..., None]).mT
        precision = weighted @ inputs
        precision.diagonal(dim1=-2, dim2=-1).add_(1)
        root = torch.linalg.cholesky(precision)
        half = solve_triangular(root, weighted @ targets[..., None], upper=False)
        return cls(solve_triangular(root.mT, half, upper=True)[..., 0], root)

    def mean_at(self, inputs: Tensor) -> Tensor:
        """[..., n, d] -> [..., n]."""
        return (self.mean[..., None, :] @ inputs.mT)[..., 0, :]

    def variance_at(self, inputs: Tensor) -> Tensor:
        """[..., n, d] -> [..., n]."""
        return solve_triangular(self.precision_root, inputs.mT, upper=False).square().sum(dim=-2)
