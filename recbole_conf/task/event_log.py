"""Timed data as it was known at any moment."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_conf.config.patches import errors_only
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import scrambled
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.clock import in_seconds
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.task.backtest import Backtest, start_of
from recbole_conf.task.base import Task
from recbole_conf.task.later import LaterFold
from recbole_conf.task.split import Split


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
        self.names = Catalogues(Catalogue.padded(user_ids), Catalogue.padded(item_ids))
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

    def at_end(self) -> tuple[Data, Split]:
        """Only here do the events with no time count, as if they were the oldest."""
        untimed, timed = np.flatnonzero(np.isnan(self.seconds)), np.flatnonzero(self.seconds <= self.end)
        return self._snapshot(np.r_[untimed, timed], self.end)

    def at(self, cut_off: float) -> tuple[Data, Split]:
        """What was known then, filtered and numbered as if the data had ended there. Times are in seconds."""
        with errors_only():
            return self._snapshot(np.flatnonzero(self.seconds <= cut_off), cut_off)

    def fold(self, data: Data, task: Task) -> LaterFold:
        """The events of the task's period, as the outcomes of what `at` gave for its start."""
        period = task.period()
        assert period is not None
        is_later = (self.seconds > period.start) & (self.seconds <= min(period.end, self.end) + 1e-6)
        rows = self.events.take(is_later)
        rows = rows.take(task.is_outcome(rows.users, self.seconds[is_later]))
        fold = LaterFold.of(
            task, data.users.keys, self._renumbered(rows, data.names), (rows.users, rows.items)
        )
        return replace(fold, out_of_reach=None) if self.settings.evaluation.drop_unseen_items else fold

    def tables(self, backtest: Backtest) -> dict[str, pd.DataFrame]:
        """The parts of the log with their original ids, and their times as they were written."""
        written = self.source.inter_feat[self.source.time_field].to_numpy()[self.order]
        whole = self.names.frame(replace(self.events, times=written), is_compact=True)
        is_used = ~(self.seconds > self.end)
        return {name: whole[rows & is_used] for name, rows in backtest.parts(self.seconds).items()}

    def _snapshot(self, rows: np.ndarray, moment: float) -> tuple[Data, Split]:
        events = self.events.take(rows)
        distinct = events.one_for_each_pair(self.settings.data.rm_dup_inter or "last")
        dataset = self.source.prepared(keep=None, rows=self.order[rows[distinct]])
        history = self._renumbered(events, dataset.catalogues)
        history = history.take((history.users > 0) & (history.items > 0))
        times = np.fmax(np.asarray(history.times), self.start)  # also for a missing time
        history = replace(history, times=times, as_of=moment)
        left_out = self._left_out(moment, dataset.catalogues)  # which the users have had all the same
        return Data.of(dataset.holding(dataset.events()), history), Split.whole(history, left_out)

    def _left_out(self, moment: float, names: Catalogues) -> Events | None:
        if (rows := self.source.filtered_out) is None:
            return None
        seconds = in_seconds(rows[self.source.time_field].to_numpy(), self.settings.data.time_unit)
        if moment < max(self.end, self.last):
            rows = rows[:0] if seconds is None else rows[seconds <= moment]
        return names.known_events(rows, *self.source.event_fields[:3])

    def _renumbered(self, events: Events, names: Catalogues) -> Events:
        users = np.r_[0, names.users.numbers(self.names.users.ids[1:])]
        items = np.r_[0, names.items.numbers(self.names.items.ids[1:])]
        shape = len(names.users), len(names.items)
        return replace(events, users=users[events.users], items=items[events.items], shape=shape)
