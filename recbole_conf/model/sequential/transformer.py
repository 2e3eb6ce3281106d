"""A causal transformer that is cheap on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

_POOL_SIZE = 2**22


class PooledDropout(nn.Module):
    """Dropout whose masks are cut at random from one long one. Drawing each anew takes a third of a step on a CPU."""

    pool: Tensor

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("pool", torch.zeros(0), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.share:
            return values
        if values.numel() > _POOL_SIZE // 2:
            return nn.functional.dropout(values, self.share)
        if not len(self.pool):
            is_kept = torch.rand(_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= self.share
            self.pool = (is_kept / (1 - self.share)).to(values)
        start = int(torch.randint(_POOL_SIZE - values.numel(), ()))
        return values * self.pool[start : start + values.numel()].view_as(values)


class AttentionBlock(nn.Module):
    """Attention and then a feed-forward layer, each normalised first and added to its input."""

    def __init__(self, size: int, inner_size: int, n_heads: int, dropout: PooledDropout) -> None:
        super().__init__()
        self.n_heads, self.dropout = n_heads, dropout
        self.before_attention, self.before_feed = nn.LayerNorm(size), nn.LayerNorm(size)
        self.inputs, self.output = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.Linear(size, inner_size), nn.SiLU(), nn.Linear(inner_size, size))
        self.of_previous = nn.Parameter(torch.full((size,), 0.5))

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        normalised = self.before_attention(states)
        mixed = torch.addcmul(normalised, pad(normalised[:, :-1], (0, 0, 1, 0)), self.of_previous)
        queries, keys, values = self.inputs(mixed).unflatten(2, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
        states = states + self.dropout(self.output(attended))
        return states + self.dropout(self.feed(self.before_feed(states)))


class CausalTransformer(nn.Module):
    """[windows, width, size] -> the same. No position sees a later one.

    There are no position vectors. Each head discounts an event by its distance, at a rate of its own (Press et al.
    2022), so a window is read alike wherever it starts.
    """

    def __init__(self, size: int, inner_size: int, n_heads: int, n_layers: int, dropout: float) -> None:
        super().__init__()
        self.n_heads, self.dropout = n_heads, PooledDropout(dropout)
        self.blocks = nn.ModuleList(
            AttentionBlock(size, inner_size, n_heads, self.dropout) for _ in range(n_layers)
        )
        self.first, self.last = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, states: Tensor) -> Tensor:
        places = torch.arange(states.shape[1], device=states.device)
        distances = places[:, None] - places
        rates = torch.logspace(-1, -6, self.n_heads, base=2, device=states.device)[:, None, None]
        # The floor keeps the weights out of the denormal numbers, on which a CPU is slow.
        bias = (-rates * distances).clamp(min=-20).masked_fill(distances < 0, -torch.inf)[None]
        states = self.dropout(self.first(states))
        for block in self.blocks:
            states = block(states, bias)
        return self.last(states)
