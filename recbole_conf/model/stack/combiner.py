"""The networks that turn what is known of a stack's candidates into the log odds of a hit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

PARTS = 3  # of the users. Each network learns from all parts but one
# Chosen on validation rows and calibration windows.
_FIRST_LAYER, _SECOND_LAYER, _USER_LAYER = 48, 24, 16
_EPOCHS, _MOST_EPOCHS, _USERS_IN_A_STEP, _WARM_UP_STEPS = 10, 30, 64, 20
_FEWEST_STEPS = 90  # with fewer, a network stays near the members' equal votes
_MOST_STEPS = 1300
_LEARNING_RATE, _WEIGHT_DECAY = 0.008, 0.3
_USERS_AT_ONCE = 256
_PRIOR_HITS = 20


class CandidateNetwork(nn.Module):
    """A user's own level, plus a linear map and two hidden layers of each candidate's features."""

    def __init__(self, of_pairs: int, of_users: int) -> None:
        super().__init__()
        self.from_pairs = nn.Linear(of_pairs, _FIRST_LAYER)
        self.from_users = nn.Linear(of_users, _FIRST_LAYER, bias=False)
        self.second, self.last = nn.Linear(_FIRST_LAYER, _SECOND_LAYER), nn.Linear(_SECOND_LAYER, 1)
        self.direct = nn.Linear(of_pairs, 1)
        self.level = nn.Sequential(nn.Linear(of_users, _USER_LAYER), nn.Tanh(), nn.Linear(_USER_LAYER, 1))
        with torch.no_grad():  # it starts in the order of the members' votes
            self.last.weight.zero_()
            self.direct.weight.zero_()[0, 0] = 0.5

    def forward(self, of_pairs: Tensor, of_users: Tensor) -> Tensor:
        """[users, slots, features] and [users, features] -> [users, slots]."""
        hidden = self.from_pairs(of_pairs).add_(self.from_users(of_users)[:, None]).relu_()
        own = self.last(self.second(hidden).relu_()) + self.direct(of_pairs)
        return own[..., 0] + self.level(of_users)


class Standardiser(nn.Module):
    """To mean 0 and variance 1. Features are clipped to the range seen in fitting."""

    bounds: Tensor
    moments: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.zeros(2, size))
        self.register_buffer("moments", torch.zeros(2, size))

    def adapt_to(self, rows: Tensor) -> None:
        self.bounds = torch.stack(rows.aminmax(dim=0))
        self.moments = torch.stack([rows.mean(dim=0), rows.std(dim=0, correction=0).clamp(min=1e-3)])

    def mute_marks_of(self, windows: Tensor, rows: Tensor) -> None:
        """Scale each feature down by the share of its variance that lies between the windows.

        One that is much the same for all of a window's users only tells which window it is. From a handful of windows,
        a network would learn their seasons by it.
        """
        numbers, places = windows.unique(return_inverse=True)
        means = torch.stack([rows[windows == number].mean(dim=0) for number in numbers])
        within = (rows - means[places]).var(dim=0, correction=0)
        self.moments[1] /= (within / self.moments[1].square()).clamp(1e-2, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features.clamp(*self.bounds).sub_(self.moments[0]).div_(self.moments[1])


class Combiner(nn.Module):
    """The mean of `PARTS` networks. Network n has not seen the users of part n, so it can be judged on them."""

    def __init__(self, of_pairs: int, of_users: int) -> None:
        super().__init__()
        self.pair_scale, self.user_scale = Standardiser(of_pairs), Standardiser(of_users)
        self.networks = nn.ModuleList(CandidateNetwork(of_pairs, of_users) for _ in range(PARTS))

    @classmethod
    def fit(cls, sample: Mapping[str, np.ndarray], seed: int) -> Combiner:
        """`sample` has `of_pairs`, `hit` and `counts` for each slot, and `of_users`, `weight`, `part` and `window`."""
        of_pairs, of_users, hit, counts, weight = (
            torch.from_numpy(sample[name]) for name in ("of_pairs", "of_users", "hit", "counts", "weight")
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            combiner = cls(of_pairs.shape[-1], of_users.shape[-1])
            combiner.pair_scale.adapt_to(of_pairs.flatten(0, 1))
            combiner.user_scale.adapt_to(of_users)
            windows = torch.from_numpy(sample["window"])
            combiner.user_scale.mute_marks_of(windows, of_users)
            rows = (
                combiner.pair_scale(of_pairs),
                combiner.user_scale(of_users),
                hit.float(),
                counts,
                weight.float(),
                windows,
            )
            for part, network in enumerate(combiner.networks):
                _train(network, rows, torch.from_numpy(np.flatnonzero(sample["part"] != part)))
        return combiner

    @classmethod
    def restore(cls, state: Mapping[str, Tensor]) -> Combiner:
        with torch.random.fork_rng([]):
            combiner = cls(state["pair_scale.bounds"].shape[1], state["user_scale.bounds"].shape[1])
        combiner.load_state_dict(state)
        return combiner

    @torch.no_grad()
    def log_odds(self, of_pairs: Tensor, of_users: Tensor, parts: np.ndarray | None = None) -> Tensor:
        """[users, slots]. A user whose part is given, and is not -1, is judged by that part's network alone."""
        found = []
        for pairs, users in zip(of_pairs.split(_USERS_AT_ONCE), of_users.split(_USERS_AT_ONCE), strict=True):
            inputs = self.pair_scale(pairs), self.user_scale(users)
            found.append(torch.stack([network(*inputs) for network in self.networks]))
        each = torch.cat(found, dim=1)
        log_odds = each.mean(dim=0)
        if parts is not None:
            seen = np.flatnonzero(parts >= 0)
            log_odds[seen] = each[parts[seen], seen]
        return log_odds


