"""The event "the item is among the user's rows in a batch of later ones", and the fold of any later events."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.data.arrays import Places
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.events import Events
from recbole_conf.task.base import Task, chance_that
from recbole_conf.task.folds import DEEP_SHARE, Fold, UserSample, some_of

_MOST_OF_A_KIND = 3000


@dataclass(frozen=True)
class LaterFold(Fold):
    """Users are asked about whether or not they have an outcome, since nobody knows beforehand who will.

    Attributes:
        asked: Those users: all who have a history, and of whom the task speaks.
        user_weights: For each user, how much they count in a sample; by default 1.
        returners: All their later events, also those that no list could hold.
        newcomers: The events of users who have no history. They are numbered among themselves.
    """

    keeps_lists: bool = True
    user_weights: np.ndarray | None = None
    asked: np.ndarray = field(kw_only=True)
    returners: Events = field(kw_only=True)
    newcomers: Events = field(kw_only=True)

    @classmethod
    def of(cls, task: Task, user_keys: np.ndarray, later: Events, codes: Places) -> LaterFold:
        """Args:
        later: By the numbers of the task's history, which are 0 for an id that it lacks.
        codes: For each event, numbers that tell unknown users apart too, and unknown items.
        """
        history, none = task.history, later.take(np.zeros(0, int))
        withheld = task.held_out if len(task.held_out) else None
        known = np.flatnonzero(history.pairs.counts)
        asked = known[task.is_asked(known, later.users)]
        fold = cls(
            history, none, task, user_keys, withheld=withheld, asked=asked, returners=none, newcomers=none
        )
        of_known_user = history.pairs.counts[later.users] > 0
        is_listable = (later.items > 0) & ~fold.hidden.contains(later.users, later.items)
        n_user_codes, n_item_codes = (int(column.max(initial=0)) + 1 for column in codes)

        of_new_items = np.flatnonzero(of_known_user & (later.items == 0) & later.is_hit(fold.threshold))
        new_pairs = later.users[of_new_items] * n_item_codes + codes[1][of_new_items]
        firsts = np.unique(new_pairs, return_index=True)[1]
        return replace(
            fold,
            outcomes=later.take(of_known_user & is_listable),
            out_of_reach=later.take(of_new_items[firsts]),
            returners=later.take(of_known_user),
            newcomers=replace(later, users=codes[0], shape=(n_user_codes, later.shape[1])).take(
                ~of_known_user
            ),
        )

    @cached_property
    def asked_users(self) -> np.ndarray:
        return self.asked

    def for_accuracy(self) -> Fold:
        """The users who did not come back count only in the confidence."""
        return Fold(
            self.history,
            self.outcomes,
            self.task,
            self.user_keys,
            withheld=self.withheld,
            most_users=self.most_users,
            out_of_reach=self.out_of_reach,
        )

    def hits_of_strangers(self) -> tuple[int, np.ndarray]:
        return len(np.unique(self.newcomers.users)), self.newcomers.relevant(self.threshold).item_counts

    def _promised_users(self) -> np.ndarray:
        return self.asked_users

    def _sample_of(self, users: np.ndarray, keys: np.ndarray) -> UserSample:
        """Most users do not come back, so users with and without a hit are sampled apart."""
        # A limit is shared by the two kinds, in each of several windows.
        most = self.most_sampled // 4 if self.most_sampled else _MOST_OF_A_KIND
        weights, has_hit = np.zeros(len(keys)), self.relevant.counts[users] > 0
        for kind in (users[has_hit], users[~has_hit]):
            chosen = some_of(kind, most, keys)
            weights[chosen] = len(kind) / max(len(chosen), 1)
        return UserSample(
            weights if self.user_weights is None else weights * self.user_weights, keys, DEEP_SHARE
        )


class LaterBatch(Task):
    """What a held-out run has once an audit has recalibrated it. Its labels are of this very event."""

    name, kind = "later_batch", "held_out"

    @cached_property
    def is_measured(self) -> np.ndarray:
        return self.history.pairs.counts > 0

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        return chance_that(
            f"the item is among the user's rows in a batch like the audited one{self._hit_in_words}"
        )

    def about_strangers(self) -> str:
        return "Its confidence is the chance that a new user takes the item in that time, given that they take any."

    def audited_places(self, lists: pd.DataFrame, rows: pd.DataFrame, users: Catalogue) -> pd.DataFrame:
        """A stranger's confidence is about those who take anything at all."""
        return lists[(users.numbers(lists.user_id) > 0) | lists.user_id.isin(rows.user_id)]

    def later_fold(self, names: Catalogues, rows: pd.DataFrame) -> Fold:
        later = Events(
            names.users.numbers(rows.user_id),
            names.items.numbers(rows.item_id),
            rows.rating.to_numpy(float) if "rating" in rows else None,
            None,
            self.history.shape,
            are_weights=self.history.are_weights,
        )
        codes = pd.factorize(rows.user_id)[0], pd.factorize(rows.item_id)[0]
        return LaterFold.of(self, names.users.keys, later, codes)
