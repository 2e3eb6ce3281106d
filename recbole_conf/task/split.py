"""Training, validation and test rows, as the settings divide them."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import scrambled
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.data.loading import note_repeats
from recbole_conf.task import splitters
from recbole_conf.task.splitters import Order, Splitter

logger = logging.getLogger(__name__)

CANNOT_MOVE_ROWS = (
    "min_item_train_rows cannot move the rows of a ready-made split, or of a test of next items. "
    "Set it to None; drop_unseen_items leaves such rows out."
)


@dataclass(frozen=True)
class Split:
    """Attributes:
    fixes_counts: Whether a user's number of rows decides how many fall in each part.
    is_exchangeable: Whether held-out rows fall to validation or to test by chance.
    left_out: Pairs of known users and items that a filter removed. The users have had them all the same.
    is_refitted: Whether the model that is tested has learned the validation rows too.
    """

    train: Events
    valid: Events
    test: Events
    fixes_counts: bool
    is_exchangeable: bool
    left_out: Events | None = None
    is_refitted: bool = False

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


def split_source(source: Dataset, settings: Settings) -> tuple[Dataset, Split]:
    """The dataset of the training rows alone, with one row for each pair, and the split."""
    data, evaluation = settings.data, settings.evaluation
    # Were the latest row of a pair kept, a repeat after a cut in time would erase the event before it.
    keep = data.rm_dup_inter or (
        None if data.repeatable else "first" if evaluation.eval_args.is_in_time else "last"
    )
    dataset = source.prepared(keep)
    if not data.repeatable:
        note_repeats(dataset.n_repeats, len(source.inter_feat))
    events = dataset.events()
    order = _order(events, dataset.catalogues, settings)
    splitter = _splitter(settings, dataset)
    if evaluation.first_event_trains:
        if not order.by_time or data.benchmark_filename:
            raise UserError("first_event_trains needs eval_args.order=TO, and no ready-made split.")
        splitter = splitters.AfterFirstEvent(splitter)
    if evaluation.min_item_train_rows:
        if data.benchmark_filename:
            raise UserError(CANNOT_MOVE_ROWS)
        splitter = splitters.WithItemsTrained(splitter, evaluation.min_item_train_rows)
    split = Split.of(events, splitter, order, evaluation.drop_unseen_items)
    if data.val_interval or evaluation.drop_unseen_items:
        had = dataset.catalogues.known_events(source.inter_feat, *source.event_fields[:3])
        kept = split.train.pairs | split.valid.pairs | split.test.pairs
        split = replace(split, left_out=had.take(~kept.contains(had.users, had.items)))
    counts = (*(size - 1 for size in events.shape), *map(len, split.parts.values()))
    logger.info(
        "%s: %d users, %d items; %d training, %d validation and %d test rows.", settings.dataset, *counts
    )
    return dataset.holding(
        split.train
        if keep and not data.event_kinds
        else split.train.take(split.train.one_for_each_pair("last"))
    ), split


def _order(events: Events, names: Catalogues, settings: Settings) -> Order:
    by_time, seed = settings.evaluation.eval_args.order == "TO", settings.run.seed
    if not by_time or settings.data.ties == "file":
        return Order(by_time, seed)
    if tied := int(pd.DataFrame({0: events.users, 1: splitters.required_times(events)}).duplicated().sum()):
        logger.info(
            "%d rows have the time of another of their user's. The seed orders them; --ties=file would not.",
            tied,
        )
    of_pairs = scrambled(names.users.keys, seed)[events.users] ^ names.items.keys[events.items]
    return Order(by_time, seed, scrambled(of_pairs, 0))


def _splitter(settings: Settings, dataset: Dataset) -> Splitter:
    rule, group_by = settings.evaluation.eval_args.split, settings.evaluation.eval_args.group_by
    if settings.evaluation.pool_held_out_rows:
        if not rule.RS or group_by != "user" or settings.data.benchmark_filename:
            raise UserError(
                "pool_held_out_rows needs eval_args with an RS split and group_by user, and no ready-made split."
            )
        return splitters.ByPooledRatio(rule.RS)
    if len(dataset.location.tables) == 2:  # training and validation rows, and none to test on
        return splitters.ReadyMade([*dataset.file_size_list, 0], ())
    if settings.data.benchmark_filename:
        return splitters.ReadyMade(dataset.file_size_list, rule.RS[:2] or [8, 1])
    if rule.LS:
        return splitters.LeaveOneOut(rule.LS)
    if rule.KF:
        return splitters.KFold(*rule.KF)
    if rule.AT:
        return splitters.AtDates(rule.AT, settings.data.time_unit)
    if rule.TS:
        return splitters.AtOneMoment(rule.TS)
    return splitters.ByRatio(rule.RS) if group_by == "user" else splitters.ByOverallRatio(rule.RS)
