"""A run's events with later ones added."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.data import Data
from recbole_conf.data.events import Events
from recbole_conf.data.files.table import TableSource
from recbole_conf.recommender.asked import as_events
from recbole_conf.recommender.reader import FEW_ROWS, Reader
from recbole_conf.task.base import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MoreEvents:
    """Attributes:
    data: The run's, with the new events and ids after its own, and likewise `task`.
    added: Those events.
    counts: Of the new events, users and items.
    """

    data: Data
    task: Task
    added: Events
    counts: dict[str, int]

    @classmethod
    def read(cls, reader: Reader, source: TableSource) -> MoreEvents:
        (rows, name), old, task = reader.events_to_add(source), reader.data, reader.task
        task.check_update(rows, name)
        if len(rows) > FEW_ROWS:
            reader.require_known("item", rows.item_id, name)
        _require_same_spelling(old.users, rows.user_id, name)
        if task.settings.data.linked_items_only:  # a new item has no place in the run's graph
            rows = rows[old.items.numbers(rows.item_id) > 0]
        passes = rows.passes.to_numpy()
        users, items = old.users.extended(rows.user_id[passes]), old.items.extended(rows.item_id[passes])
        shape = len(users), len(items)
        given = as_events(task, rows, (users.numbers(rows.user_id), items.numbers(rows.item_id)), shape)
        earlier = replace(Events.joined(*task.split.parts.values()), shape=shape)
        added = task.without_repeats(given.take(passes).not_in(earlier), earlier)
        task = task.followed_by(added, left_out=given.take(~passes & (given.users > 0) & (given.items > 0)))

        counts = {
            "events": len(added),
            "new_users": len(users) - len(old.users),
            "new_items": len(items) - len(old.items),
        }
        logger.info(
            "Added %d events, with %d new users and %d new items. %d were there already, or were sent twice.",
            *counts.values(),
            passes.sum() - len(added),
        )
        return cls(
            Data(task.split.learned, users, items, old.dataset, is_ahead_of_model=True), task, added, counts
        )


def _require_same_spelling(users: Catalogue, ids: pd.Series, name: str) -> None:
    """Known users in another letter case would all pass for new ones, and the old ones for gone."""
    if len(ids) > FEW_ROWS and not users.numbers(ids).any():
        own = {one.casefold(): one for one in users.ids[1:]}
        if len(twins := ids[ids.str.casefold().isin(own)]) > len(ids) / 2:
            raise UserError(
                f"The run knows no user of {name}, such as '{twins.iloc[0]}'. "
                f"Its own are written like '{own[twins.iloc[0].casefold()]}'."
            )
