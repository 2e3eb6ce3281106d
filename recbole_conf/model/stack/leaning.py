"""How far a stack leans on its best member. With few hits, its networks can be behind that member's own order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recbole_conf.data.arrays import Columns

_WEIGHTS = np.linspace(0, 1, 5)  # that are tried
_DEPTH, _DRAWS, _MOST_USERS = 20, 200, 4000


class Leaning(NamedTuple):
    """Candidates are ordered by a mix of their log ranks under the networks and under `member`, who has `weight`."""

    member: int = 0
    weight: float = 0.0

    @classmethod
    def fit(cls, log_odds: np.ndarray, member_ranks: np.ndarray, users: Columns, seed: int) -> Leaning:
        """The weight is the mean of those with the best NDCG in resamples of the users, so it moves smoothly.

        Args:
            log_odds: [users, slots], each from a network that did not see that user.
            member_ranks: [users, slots, members], as logs.
            users: Has `hit` and `counts` for each slot. Every user has a hit.
        """
        if not len(log_odds):
            return cls()
        some = slice(None, None, -(-len(log_odds) // _MOST_USERS))
        log_odds, member_ranks, hits, counts = (
            part[some] for part in (log_odds, member_ranks, users["hit"], users["counts"])
        )
        discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2) * (np.arange(hits.shape[1]) < _DEPTH)
        best = np.cumsum(discounts)[hits.sum(axis=1) - 1]

        def ndcg(leaning: Leaning) -> np.ndarray:
            ranks = ranks_of(leaning.applied(log_odds, member_ranks, counts), counts)
            return (hits * discounts[ranks - 1]).sum(axis=1) / best

        member = int(np.argmax([ndcg(cls(number, 1.0)).sum() for number in range(member_ranks.shape[2])]))
        gains = np.array([ndcg(cls(member, weight)) for weight in _WEIGHTS])
        resamples = np.random.default_rng(seed).exponential(size=(len(hits), _DRAWS))
        return cls(member, float(_WEIGHTS[(gains @ resamples).argmax(axis=0)].mean()))

    def applied(self, log_odds: np.ndarray, member_ranks: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
        """Each user's log odds are dealt out again in the new order, so that they still fall down the list."""
        if not self.weight:
            return log_odds
        by_networks = np.argsort(np.where(is_filled, -log_odds, np.inf), kind="stable")
        mixed = self.weight * np.take_along_axis(member_ranks[..., self.member], by_networks, axis=1)
        mixed = mixed + (1 - self.weight) * np.log(np.arange(1, log_odds.shape[1] + 1))
        mixed[~np.take_along_axis(is_filled, by_networks, axis=1)] = np.inf
        order, found = (
            np.take_along_axis(by_networks, np.argsort(mixed, kind="stable"), axis=1),
            log_odds.copy(),
        )
        np.put_along_axis(found, order, np.take_along_axis(log_odds, by_networks, axis=1), axis=1)
        return found


def ranks_of(values: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """In each row, from 1 for the highest. Empty slots come last."""
    order, ranks = (
        np.argsort(np.where(is_filled, -values, np.inf), kind="stable"),
        np.empty(values.shape, int),
    )
    np.put_along_axis(ranks, order, np.arange(1, values.shape[1] + 1), axis=1)
    return ranks
