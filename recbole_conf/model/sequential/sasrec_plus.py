"""SASRecPlus: a causal transformer that is cheap on a CPU, trained by cross-entropy at every position."""

import math
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, model_validator
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Dropout, Maybe

_POOL_SIZE = 2**22

NEXT_ITEMS = "next_items"  # the field of a batch that has, for each position, the item that followed
FIRST_TAKEN = "first_taken"  # [windows, items]: the position from which on the user has had the item

_GAP_KINDS = 24
_SPARSE_EVENTS = 50  # for each item; with fewer, the dropout is the heavier of these two
_DROPOUTS = 0.5, 0.2
_STRUCK_OUT = -30.0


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


class SASRecPlusSettings(Section):
    hidden_size: Count
    inner_size: Count
    n_layers: Count
    n_heads: Count
    dropout_prob: Maybe[Dropout]
    negatives: Annotated[Count, Field(ge=2)]
    use_time_gaps: bool

    @model_validator(mode="after")
    def _heads_divide_the_size(self) -> "SASRecPlusSettings":
        if self.hidden_size % self.n_heads:
            raise UserError(
                f"hidden_size must be a multiple of n_heads, and {self.hidden_size} is none of {self.n_heads}."
            )
        return self


class SASRecPlus(SequentialRecommender):
    """SASRec (Kang and McAuley 2018) with the loss of Klenitskiy and Vasilev (2023).

    A position's input is its item's vector, plus one for the time since the event before it. Its output h scores the
    next item as h . q_i + b_i. Beyond `negatives` items, the softmax is over the right one and a sample that the
    batch shares, corrected for each item's chance of being drawn. Items that no list could hold are left out of it.
    """

    input_type = InputType.POINTWISE
    takes_any_width = True
    draw_chances: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        size, events = config["hidden_size"], dataset.events()
        self.TIME_SEQ = config["TIME_FIELD"] + config["LIST_SUFFIX"]
        self.negatives: int = config["negatives"]
        self.use_time_gaps: bool = config["use_time_gaps"]
        if (dropout := config["dropout_prob"]) is None:
            dropout = _DROPOUTS[len(events) >= _SPARSE_EVENTS * self.n_items]
        self.item_embedding = nn.Parameter(0.02 * torch.randn(self.n_items, size))
        self.gap_embedding = nn.Parameter(0.002 * torch.randn(_GAP_KINDS, size))
        self.item_bias = nn.Parameter(torch.zeros(self.n_items))
        self.transformer = CausalTransformer(
            size, config["inner_size"], config["n_heads"], config["n_layers"], dropout
        )

        weights = np.sqrt(np.bincount(events.items, minlength=self.n_items) + 1.0)
        weights[0] = 0
        self.register_buffer(
            "draw_chances", torch.from_numpy(weights / weights.sum()).float(), persistent=False
        )
        steps = np.diff(np.unique(events.times[~np.isnan(events.times)]))
        self.register_buffer(
            "time_step", torch.tensor(float(steps.min()) if len(steps) else 1.0, dtype=torch.float64)
        )

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return (SASRecPlusSettings,)

    def forward(self, items: Tensor, times: Tensor) -> Tensor:
        """[windows, width] each -> [windows, width, size]."""
        inputs = nn.functional.embedding(items, self.item_embedding)
        if self.use_time_gaps:
            inputs = inputs + nn.functional.embedding(self._gap_kinds(times), self.gap_embedding)
        return self.transformer(inputs)

    def _gap_kinds(self, times: Tensor) -> Tensor:
        """0 for a window's first event, 1 for no gap, and then one for each power of 3 of the data's least step."""
        steps = (times.double().diff(dim=1) / self.time_step).nan_to_num().clamp(min=0)
        kinds = 1 + (torch.log1p(steps) / math.log(3)).ceil().clamp(max=_GAP_KINDS - 2)
        return pad(kinds.long(), (1, 0))

    def calculate_loss(self, interaction: Any) -> Tensor:
        states = self(interaction[self.ITEM_SEQ], interaction[self.TIME_SEQ])
        following = interaction[NEXT_ITEMS]
        rivals, corrections = self._rivals()
        # The right item is scored apart, and is struck out among the rivals.
        vectors = nn.functional.embedding(following, self.item_embedding)
        own = (states * vectors).sum(dim=2) + self.item_bias[following]
        others = nn.functional.linear(
            states, self.item_embedding[rivals], self.item_bias[rivals] - corrections
        )
        if FIRST_TAKEN in interaction:
            places = torch.arange(1, following.shape[1] + 1, device=following.device, dtype=torch.int32)
            is_out = interaction[FIRST_TAKEN][:, None, rivals] <= places[:, None]
        else:
            is_out = following[..., None] == rivals
        logits = torch.cat([own[..., None], others.masked_fill_(is_out, _STRUCK_OUT)], dim=2)
        return -logits.log_softmax(dim=2)[..., 0][following > 0].mean()

    def _rivals(self) -> tuple[Tensor, Tensor]:
        """Some items, and the log of each one's chance of being among them."""
        if self.n_items <= self.negatives + 1:
            items = torch.arange(1, self.n_items, device=self.item_bias.device)
            return items, torch.zeros_like(self.item_bias[1:])
        items = torch.multinomial(self.draw_chances, self.negatives, replacement=True).unique()
        return items, torch.log(-torch.expm1(self.negatives * torch.log1p(-self.draw_chances[items])))

    def full_sort_predict(self, interaction: Any) -> Tensor:
        states = self(interaction[self.ITEM_SEQ], interaction[self.TIME_SEQ])
        last = self.gather_indexes(states, interaction[self.ITEM_SEQ_LEN] - 1)
        return torch.addmm(self.item_bias, last, self.item_embedding.T)

    def predict(self, interaction: Any) -> Tensor:
        return self.full_sort_predict(interaction).gather(1, interaction[self.ITEM_ID][:, None])[:, 0]
