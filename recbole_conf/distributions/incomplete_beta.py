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
    largest = min(total.detach().nan_to_num().max().item(), 1e4) if total.numel() else 0
    depth = math.ceil((2.5 + largest ** (1 / 3) * 1.25) * (2 if x.dtype == torch.float64 else 1))

    # Broadcasting along a short last axis is slow, so it is done once.
    a, b, x, log_beta = (part.contiguous() for part in torch.broadcast_tensors(a, b, x, log_beta))
    total, front = a + b, (a * x.log() + b * (-x).log1p() - log_beta).exp()
    mirrored = (x * (total + 2) - a - 1).detach().sign().clamp(min=0)  # 0 or 1: `where` is slower than `lerp`
    a, b, x = a.lerp(b, mirrored), b.lerp(a, mirrored), x.lerp(1 - x, mirrored)

    tail = one = torch.ones_like(x)
    for m in range(depth, 0, -1):
        middle = a + 2 * m
        step = x / middle
        odd = one.addcdiv((a + m) * (total + m) * step, (middle + 1) * tail, value=-1)
        tail = one.addcdiv((b - m) * step, (middle - 1) * odd, value=m)
    value = front / (a * (1 - total * x / ((a + 1) * tail)))
    return value.lerp(1 - value, mirrored)
