"""What a model is asked to rank at validation or test. It depends on the split and the seed alone."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from recbole_conf.data.pairs import PairSet
from recbole_conf.data.split import Part, Split

Phase = Literal["valid", "test"]


@dataclass(frozen=True)
class Task:
    """The held-out rows of one phase, and the items that they compete with.

    Validation knows nothing of the test rows, so they can be among its negatives.
    """

    split: Split
    phase: Phase
    mode: str
    threshold: float | None
    seed: int
    most_users: int | None = None

    @property
    def part(self) -> Part:
        return self.split.valid if self.phase == "valid" else self.split.test

    @cached_property
    def relevant(self) -> PairSet:
        return self.part.relevant(self.threshold)

    @cached_property
    def users(self) -> np.ndarray:
        """The users who have something to find, or a fixed sample of them."""
        users = np.flatnonzero(self.relevant.counts)
        return np.sort(self._generator(3).permutation(users)[: self.most_users])

    @cached_property
    def had(self) -> PairSet:
        """Every pair known in this phase; none of them can be a negative."""
        known = self.split.train.pairs | self.split.valid.pairs
        return known if self.phase == "valid" else known | self.split.test.pairs

    @cached_property
    def rivals(self) -> np.ndarray:
        """For each relevant pair, one item that its user never had; 0 if there is none."""
        users = self.relevant.users
        unseen = self.had.unseen_counts[users]
        items = self.had.unseen_at(users, self._generator(0).integers(np.maximum(unseen, 1)))
        return np.where(unseen > 0, items, 0)

    @cached_property
    def candidates(self) -> PairSet | None:
        """The held-out pairs and their sampled negatives; None when all items are ranked."""
        if self.mode == "full":
            return None
        generator, free = self._generator(1), self._free_weight
        users = np.repeat(np.arange(len(free)), self._draws)
        if self.mode.startswith("fixed"):
            offsets = [generator.choice(free[user], self._draws[user], replace=False) for user in self.users]
            chosen = np.concatenate([np.zeros(0, np.int64), *offsets])
        else:
            chosen = generator.integers(free[users])
        items = self.had.unseen_at(users, chosen, self._weights)
        return self.part.pairs | PairSet(users, items, self.had.shape)

    def inclusion(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The chance that each item would be a candidate if its user had never had it."""
        if self.mode == "full":
            return np.ones(len(users))
        share = np.minimum(self._weights[items] / np.maximum(self._free_weight[users], 1), 1)
        draws = np.maximum(self._draws[users], 1)
        return np.minimum(share * draws, 1) if self.mode.startswith("fixed") else 1 - (1 - share) ** draws

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = np.minimum(np.arange(self.had.shape[1]), 1)
        # One is added so that an item with no training row can be a negative too.
        return weights * (self.split.train.pairs.item_counts + 1) if self.mode.startswith("pop") else weights

    @cached_property
    def _free_weight(self) -> np.ndarray:
        taken = np.bincount(self.had.users, self._weights[self.had.items], self.had.shape[0])
        return self._weights.sum() - taken.astype(np.int64)

    @cached_property
    def _draws(self) -> np.ndarray:
        size = int(re.sub(r"\D", "", self.mode))
        asked = np.isin(np.arange(self.had.shape[0]), self.users) & (self._free_weight > 0)
        if self.mode.startswith("fixed"):
            return asked * np.minimum(size, self._free_weight)
        return asked * size * self.part.pairs.counts

    def _generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.phase == "test", purpose])
