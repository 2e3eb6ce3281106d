"""A history and what came of it. A fold depends on the data and the seed alone, never on a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recbole_conf.core.events import Events
from recbole_conf.core.pairs import PairSet
from recbole_conf.core.protocols import Event
from recbole_conf.splitting.candidates import Candidates

# Each use of chance has a stream of its own, so that none moves another.
_RIVALS, _CANDIDATES, _USERS = 0, 1, 3


@dataclass(frozen=True)
class Fold:
    """Attributes:
    history: What a model is fitted on, and all that it knows of the users.
    outcomes: What its answers are held against.
    event: What a confidence is the probability of here.
    threshold: The lowest rating with which an outcome is a hit.
    user_keys: For each user, bits that follow from their id, from which calibration draws its choices.
    seed: The run's seed, and a number that tells this fold from the others.
    mode: `full`, or how the candidates are sampled, as in `uni100`.
    withheld: Further events, whose items the lists leave out.
    most_users: If set, only a fixed sample of the users is asked about.
    asks_everyone: Whether users with no outcome get lists too.
    out_of_reach: Relevant outcomes of items that the history lacks. They count against accuracy.
    newcomers: In a window, the events of users who have no history. They are numbered among themselves.
    most_sampled: If set, calibrators learn from at most this many users.
    fewest_outcomes: A user with fewer outcomes gets no list.
    luck: If that rule picks users by how their rows happened to fall: what it multiplies each one's odds of a hit by.
    """

    history: Events
    outcomes: Events
    event: Event
    threshold: float | None
    user_keys: np.ndarray
    seed: tuple[int, int] = (0, 0)
    mode: str = "full"
    withheld: Events | None = None
    most_users: int | None = None
    asks_everyone: bool = False
    out_of_reach: Events | None = None
    newcomers: Events | None = None
    most_sampled: int | None = None
    fewest_outcomes: int = 0
    luck: np.ndarray | None = None

    @cached_property
    def relevant(self) -> PairSet:
        return self.outcomes.relevant(self.threshold)

    @cached_property
    def n_wanted(self) -> np.ndarray:
        """Each user's number of relevant items, in reach or not."""
        beyond = np.zeros(0, int) if self.out_of_reach is None else self.out_of_reach.users
        return self.relevant.counts + np.bincount(beyond, minlength=self.history.shape[0])

    @cached_property
    def users(self) -> np.ndarray:
        """The users who have something to find, on whom accuracy is measured."""
        return self._with_outcomes[self.n_wanted[self._with_outcomes] > 0]

    @cached_property
    def asked_users(self) -> np.ndarray:
        """The users who get a list. Without those who liked no outcome, the confidence would come out too high."""
        if self.asks_everyone:
            return np.flatnonzero(self.history.pairs.counts)
        return self.users if self.event.has_one_hit else self._with_outcomes  # that event says so itself

    @cached_property
    def _with_outcomes(self) -> np.ndarray:
        """The users who have enough of them, liked or not, or a fixed sample of those."""
        counts = self.outcomes.pairs.counts
        users = np.flatnonzero((counts + self.n_wanted > 0) & (counts >= self.fewest_outcomes))
        return np.sort(self._generator(_USERS).permutation(users)[: self.most_users])

    @cached_property
    def known(self) -> PairSet:
        return self.history.had if self.withheld is None else self.history.had | self.withheld.had

    @cached_property
    def hidden(self) -> PairSet:
        """The pairs that no list holds."""
        return (
            Events.joined(self.withheld, self.history).disliked if self.event.allows_repeats else self.known
        )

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

    def _generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, purpose])


@dataclass(frozen=True)
class Plan:
    """The folds on which training stops, the calibrators are fitted, and the result is measured."""

    stopping: Fold
    calibration: Fold
    test: Fold
