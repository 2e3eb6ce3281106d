"""Training, validation and test rows, and the plan of folds that follows from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.splitting.folds import Fold, Plan
from recbole_conf.splitting.held_out import AmongTestRows, AmongValidationRows
from recbole_conf.splitting.next_item import AsNextItem
from recbole_conf.splitting.splitters import Order, Splitter


@dataclass(frozen=True)
class Split:
    """Attributes:
    fixes_counts: Whether a user's number of rows decides how many fall in each part.
    is_exchangeable: Whether held-out rows fall to validation or to test by chance.
    left_out: Pairs of known users and items that a filter removed. The users have had them all the same.
    is_refitted: Whether the model that is tested has learned the validation rows too.
    odds_factor: What the calibrated odds are multiplied by, after a refit or the audits of updates.
    is_of_next_items: Whether each held-out row is predicted from all of its user's rows before it.
    """

    train: Events
    valid: Events
    test: Events
    fixes_counts: bool
    is_exchangeable: bool
    left_out: Events | None = None
    is_refitted: bool = False
    odds_factor: float = 1.0
    is_of_next_items: bool = False

    @classmethod
    def of(cls, events: Events, splitter: Splitter, order: Order, drop_unseen_items: bool) -> Split:
        parts = splitter.divide(events, order)
        if not len(parts[0]):
            raise UserError("The split leaves no training rows. Raise the first share of eval_args.split.")
        if drop_unseen_items:
            seen = np.bincount(events.items[parts[0]], minlength=events.shape[1]) > 0
            parts = [rows[seen[events.items[rows]]] for rows in parts]
        train, valid, test = map(events.take, parts)
        return cls(train, valid, test, splitter.fixes_counts, splitter.follows_order and not order.by_time)

    @classmethod
    def whole(cls, events: Events, left_out: Events | None) -> Split:
        """Nothing is held out."""
        none = events.take(np.zeros(0, int))
        return cls(events, none, none, fixes_counts=False, is_exchangeable=False, left_out=left_out)

    @property
    def parts(self) -> dict[str, Events]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def widened(self, shape: tuple[int, int]) -> Split:
        """With room for more users and items."""
        parts = {name: replace(part, shape=shape, extras={}) for name, part in self.parts.items()}
        left_out = self.left_out and replace(self.left_out, shape=shape)
        return replace(
            self, train=parts["train"], valid=parts["valid"], test=parts["test"], left_out=left_out
        )

    @cached_property
    def learned(self) -> Events:
        """What the model that is tested and served was fitted on."""
        return self.train.followed_by(self.valid) if self.is_refitted else self.train

    @cached_property
    def history(self) -> Events:
        """What it is told of the users when it serves."""
        return (
            self.train.followed_by(self.valid).followed_by(self.test)
            if self.is_of_next_items
            else self.learned
        )

    @cached_property
    def ratios(self) -> np.ndarray:
        """Each user's test rows for each validation row. Only numbers of rows are read.

        A user's own number could tell how active they will be, so users are pooled: all of them, or,
        where a rule fixes the numbers, those with as many training rows.
        """
        train, valid, test = (part.pairs.counts for part in self.parts.values())
        both = (valid > 0) & (test > 0)
        if not both.any():
            ratio = test[test > 0].mean() / valid[valid > 0].mean() if test.any() and valid.any() else 1.0
            return np.full(len(train), ratio)
        groups = train if self.fixes_counts else np.zeros_like(train)
        tests, valids = (np.bincount(groups, counts * both)[groups] for counts in (test, valid))
        return np.where(valids > 0, tests / np.maximum(valids, 1), test[both].sum() / valid[both].sum())

    @property
    def luck(self) -> np.ndarray:
        """The share of each user's held-out rows that fell to the test, over the share that a calibrator expects.

        It learned from users with a validation row, so it expects more than the usual share where rows are few.
        """
        test, usual = self.test.pairs.counts, self.ratios / (1 + self.ratios)
        held_out = np.maximum(self.valid.pairs.counts + test, 1)
        return test / held_out / usual * (1 - usual**held_out)

    @cached_property
    def is_measured(self) -> np.ndarray:
        """For each user, whether they have a validation row, or most users with about as many training rows have."""
        has_row = self.valid.pairs.counts > 0
        kinds = np.frexp(self.train.pairs.counts)[1]  # 0, 1, 2 to 3, 4 to 7 rows and so on
        return has_row | (np.bincount(kinds, has_row) > np.bincount(kinds) / 2)[kinds]

    def plan(
        self,
        threshold: float | None,
        user_keys: np.ndarray,
        seed: int,
        modes: tuple[str, str],
        valid_users: int | None,
        allows_repeats: bool = False,
    ) -> Plan:
        """`modes` are the candidates at validation and at test. Validation knows nothing of the test rows."""
        if self.is_of_next_items:
            event = AsNextItem(None, self.is_measured, allows_repeats, self.odds_factor)
            valid = Fold(self.train, self.valid, event, threshold, user_keys, (seed, 0), modes[0])
            test = Fold(
                self.train.followed_by(self.valid),
                self.test,
                event,
                threshold,
                user_keys,
                (seed, 1),
                modes[1],
            )
            return Plan(stopping=replace(valid, most_users=valid_users), calibration=valid, test=test)
        at_validation = AmongValidationRows(self.ratios, self.is_measured, allows_repeats)
        at_test = AmongTestRows(self.ratios, self.is_measured, allows_repeats, self.odds_factor)
        valid = Fold(self.train, self.valid, at_validation, threshold, user_keys, (seed, 0), modes[0])
        test = Fold(self.history, self.test, at_test, threshold, user_keys, (seed, 1), modes[1], self.valid)
        return Plan(stopping=replace(valid, most_users=valid_users), calibration=valid, test=test)
