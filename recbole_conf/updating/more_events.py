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
from recbole_conf.core.vocabulary import Vocabularies
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import (
    as_events,
    on_the_runs_clock,
    read_events,
    require_plausible_ratings,
)
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.splitting.split import Split

logger = logging.getLogger(__name__)

_FEW_ROWS = 20  # which may well all be of new items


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
        if fitted.settings.data.linked_items_only:  # a new item has no place in the run's graph
            rows = rows[is_known_item]

        kept = rows[rows.passes]
        names = Vocabularies(
            fitted.names.users.extended(kept.user_id), fitted.names.items.extended(kept.item_id)
        )
        split = old.widened((len(names.users), len(names.items)))
        given = as_events(
            rows, names.users.numbers(rows.user_id), names.items.numbers(rows.item_id), split.train
        )
        passes = rows.passes.to_numpy()
        added = given.take(passes).not_in(Events.joined(*split.parts.values()))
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


def _require_plausible_times(fitted: Fitted, rows: pd.DataFrame, name: str) -> None:
    """A forecast looks ahead from the last event, so one mistyped year would make every user seem long gone."""
    history, horizon = fitted.split.history, fitted.recommender.event.horizon or 0
    if "timestamp" not in rows or rows.timestamp.isna().any():
        raise UserError(f"A forecast needs the time of every event, and {name} lacks some.")
    moments = np.unique(np.fmax(np.r_[history.as_of, rows.timestamp], history.as_of or 0))
    earlier = np.unique(np.asarray(history.times))
    longest = max(horizon, 3 * np.diff(earlier[len(earlier) // 2 :]).max(initial=0))
    if len(pauses := np.flatnonzero(np.diff(moments) > longest)):
        start, end = map(date_of, moments[pauses[0] : pauses[0] + 2])
        raise UserError(
            f"Nothing happens from {start} to {end}. Add the events of that time to {name}, or mend its later times."
        )
