"""Rows of a user's own log that are not what they seem: those of guests, and events of several kinds."""

import logging

import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.files.table import MOST_KINDS, Table
from recbole_conf.data.files.values import NOTHING

logger = logging.getLogger(__name__)

_GUEST_MARKERS = {
    *NOTHING,
    "undefined",
    "(not set)",
    "\\n",
    "#n/a",
    "-",
    "?",
}
_GUEST_MARKERS |= {"0", "-1", "0.0", "-1.0", "00000000-0000-0000-0000-000000000000"}
_FEWEST_GUEST_ROWS = 20
_OF_RATINGS = {"rate", "rated", "rating", "review"}


def require_one_kind(table: Table) -> None:
    """Of a table that has been read. A view, or a removal from the cart, would else count as a purchase does."""
    kinds = sorted(table.kinds.values())
    if len(kinds) > 1 and table.settings.RATING_FIELD in table.places and _OF_RATINGS & table.kinds.keys():
        logger.warning(
            "%s is read as ratings, in which rows of any kind count: %s.", table.name, ", ".join(kinds)
        )
    elif 1 < len(kinds) <= MOST_KINDS:
        example = ", ".join(f"{kind}: {'hit' if kind == kinds[0] else 0.3}" for kind in kinds)
        raise UserError(
            f"{table.name} has events of several kinds: {', '.join(kinds)}. Say which are hits, in the form "
            f'--event_kinds="{{{example}}}" when you train, with hide for a kind that rules its item out. '
            "Or add --event_kinds=all if every event is a hit."
        )


def require_times_of_events(rows: pd.DataFrame, table: Table) -> None:
    """Dates that were found by their values alone may be a user's or an item's, such as those of the last login."""
    if (name := table.guessed_time) is None:
        return
    time = table.settings.TIME_FIELD
    for field, whose in zip(table.ids, ("user", "item"), strict=True):
        if (
            rows[field].nunique() < len(rows) / 2
            and rows.groupby(field, observed=True)[time].nunique().max() == 1
        ):
            raise UserError(
                f"In {table.name}, '{name}' has one date for each {whose}, so it may not be the events' time. "
                f'Add --TIME_FIELD=None to go without times, or --TIME_FIELD="{name}" if it is.'
            )


def without_guests(rows: pd.DataFrame, field: str, table: Table) -> pd.DataFrame:
    """`field` has the users. A marker such as NA, with far more rows than any user, is refused unless it is named."""
    if (guests := table.settings.guests) is not None:
        if (is_guest := rows[field].isin(guests)).any():
            logger.warning("Left out %d rows of %s, which are of guests.", is_guest.sum(), table.name)
        return rows[~is_guest] if is_guest.any() else rows
    counts = rows[field].value_counts().head(len(_GUEST_MARKERS) + 1)
    ids = counts.index.astype(str).str.lower()
    is_marker = ids.isin(_GUEST_MARKERS) | ids.str.match("guest|anon|unknown")
    if is_marker.all():  # there is no user to compare with
        return rows
    if len(busy := counts[is_marker & (counts > max(2 * counts[~is_marker].max(), _FEWEST_GUEST_ROWS))]):
        listed = ",".join(f"'{marker}'" for marker in busy.index)
        raise UserError(
            f"In {table.name}, {busy.iloc[0]:,} rows have the user '{busy.index[0]}', which looks like a marker for "
            f'guests. Add --guests="[{listed}]" to leave them out, or --guests=[] if it is one person.'
        )
    return rows
