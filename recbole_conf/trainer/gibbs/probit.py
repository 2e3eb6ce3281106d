"""The conditionals of an ordered probit: its cut points, and the latent value behind each rating."""

import math

import torch
from torch import Tensor
from torch.special import ndtri

from recbole_conf.calibration.distributions import normal_cdf

_STEP = 3.0  # of a proposal, in rough posterior stds of its cut point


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