@torch.enable_grad()
def _train(network: Any, sample: tuple[Tensor, ...], users: Tensor) -> None:
    """By the log loss, which makes the odds true, plus a loss of each list, in which all users have an equal say."""
    if not len(users):
        return
    hit, counts, weight, windows = (part[users] for part in sample[2:])
    n_hits = hit.sum(dim=1)
    rate = (weight @ n_hits + 0.5) / (weight @ counts.sum(dim=1).float() + 1)
    nn.init.constant_(network.direct.bias, math.log(rate / (1 - rate)))
    # Each window has a level of its own, which is thrown away, so that no feature has to explain it.
    count = int(sample[-1].max()) + 1
    came, due = (torch.bincount(windows, weight * hits, count) for hits in (n_hits, rate * counts.sum(dim=1)))
    levels = nn.Parameter(((came + _PRIOR_HITS) / (due + _PRIOR_HITS)).log().float())
    usual_hits = n_hits[n_hits > 0].mean().nan_to_num(1)

    optimiser = torch.optim.AdamW(
        [*network.parameters(), levels], _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    in_an_epoch = -(-len(users) // _USERS_IN_A_STEP)
    steps = np.clip(_EPOCHS * in_an_epoch, _FEWEST_STEPS, _MOST_STEPS)
    epochs = int(np.clip(steps // in_an_epoch, 1, _MOST_EPOCHS))
    batches = [
        batch for _ in range(epochs) for batch in users[torch.randperm(len(users))].tensor_split(in_an_epoch)
    ]
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(
            (step + 1) / _WARM_UP_STEPS, 1 - step / len(batches)
        )
        of_pairs, of_users, hit, counts, weight, windows = (part.index_select(0, batch) for part in sample)
        log_odds = network(of_pairs, of_users) + (levels - levels.mean())[windows, None]
        of_slots = binary_cross_entropy_with_logits(log_odds, hit, counts.float(), reduction="none").sum(
            dim=1
        )
        log_shares = log_odds.masked_fill(~counts, -1e4).log_softmax(dim=1)
        of_lists = -(hit * log_shares).sum(dim=1) / hit.sum(dim=1).clamp(min=1)
        optimiser.zero_grad()
        (weight * (of_slots / usual_hits + of_lists)).mean().backward()
        optimiser.step()
