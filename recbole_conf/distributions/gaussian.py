"""A normally distributed rating."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import log_ndtr, ndtr, ndtri

from recbole_conf.distributions.scale import RatingScale


def normal_cdf(values: Tensor) -> Tensor:
    """Phi. Unlike torch's `ndtr`, it keeps its precision in the lower tail. It passes no gradient."""
    return (values.detach() * -math.sqrt(0.5)).erfc_().mul_(0.5)


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """log(Phi(upper) - Phi(lower)), accurate far out in either tail."""
    mirrored = lower > -upper
    near = log_ndtr(torch.where(mirrored, -lower, upper))
    far = log_ndtr(torch.where(mirrored, -upper, lower))
    return near + torch.log(-torch.expm1(far - near))


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    std: Tensor
    scale: RatingScale

    def __getitem__(self, rows: Tensor) -> "Gaussian":
        return Gaussian(self.mean[rows], self.std[rows], self.scale)

    def log_prob(self, rating: Tensor) -> Tensor:
        """The log mass of the rating's level, or the log density where ratings are continuous."""
        if self.scale.has_levels:
            return self.log_masses().gather(-1, self.scale.index(rating)[..., None])[..., 0]
        return -0.5 * ((rating - self.mean) / self.std).square() - (self.std * math.sqrt(math.tau)).log()

    def log_masses(self) -> Tensor:
        """[..., levels]. The end levels take the tails."""
        edges = (self.scale.edges(self.mean) - self.mean[..., None]) / self.std[..., None]
        return log_normal_mass(edges[..., :-1], edges[..., 1:])

    def within(self, centre: Tensor, delta: float) -> Tensor:
        gap = centre - self.mean  # first, so that one std gives exactly one confidence about every mean
        return ndtr((gap + delta) / self.std) - ndtr((gap - delta) / self.std)

    def interval(self, level: float) -> tuple[Tensor, Tensor]:
        reach = self.std * ndtri(self.std.new_tensor((1 + level) / 2))
        return self.mean - reach, self.mean + reach

    def crps(self, rating: Tensor) -> Tensor:
        z = (rating - self.mean) / self.std
        density = torch.exp(-z.square() / 2) / math.sqrt(math.tau)
        return self.std * (z * (2 * ndtr(z) - 1) + 2 * density - math.pi**-0.5)
