"""The sampled items that a user's outcomes compete with, where not all items are ranked."""

import re

import numpy as np

from recbole_conf.core.pairs import PairSet


class Candidates:
    """`pairs` holds the outcomes and their negatives, which are drawn from outside `had`.

    `mode` is `uniN` or `popN`, for N draws for each outcome, or `fixedN`, for N distinct items for each user.
    """

    def __init__(
        self,
        mode: str,
        users: np.ndarray,
        outcomes: PairSet,
        had: PairSet,
        popularity: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        (n_users, n_items), size = had.shape, int(re.sub(r"\D", "", mode))
        self.are_distinct = mode.startswith("fixed")
        self.weights = np.minimum(np.arange(n_items), 1)
        if mode.startswith("pop"):
            self.weights *= popularity + 1  # so that an item with no training row can be a negative too
        taken = np.bincount(had.users, self.weights[had.items], n_users).astype(np.int64)
        self.free_weight = self.weights.sum() - taken

        is_asked = np.isin(np.arange(n_users), users) & (self.free_weight > 0)
        self.draws = is_asked * (
            np.minimum(size, self.free_weight) if self.are_distinct else size * outcomes.counts
        )
        owners = np.repeat(np.arange(n_users), self.draws)
        if self.are_distinct:
            chosen = [generator.choice(self.free_weight[u], self.draws[u], replace=False) for u in users]
            offsets = np.concatenate([np.zeros(0, np.int64), *chosen])
        else:
            offsets = generator.integers(self.free_weight[owners])
        self.pairs = outcomes | PairSet(owners, had.unseen_at(owners, offsets, self.weights), had.shape)

    def inclusion(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The chance that each item would be a candidate if its user had never had it."""
        share = np.minimum(self.weights[items] / np.maximum(self.free_weight[users], 1), 1)
        draws = np.maximum(self.draws[users], 1)
        return np.minimum(share * draws, 1) if self.are_distinct else 1 - (1 - share) ** draws
