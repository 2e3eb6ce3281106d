"""Reading events that come after a run was made."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from recbole_conf.core.clock import in_seconds, ticks_a_second
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.io import values
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.user_tables import TableSource, open_table

_LAST_SECOND = 2.5e11


def read_events(
    fitted: Fitted, source: TableSource, reading: Mapping[str, object]
) -> tuple[pd.DataFrame, str]:
    """The rows under the usual column names, with `passes` where `val_interval` keeps one; and the table's name."""
    data, dataset = fitted.settings.data, fitted.dataset
    filtered = [field for field in data.val_interval or () if dataset.is_of_events(field)]
    filtered = [field for field in filtered if field != data.TIME_FIELD]  # which only ended the run's data
    further = [field for field in filtered if field not in dataset.event_fields]
    table, usual = open_table(source, fitted.settings, ["rating", "timestamp", *further], reading)
    rows = fitted.names.respelt(table.read().rename(columns=usual))
    if rows.empty:
        raise UserError(f"{table.name} has no events.")
    if "timestamp" in rows and rows.timestamp.isna().all():
        rows = rows.drop(columns="timestamp")

    trained_names = dict(
        zip(dataset.event_fields, ("user_id", "item_id", "rating", "timestamp"), strict=True)
    )
    passes = np.ones(len(rows), bool)
    for field in filtered:
        if (name := trained_names.get(field, field)) not in rows:
            raise UserError(f"This run keeps rows by their {field}, but {table.name} has no such column.")
        is_number = field in dataset.float_like_fields
        passes &= dataset.passes(field, values.numbers(rows[name], table.place) if is_number else rows[name])
    return rows.assign(passes=passes), table.name


def on_the_runs_clock(fitted: Fitted, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """A forecast's times are in seconds. Any other run has them in the unit in which its own were written."""
    history = fitted.split.history
    if history.times is None or "timestamp" not in rows or rows.timestamp.isna().all():
        return rows
    if history.as_of is None:
        own, given = ticks_a_second(history.last_time), ticks_a_second(rows.timestamp.max())
        return rows.assign(timestamp=rows.timestamp * own / given) if own and given and own != given else rows
    if (seconds := in_seconds(rows.timestamp.to_numpy(float), fitted.settings.data.time_unit)) is None:
        raise UserError(f"The times of {name} are not dates, as those of the run's data are.")
    if np.nanmax(np.abs(seconds)) > _LAST_SECOND:
        raise UserError(f"A time of {name} lies beyond the year 9999. Write all in one unit.")
    return rows.assign(timestamp=seconds)


def require_plausible_ratings(fitted: Fitted, rows: pd.DataFrame, name: str) -> None:
    """A rating model would take a rating on another scale at its word."""
    if (predictor := fitted.recommender.ratings) is None or "rating" not in rows:
        return
    scale = predictor.features.scale
    margin = 1e-6 if scale.has_levels else scale.span / 4
    if (is_off := (rows.rating < scale.low - margin) | (rows.rating > scale.high + margin)).any():
        raise UserError(
            f"There is the rating {rows.rating[is_off].iloc[0]:g} in {name}, "
            f"and the run's lie from {scale.low:g} to {scale.high:g}."
        )


def read_history(fitted: Fitted, source: TableSource, reading: Mapping[str, object]) -> pd.DataFrame:
    """As `Asked.with_events` takes it."""
    fitted.require_histories()
    rows, name = read_events(fitted, source, reading)
    require_plausible_ratings(fitted, rows, name)
    return on_the_runs_clock(fitted, rows, name)


def as_events(
    fitted: Fitted, rows: pd.DataFrame, users: np.ndarray, items: np.ndarray, like: Events
) -> Events:
    """With the columns of the run's own events. One with no time is taken as of the run's last moment."""

    def column(name: str, own: np.ndarray | None, missing: float) -> np.ndarray | None:
        values = rows[name].to_numpy(float) if name in rows else np.full(len(rows), np.nan)
        return None if own is None else np.where(np.isnan(values), missing, values)

    now = fitted.last_time if like.as_of is None else like.as_of
    ratings = column("rating", like.ratings, 1.0 if like.are_weights else np.nan)
    times = column("timestamp", like.times, now)
    return Events(users, items, ratings, times, like.shape, {}, like.as_of, like.are_weights)


def without_repeats(fitted: Fitted, later: Events, earlier: Events) -> Events:
    """Those of `later` that a held-out run would have kept, had it read them with `earlier`."""
    data = fitted.settings.data
    if later.as_of is not None or later.times is None or data.repeatable or data.event_kinds:
        return later
    is_repeat = earlier.pairs.contains(later.users, later.items)
    if (
        not fitted.split.is_of_next_items
    ):  # a new rating counts, but not one that the run has read and dropped
        return later.take(~(is_repeat & (later.times < fitted.last_time)))
    later = later.take(~is_repeat)
    in_time = later.take(np.argsort(np.asarray(later.times), kind="stable"))
    return in_time.take(in_time.one_for_each_pair("first"))
