"""A history and what came of it. A fold depends on the data and the seed alone, never on a model."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recbole_conf.data.arrays import scrambled, uniform
from recbole_conf.data.events import Events
from recbole_conf.data.pairs import PairSet, grouping_order

if TYPE_CHECKING:
    from recbole_conf.task.base import Task

# Each use of chance has a stream of its own, so that none moves another.
_RIVALS, _CANDIDATES, _USERS = 0, 1, 3
_SPARING, _CHOOSING, _LENGTHS, _KEEPING = 0, 1, 20, 21  # salts, for the choices that follow from ids
_SPARE_SHARE, _MOST_SPARE = 0.3, 10_000
_MOST_SAMPLED, _FEW_USERS = 12_000, 800
DEEP_SHARE = 0.2
_EVENTS_AT_ONCE = 100_000


@dataclass(frozen=True)
class UserSample:
    """The users from whom calibrators learn.

    Attributes:
        weights: For every user of the fold, how many users they stand for; likewise their `keys`.
        deep_share: The share of misses that are taken far down a list.
        leaves_spare_users: Whether the spare users were kept out of it.
    """

    weights: np.ndarray
    keys: np.ndarray
    deep_share: float
    leaves_spare_users: bool = False

    @cached_property
    def users(self) -> np.ndarray:
        return np.flatnonzero(self.weights)


@dataclass(frozen=True)
class Fold:
    """Only users with outcomes are asked about. For outcomes that are yet to come, see `LaterFold`.

    Attributes:
        history: What a model is fitted on, and all that it knows of the users.
        outcomes: What its answers are held against.
        task: What a confidence is the probability of here.
        user_keys: For each user, bits that follow from their id, from which calibration draws its choices.
        seed: The run's seed, and a number that tells this fold from the others.
        mode: `full`, or how the candidates are sampled, as in `uni100`.
        withheld: Further events, whose items the lists leave out.
        most_users: If set, only a fixed sample of the users is asked about.
        most_measured: The size of that sample when the fold is `measured`.
        most_sampled: If set, calibrators learn from at most this many users.
        fewest_outcomes: A user with fewer outcomes gets no list.
        luck: If that rule picks users by how their rows fell: what it multiplies each one's odds of a hit by.
        out_of_reach: Relevant outcomes of items that the history lacks. They count against accuracy.
        keeps_lists: Whether the spare users' lists are kept for promises, since the run could not make them anew.
    """

    history: Events
    outcomes: Events
    task: Task
    user_keys: np.ndarray
    seed: tuple[int, int] = (0, 0)
    mode: str = "full"
    withheld: Events | None = None
    most_users: int | None = None
    most_measured: int | None = None
    most_sampled: int | None = None
    fewest_outcomes: int = 0
    luck: np.ndarray | None = None
    out_of_reach: Events | None = None
    keeps_lists: bool = False

    @property
    def threshold(self) -> float | None:
        """The lowest rating with which an outcome is a hit."""
        return self.task.settings.evaluation.lowest_hit

    @cached_property
    def relevant(self) -> PairSet:
        return self.outcomes.relevant(self.threshold)

    @cached_property
    def n_wanted(self) -> np.ndarray:
        """Each user's number of relevant items, in reach or not."""
        beyond = np.zeros(0, int) if self.out_of_reach is None else self.out_of_reach.users
        return self.relevant.counts + np.bincount(beyond, minlength=self.history.shape[0])

    @property
    def share_out_of_reach(self) -> float:
        """Of the relevant outcomes, which no list could hold."""
        return 1 - len(self.relevant) / wanted if (wanted := int(self.n_wanted.sum())) else 0.0

    @cached_property
    def users_with_outcomes(self) -> np.ndarray:
        """The users who have enough of them, liked or not, or a fixed sample of those."""
        counts = self.outcomes.pairs.counts
        users = np.flatnonzero((counts + self.n_wanted > 0) & (counts >= self.fewest_outcomes))
        return np.sort(self._generator(_USERS).permutation(users)[: self.most_users])

    @cached_property
    def users(self) -> np.ndarray:
        """The users who have something to find, on whom accuracy is measured."""
        return self.users_with_outcomes[self.n_wanted[self.users_with_outcomes] > 0]

    @cached_property
    def asked_users(self) -> np.ndarray:
        """The users who get a list."""
        return self.task.asked_users(self)

    def measured(self) -> Fold:
        return replace(self, most_users=self.most_measured) if self.most_measured else self

    def for_accuracy(self) -> Fold:
        """The least that gives the same accuracy as this fold does when it is measured."""
        return self.measured()

    @cached_property
    def known(self) -> PairSet:
        return self.history.had if self.withheld is None else self.history.had | self.withheld.had

    @cached_property
    def hidden(self) -> PairSet:
        """The pairs that no list holds."""
        return Events.joined(self.withheld, self.history).disliked if self.task.allows_repeats else self.known

    @property
    def had(self) -> PairSet:
        """Every pair that the fold knows of; none of them can be a negative. It is large, and so not kept."""
        return self.known | self.outcomes.pairs

    @cached_property
    def rivals(self) -> np.ndarray:
        """For each relevant pair, one item that its user never had; 0 if there is none."""
        users, had = self.relevant.users, self.had
        unseen = had.unseen_counts[users]
        items = had.unseen_at(users, self._generator(_RIVALS).integers(np.maximum(unseen, 1)))
        return np.where(unseen > 0, items, 0)

    @cached_property
    def candidates(self) -> Candidates | None:
        """None when all items are ranked."""
        if self.mode == "full":
            return None
        popularity, generator = self.history.pairs.item_counts, self._generator(_CANDIDATES)
        return Candidates(self.mode, self.asked_users, self.outcomes.pairs, self.had, popularity, generator)

    def inclusion(self, users: np.ndarray, items: np.ndarray) -> np.ndarray | float:
        """How likely each pair is to be ranked at all as a miss, against as a hit."""
        of_candidates = self.candidates.inclusion(users, items) if self.candidates else 1.0
        return of_candidates if self.luck is None else of_candidates / self.luck[users]

    @cached_property
    def is_spare(self) -> np.ndarray:
        """For each user, whether calibrators may leave them out, so that a promise can be tested on them."""
        return uniform(self.user_keys, _SPARING) < _SPARE_SHARE

    @cached_property
    def spare_users(self) -> np.ndarray:
        """Those on whom a promise is tested."""
        users = self._promised_users()
        return some_of(users[self.is_spare[users]], _MOST_SPARE, self.user_keys)

    def user_sample(self, leaves_spare_users: bool, seed: int = 0) -> UserSample:
        """It follows from the users' ids, so neither the rows' order nor the blocks' size can move it."""
        users = self.asked_users[~self.is_spare[self.asked_users]] if leaves_spare_users else self.asked_users
        return replace(
            self._sample_of(users, scrambled(self.user_keys, seed)), leaves_spare_users=leaves_spare_users
        )

    def hits_of_strangers(self) -> tuple[int, np.ndarray]:
        """A number of users who stand for those with no history, and for each item their hits."""
        return len(self.asked_users), self.relevant.item_counts * self.task.usual_ratio

    def shortest_usual_history(self) -> int:
        """Among those of the users who are asked about."""
        counts = np.bincount(self.history.users, minlength=self.history.shape[0])[self.asked_users]
        return max(int(np.quantile(counts, self.task.rare_lengths)), 1) if len(counts) else 1

    def cut_short(self, shortest_usual: int) -> Fold:
        """Each user keeps fewer events than is usual, and most keep very few: the latest, or else random ones."""
        history = self.history
        lengths = (shortest_usual ** uniform(self.user_keys, _LENGTHS)).astype(int)
        choices = scrambled(self.user_keys, _KEEPING)
        ends = np.cumsum(np.bincount(history.users))
        cuts = np.unique(ends[np.searchsorted(ends, np.arange(0, len(history), _EVENTS_AT_ONCE))])
        kept = []
        for rows in np.split(grouping_order(history.users), cuts):  # each block has whole users
            users = history.users[rows]
            priorities = (
                -rows if self.task.is_of_what_follows else scrambled(choices[users], history.items[rows])
            )
            places = np.arange(len(users)) - np.searchsorted(users, users)
            kept.append(rows[np.lexsort((priorities, users))[places < lengths[users]]])
        return replace(self, history=history.take(np.sort(np.concatenate(kept))))

    def _promised_users(self) -> np.ndarray:
        return np.flatnonzero(self.outcomes.pairs.counts)

    def _sample_of(self, users: np.ndarray, keys: np.ndarray) -> UserSample:
        weights = np.zeros(len(keys))
        weights[chosen := some_of(users, self.most_sampled or _MOST_SAMPLED, keys)] = 1
        # Deep misses say little each, so only a share is taken; but all where few users would make that noisy.
        return UserSample(weights, keys, np.clip(_FEW_USERS / max(len(chosen), 1), DEEP_SHARE, 1))

    def _generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, purpose])


def some_of(users: np.ndarray, most: int, keys: np.ndarray) -> np.ndarray:
    """At most that many, chosen by their keys, in ascending order."""
    return np.sort(users[np.argsort(scrambled(keys[users], _CHOOSING))[:most]])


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
