"""Timed data as it was known at any moment."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.chance import scrambled
from recbole_conf.core.clock import in_seconds
from recbole_conf.core.events import Events
from recbole_conf.core.logs import errors_only
from recbole_conf.core.vocabulary import Vocabularies, Vocabulary
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.backtest import Backtest, Later, start_of
from recbole_conf.splitting.folds import Fold
from recbole_conf.splitting.later_events import AmongLaterEvents


@dataclass(frozen=True)
class Snapshot:
    """What was known at a moment, filtered and numbered as if the data had ended there.

    Attributes:
        dataset: One row for each pair, which is what a model is fitted on.
        history: Every event of those users and items, repeats included, with times in seconds.
        left_out: Their pairs that `val_interval` removed. The users have had them all the same.
    """

    dataset: Dataset
    history: Events
    left_out: Events | None


@dataclass(frozen=True)
class Window:
    """The dataset at a cut-off, and the fold of the horizon that follows."""

    dataset: Dataset
    fold: Fold


class EventLog:
    """All events in time order, whatever their order in the file. Those with no time come last.

    Args:
        end: The moment of the forecast, if that is not the last event's. Nothing later is used.
    """

    def __init__(
        self, source: Dataset, seconds: np.ndarray, settings: Settings, end: float | None = None
    ) -> None:
        self.source, self.settings = source, settings
        rows = source.inter_feat
        (users, user_ids), (items, item_ids) = (
            pd.factorize(rows[field].to_numpy(object), sort=True) for field in source.event_fields[:2]
        )
        self.names = Vocabularies(Vocabulary.padded(user_ids), Vocabulary.padded(item_ids))
        # One user's events of one moment are in an order that no id and no line number shows through.
        of_pairs = (
            scrambled(self.names.users.keys, settings.run.seed)[users + 1] ^ self.names.items.keys[items + 1]
        )
        ties = () if settings.data.ties == "file" else (scrambled(of_pairs, 0),)
        self.order = np.lexsort((*ties, users, seconds))
        ratings = rows[source.rating_field].to_numpy() if source.rating_field in rows else None
        shape = len(user_ids) + 1, len(item_ids) + 1
        self.events = Events(
            users + 1, items + 1, ratings, seconds, shape, are_weights=bool(settings.data.event_kinds)
        ).take(self.order)
        self.seconds = seconds[self.order]
        self.start, self.last = start_of(seconds), float(np.nanmax(seconds))
        self.end = self.last if end is None else end

    def at_end(self) -> Snapshot:
        """Only here do the events with no time count, as if they were the oldest."""
        untimed, timed = np.flatnonzero(np.isnan(self.seconds)), np.flatnonzero(self.seconds <= self.end)
        return self._snapshot(np.r_[untimed, timed], self.end)

    def window(self, cut_off: float, horizon: float) -> Window:
        with errors_only():
            known = self._snapshot(np.flatnonzero(self.seconds <= cut_off), cut_off)
        names = known.dataset.vocabularies
        rows = self.events.take(
            (self.seconds > cut_off) & (self.seconds <= min(cut_off + horizon, self.end) + 1e-6)
        )
        fold = Later(self._renumbered(rows, names), rows.items, rows.users).fold(
            known.history,
            self.event_for(known.history, horizon),
            self.settings.evaluation.lowest_hit,
            names.users.keys,
            known.left_out,
        )
        if self.settings.evaluation.drop_unseen_items:
            fold = replace(fold, out_of_reach=None)
        return Window(known.dataset, fold)

    def event_for(self, history: Events, horizon: float) -> AmongLaterEvents:
        return AmongLaterEvents(horizon, history.pairs.counts > 0, self.settings.data.repeatable)

    def tables(self, backtest: Backtest) -> dict[str, pd.DataFrame]:
        """The parts of the log with their original ids, and their times as they were written."""
        written = self.source.inter_feat[self.source.time_field].to_numpy()[self.order]
        whole = self.names.frame(replace(self.events, times=written), is_compact=True)
        is_used = ~(self.seconds > self.end)
        return {name: whole[rows & is_used] for name, rows in backtest.parts(self.seconds).items()}

    def _snapshot(self, rows: np.ndarray, moment: float) -> Snapshot:
        events = self.events.take(rows)
        distinct = events.one_for_each_pair(self.settings.data.rm_dup_inter or "last")
        dataset = self.source.prepared(keep=None, rows=self.order[rows[distinct]])
        history = self._renumbered(events, dataset.vocabularies)
        history = history.take((history.users > 0) & (history.items > 0))
        times = np.fmax(np.asarray(history.times), self.start)  # also for a missing time
        history = replace(history, times=times, as_of=moment)
        return Snapshot(
            dataset.holding(dataset.events()), history, self._left_out(moment, dataset.vocabularies)
        )

    def _left_out(self, moment: float, names: Vocabularies) -> Events | None:
        if (rows := self.source.filtered_out) is None:
            return None
        seconds = in_seconds(rows[self.source.time_field].to_numpy(), self.settings.data.time_unit)
        if moment < max(self.end, self.last):
            rows = rows[:0] if seconds is None else rows[seconds <= moment]
        return names.known_events(rows, *self.source.event_fields[:3])

    def _renumbered(self, events: Events, names: Vocabularies) -> Events:
        users = np.r_[0, names.users.numbers(self.names.users.ids[1:])]
        items = np.r_[0, names.items.numbers(self.names.items.ids[1:])]
        shape = len(names.users), len(names.items)
        return replace(events, users=users[events.users], items=items[events.items], shape=shape)
