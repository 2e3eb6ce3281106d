"""The regularised incomplete beta function, which torch lacks."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def level(a: Tensor, b: Tensor, x: Tensor, tail: Tensor, m: float, one: float = 1.0) -> Tensor:
    """The fraction from its terms 2m and 2m + 1 on, given the `tail` below them.

    A kernel compiles this too, for single numbers. There, a literal 1 would turn them into doubles.
    """
    middle = a + (m + m)
    step = x / middle
    odd = one - (a + m) * (a + b + m) * step / ((middle + one) * tail)
    return one + m * (b - m) * step / ((middle - one) * odd)


def fraction(a: Tensor, b: Tensor, x: Tensor, depth: int) -> Tensor:
    """The fraction from its term 2 on, summed from its tail."""
    tail = torch.ones_like(x)
    for m in range(depth, 0, -1):
        tail = level(a, b, x, tail, m)
    return tail


def betainc(
    a: Tensor, b: Tensor, x: Tensor, summed_by: Callable[[Tensor, Tensor, Tensor, int], Tensor] = fraction
) -> Tensor:
    """I_x(a, b) for 0 < x < 1, differentiable in all three.

    It is the continued fraction of DLMF 8.17.22. That converges quickly below
    x = (a + 1) / (a + b + 2), and I_x(a, b) = 1 - I_{1-x}(b, a) covers the rest.
    """
    total = a + b
    log_beta = a.lgamma() + b.lgamma() - total.lgamma()
    largest = min(total.detach().nan_to_num().max().item(), 1e4) if total.numel() else 0
    depth = math.ceil((2.5 + largest ** (1 / 3) * 1.25) * (2 if x.dtype == torch.float64 else 1))

    # Broadcasting along a short last axis is slow, so it is done once.
    a, b, x, log_beta = (part.contiguous() for part in torch.broadcast_tensors(a, b, x, log_beta))
    total, rest = a + b, 1 - x
    front = (a * x.log() + b * rest.log() - log_beta).exp()
    mirrored = (x * (total + 2) - a - 1).detach().sign().clamp(min=0)  # 0 or 1: `where` is slower than `lerp`
    a, b, x = a.lerp(b, mirrored), b.lerp(a, mirrored), x.lerp(rest, mirrored)
    value = front / (a * (1 - total * x / ((a + 1) * summed_by(a, b, x, depth))))
    return value.lerp(1 - value, mirrored)
