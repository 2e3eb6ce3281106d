"""The regularised incomplete beta function, which torch lacks."""

import math

import torch
from torch import Tensor


def betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """I_x(a, b) for 0 < x < 1, differentiable in all three.

    It is the continued fraction of DLMF 8.17.22, summed from its tail. That converges quickly below
    x = (a + 1) / (a + b + 2), and I_x(a, b) = 1 - I_{1-x}(b, a) covers the rest.
    """
    total = a + b
    log_beta = a.lgamma() + b.lgamma() - total.lgamma()
    front = (a * x.log() + b * (-x).log1p() - log_beta).exp()
    mirrored = x * (total + 2) > a + 1
    a, b, x = torch.where(mirrored, b, a), torch.where(mirrored, a, b), torch.where(mirrored, 1 - x, x)

    largest = min(total.detach().nan_to_num().max().item(), 1e4) if total.numel() else 0
    depth = math.ceil((2.5 + largest ** (1 / 3) * 1.25) * (2 if x.dtype == torch.float64 else 1))
    tail = torch.ones_like(x)
    for m in range(depth, 0, -1):
        middle = a + 2 * m
        odd = 1 - (a + m) * (total + m) * x / (middle * (middle + 1) * tail)
        tail = 1 + m * (b - m) * x / (middle * (middle - 1) * odd)
    value = front / (a * (1 - total * x / ((a + 1) * tail)))
    return torch.where(mirrored, 1 - value, value)
