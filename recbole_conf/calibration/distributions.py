"""Predictive distributions of a rating. All values are on the user's scale."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import log_ndtr, ndtr, ndtri

from recbole_conf.data.rating_scale import RatingScale

_LEAST_MASS = 1e-12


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


@dataclass(frozen=True)
class Masses:
    masses: Tensor  # [..., levels]
    scale: RatingScale

    def __getitem__(self, rows: Tensor) -> "Masses":
        return Masses(self.masses[rows], self.scale)

    @property
    def mean(self) -> Tensor:
        return self.masses @ self._points

    @property
    def std(self) -> Tensor:
        squares = (self._points - self.mean[..., None]).square()
        return ((self.masses * squares).sum(dim=-1) + self._width**2 / 12).clamp(min=1e-12).sqrt()

    def cdf(self, value: Tensor) -> Tensor:
        gaps = value[..., None] - self._points
        passed = gaps >= 0 if self.scale.has_levels else (gaps / self._width + 0.5).clamp(0, 1)
        return (self.masses * passed).sum(dim=-1)

    def log_prob(self, rating: Tensor) -> Tensor:
        """The log mass of the rating's level, or the log density where ratings are continuous."""
        mass = self.masses.gather(-1, self.scale.index(rating)[..., None])[..., 0]
        return (mass.clamp(min=_LEAST_MASS) / (self._width or 1)).log()

    def within(self, centre: Tensor, delta: float) -> Tensor:
        if not self.scale.has_levels:
            return self.cdf(centre + delta) - self.cdf(centre - delta)
        return (self.masses * ((self._points - centre[..., None]).abs() <= delta)).sum(dim=-1).clamp(max=1)

    def interval(self, level: float) -> tuple[Tensor, Tensor]:
        return self._quantile((1 - level) / 2), self._quantile((1 + level) / 2)

    def crps(self, rating: Tensor) -> Tensor:
        """E|X - rating| - E|X - X'| / 2."""
        points, width = self._points, self._width
        gaps = (points - rating[..., None]).abs()
        if width:
            gaps = torch.where(gaps < width / 2, gaps.square() / width + width / 4, gaps)
        apart = (points - points[:, None]).abs().fill_diagonal_(width / 3)
        return (self.masses * (gaps - self.masses @ apart / 2)).sum(dim=-1)

    def _quantile(self, share: float) -> Tensor:
        totals = self.masses.cumsum(dim=-1)
        index = (totals[..., :-1] < share).sum(dim=-1, keepdim=True)
        excess = (totals.gather(-1, index) - share) / self.masses.gather(-1, index).clamp(min=_LEAST_MASS)
        return (self._points[index] + self._width * (0.5 - excess))[..., 0]

    @property
    def _points(self) -> Tensor:
        return self.scale.points(self.masses)

    @property
    def _width(self) -> float:
        return 0.0 if self.scale.has_levels else self.scale.step


Distribution = Gaussian | Masses
