"""Scores from a table of `user_id item_id score`, with `as_of` if they were made at several moments."""

import logging
from os import PathLike

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.clock import in_seconds
from recbole_conf.data.events import Events
from recbole_conf.data.files import columns
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.table import Table, readable
from recbole_conf.model.given_scores import ScoredPairs

logger = logging.getLogger(__name__)


class ScoreTable:
    """`moments` are the distinct times of `as_of` in seconds, ascending; none without that column."""

    def __init__(self, source: pd.DataFrame | str | PathLike[str], settings: Settings) -> None:
        origin = readable(source)
        self.files = [origin.path.absolute()] if isinstance(origin, InputFile) else []
        table = _opened(origin, settings, ["score"])
        if columns.matches(table.names, "as_of", None):
            table = _opened(origin, settings, ["score", "as_of"])
        self.rows = rows = table.read().rename(
            columns=dict(zip(table.ids, ("user_id", "item_id"), strict=True))
        )
        if rows.empty:
            raise UserError(f"The scores in {table.name} have no rows.")
        for column in rows.columns.intersection(["score", "as_of"]):
            if len(gaps := rows.index[rows[column].isna()]):
                raise UserError(
                    f"{table.place} {gaps[0]}: {column} is NaN or empty, as in {len(gaps):,} rows in all. "
                    "Leave out the pairs that have no score."
                )
        self.moments: tuple[float, ...] = ()
        if "as_of" in rows:
            if (seconds := in_seconds(rows.as_of.to_numpy(float), settings.data.time_unit)) is None:
                raise UserError(
                    "The scores' as_of are not plainly dates. Say what they count, as in --time_unit=days."
                )
            rows["as_of"], self.moments = seconds, tuple(np.unique(seconds).tolist())

    def __call__(self, names: Catalogues, history: Events) -> ScoredPairs:
        rows = self.rows if history.as_of is None else self.rows[self.rows.as_of == history.as_of]
        scored = scored_pairs(rows, names)
        if unknown := len(rows) - len(scored.pairs):
            logger.info(
                "Left out %d of %d scores: they repeat a row, or the data lacks their user or item.",
                unknown,
                len(rows),
            )
        return scored


def scored_pairs(rows: pd.DataFrame, names: Catalogues) -> ScoredPairs:
    """Those of known users and items, from a frame with ids as text."""
    events = names.known_events(names.respelt(rows), "user_id", "item_id", "score")
    scored = pd.DataFrame({"user": events.users, "item": events.items, "score": events.ratings})
    if len(events.pairs) < len(events):
        scored = scored.drop_duplicates()
        if len(twice := scored[scored.duplicated(["user", "item"])]):
            raise UserError(
                f"User '{names.users.ids[twice.user.iloc[0]]}' and item '{names.items.ids[twice.item.iloc[0]]}' "
                "have two different scores. If they were made at different times, give those in a column as_of."
            )
    return ScoredPairs.of(
        scored.user.to_numpy(), scored.item.to_numpy(), scored.score.to_numpy(), events.shape
    )


def _opened(origin: InputFile | pd.DataFrame, settings: Settings, wanted: list[str]) -> Table:
    """The ids are looked for under their names in the rows, and then under the usual ones."""
    reading = settings.flat() | {
        "RATING_FIELD": "score",
        "TIME_FIELD": "as_of",
        "layout": "auto",
        "columns": None,
    }
    try:
        return Table(
            origin, FileForm.of(reading), [settings.data.USER_ID_FIELD, settings.data.ITEM_ID_FIELD], wanted
        )
    except UserError:
        reading |= {"USER_ID_FIELD": "user_id", "ITEM_ID_FIELD": "item_id"}
    try:
        return Table(origin, FileForm.of(reading), ["user_id", "item_id"], wanted)
    except UserError as error:
        cause = str(error).removesuffix(" RATING_FIELD names the column to read.")
        raise UserError(f"The scores need the columns user_id, item_id and score. {cause}") from error
