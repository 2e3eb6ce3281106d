"""The items that the members put forward for each user, and what is known of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.scorer import Scores, hide
from recbole_conf.data.arrays import Columns, Places

_RANK_OFFSET = 3  # a member's vote for an item is 1 / (this + its rank)
_FILLING_VOTE = 1e-6
_TAIL_DEPTH = 4.0  # in log odds: how far below the candidates an item of the mean blend lies


@dataclass(frozen=True)
class Shortlist:
    """The candidates of some users, in `size` slots each.

    Attributes:
        items: [users, size]. A slot is empty, and holds item 0, where too few items are open.
        of_pairs: [users, size, features]. The first is the log of the members' votes.
        of_users: [users, features].
        below: [users, items]. For an item that is no candidate, how far it lies below the last one: a negative number.
    """

    items: Tensor
    of_pairs: Tensor
    of_users: Tensor
    below: Tensor

    @classmethod
    def of(
        cls,
        scores: Sequence[Scores],
        closed: Places,
        pair_features: Callable[[Places], Columns],
        user_features: Columns,
        size: int,
    ) -> Shortlist:
        """From each member's scores, which are changed. No list holds the `closed` places."""
        opinions = [_Opinion(own.values, closed, size) for own in scores]
        below = _blend(opinions, closed)
        votes = hide(below * _FILLING_VOTE, closed)
        for opinion in opinions:
            votes.scatter_add_(1, opinion.best_items, opinion.votes())
        best, items = _best(votes, size)
        items[best == -torch.inf] = 0

        rows = np.repeat(np.arange(len(items)), items.shape[1])
        of_pairs = [best.clamp(min=1 / (_RANK_OFFSET + 2 * size)).log()]
        of_pairs += [column for opinion in opinions for column in opinion.of_pairs(items)]
        shares = best.clamp(min=0) / len(scores)
        of_pairs += [column for own in scores if own.details for column in own.details(items, shares)]
        of_pairs += [
            torch.from_numpy(column).view_as(items)
            for column in pair_features((rows, items.numpy().ravel())).values()
        ]
        of_users = [column for opinion in opinions for column in opinion.of_users()]
        of_users += map(torch.from_numpy, user_features.values())
        return cls(items, _stacked(of_pairs), _stacked(of_users), below)


@dataclass(frozen=True, kw_only=True)
class StackScores(Scores):
    shortlist: Shortlist


def last_log_odds(log_odds: Tensor, is_filled: Tensor) -> Tensor:
    """Of each user's last candidate."""
    return log_odds.masked_fill(~is_filled, 0).amin(dim=1)


def member_ranks(of_pairs: np.ndarray, n_members: int) -> np.ndarray:
    """[users, slots, members]: the log of each candidate's rank, from a `Shortlist`'s features."""
    return of_pairs[..., 2 : 2 + 3 * n_members : 3]  # after the votes, the second of each member's three


def _best(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, which takes three times as long for this many."""
    count = min(count, values.shape[1])
    items = torch.from_numpy(np.argpartition(values.numpy(), -count)[:, -count:])
    best, order = values.gather(1, items).sort(descending=True, stable=True)
    return best, items.gather(1, order)


def _stacked(columns: list[Tensor]) -> Tensor:
    return torch.stack([column.float() for column in columns], dim=-1).nan_to_num_(0, 0, 0)


class _Opinion:
    """One member's scores, described in terms that compare between users."""

    def __init__(self, values: Tensor, closed: Places, size: int) -> None:
        self.values = hide(values.cpu().float(), closed)
        n_open = (values.shape[1] - torch.from_numpy(np.bincount(closed[0], minlength=len(values)))).clamp(
            min=1
        )
        self.best, self.best_items = _best(self.values, size + 1)
        self.top = self.best[:, :1].nan_to_num(neginf=0.0)
        self.values[closed] = self.top[closed[0], 0]
        self.gaps = self.values.sub_(self.top)  # moments about the top score keep their precision
        self.best = self.best - self.top
        self.mean = self.gaps.sum(dim=1, keepdim=True) / n_open[:, None]
        squares = torch.linalg.vector_norm(self.gaps, dim=1, keepdim=True).square() / n_open[:, None]
        self.std = (squares - self.mean.square()).maximum(1e-6 * squares).clamp(min=1e-30).sqrt()

    def votes(self) -> Tensor:
        """For its best items. Those that tie with the first one left out get none, so that no id decides."""
        return (self.best > self.best[:, -1:]) / (_RANK_OFFSET + self._ranks(self.best))

    def of_pairs(self, items: Tensor) -> list[Tensor]:
        gaps = self.gaps.gather(1, items)
        share_of_top = (1 - gaps / self.mean.clamp(max=-1e-30)).clamp(min=-1)
        return [self._z_scores(gaps), self._ranks(gaps).log(), share_of_top]

    def of_users(self) -> list[Tensor]:
        tenth = self.best[:, :10][:, -1:].maximum(self.mean)
        return [self._z_scores(self.best[:, :1])[:, 0], self._z_scores(tenth)[:, 0], self.std[:, 0].log()]

    def _z_scores(self, gaps: Tensor) -> Tensor:
        return ((gaps - self.mean) / self.std).asinh()

    def _ranks(self, gaps: Tensor) -> Tensor:
        """Equal scores share their mean rank, and all beyond its best items share the last."""
        above, down_to = (torch.searchsorted(-self.best, -gaps, right=side) for side in (False, True))
        return torch.where(gaps > self.best[:, -1:], (above + down_to + 1) / 2, self.best.shape[1])


def _blend(opinions: list[_Opinion], closed: Places) -> Tensor:
    """The sum of the members' z-scores, scaled so that the best item has 0 and the mean has -_TAIL_DEPTH."""
    blend = torch.zeros_like(opinions[0].gaps)
    for opinion in opinions:
        blend.addcdiv_(opinion.gaps, opinion.std)
    mean = torch.stack([opinion.mean / opinion.std for opinion in opinions]).sum(dim=0)
    blend[closed] = mean[closed[0], 0]
    top = blend.amax(dim=1, keepdim=True)
    blend.sub_(top).mul_(_TAIL_DEPTH / (top - mean).clamp(min=1e-3))
    blend[closed] = -2 * _TAIL_DEPTH
    return blend
