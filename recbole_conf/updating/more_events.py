"""A run's events with later ones added."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_conf.core.clock import date_of
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.core.vocabulary import Vocabularies, Vocabulary
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import (
    as_events,
    on_the_runs_clock,
    read_events,
    require_plausible_ratings,
    without_repeats,
)
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.splitting.split import Split

logger = logging.getLogger(__name__)

_FEW_ROWS = 20  # which may well all be of new items
_STRAY_EVENTS = 5


@dataclass(frozen=True)
class MoreEvents:
    """Attributes:
    names: The run's ids, and after them the new ones.
    split: The run's, with the new events among its training rows.
    added: Those events.
    """

    old: Fitted
    names: Vocabularies
    split: Split
    added: Events

    @classmethod
    def read(cls, fitted: Fitted, source: TableSource, reading: Mapping[str, object]) -> MoreEvents:
        rows, name = read_events(fitted, source, reading)
        require_plausible_ratings(fitted, rows, name)
        rows, old = on_the_runs_clock(fitted, rows, name), fitted.split
        if old.history.as_of is not None:
            _require_plausible_times(fitted, rows, name)
        is_known_item = fitted.names.items.numbers(rows.item_id) > 0
        if len(rows) > _FEW_ROWS and not is_known_item.any():
            raise UserError(
                f"The run knows no item of {name}, such as '{rows.item_id.iloc[0]}'. "
                f"Its own are written like '{fitted.names.items.ids[1]}'."
            )
        _require_same_spelling(fitted.names.users, rows.user_id, name)
        if fitted.settings.data.linked_items_only:  # a new item has no place in the run's graph
            rows = rows[is_known_item]

        kept = rows[rows.passes]
        names = Vocabularies(
            fitted.names.users.extended(kept.user_id), fitted.names.items.extended(kept.item_id)
        )
        split = old.widened((len(names.users), len(names.items)))
        given = as_events(
            fitted, rows, names.users.numbers(rows.user_id), names.items.numbers(rows.item_id), split.train
        )
        passes = rows.passes.to_numpy()
        earlier = Events.joined(*split.parts.values())
        added = without_repeats(fitted, given.take(passes).not_in(earlier), earlier)
        if added.as_of is not None:
            added = replace(added, as_of=float(np.max(np.asarray(added.times), initial=added.as_of)))
        left_out = given.take(~passes & (given.users > 0) & (given.items > 0))
        split = replace(
            split,
            train=split.train.followed_by(added),
            left_out=Events.joined(split.left_out, left_out) if len(left_out) else split.left_out,
        )
        more = cls(fitted, names, split, added)
        logger.info(
            "Added %d events, with %d new users and %d new items. %d were there already, or were sent twice.",
            *more.counts().values(),
            len(kept) - len(added),
        )
        return more

    def counts(self) -> dict[str, int]:
        return {
            "events": len(self.added),
            "new_users": len(self.names.users) - len(self.old.names.users),
            "new_items": len(self.names.items) - len(self.old.names.items),
        }


def _require_same_spelling(users: Vocabulary, ids: pd.Series, name: str) -> None:
    """Known users in another letter case would all pass for new ones, and the old ones for gone."""
    if len(ids) > _FEW_ROWS and not users.numbers(ids).any():
        own = {one.casefold(): one for one in users.ids[1:]}
        if len(twins := ids[ids.str.casefold().isin(own)]) > len(ids) / 2:
            raise UserError(
                f"The run knows no user of {name}, such as '{twins.iloc[0]}'. "
                f"Its own are written like '{own[twins.iloc[0].casefold()]}'."
            )


def _require_plausible_times(fitted: Fitted, rows: pd.DataFrame, name: str) -> None:
    """A forecast looks ahead from the last event and takes rates since the first, so one mistyped date moves all."""
    history, horizon = fitted.split.history, fitted.recommender.event.horizon or 0
    if "timestamp" not in rows or rows.timestamp.isna().any():
        raise UserError(f"A forecast needs the time of every event, and {name} lacks some.")
    own, times = np.unique(np.asarray(history.times)), rows.timestamp.to_numpy()
    usual_pause = 3 * np.diff(own[len(own) // 2 :]).max(initial=0)
    before, after = np.r_[own[0], times[times < own[0]]], np.r_[history.as_of, times[times > history.as_of]]
    for moments in (np.sort(before), np.sort(after)):
        limits = np.full(len(moments) - 1, max(horizon, usual_pause))
        if len(moments) > _FEW_ROWS:  # a few stray events are suspect after a shorter silence
            limits[-_STRAY_EVENTS:] = max(horizon / 4, usual_pause)
        if len(pauses := np.flatnonzero(np.diff(moments) > limits)):
            start, end = map(date_of, moments[pauses[0] : pauses[0] + 2])
            raise UserError(
                f"Nothing happens from {start} to {end}. Add the events of that time to {name}, "
                "or mend its times that lie beyond the silence."
            )
