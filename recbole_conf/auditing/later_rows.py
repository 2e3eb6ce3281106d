"""Reading an audit's events, and choosing those that the run's confidence is about."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from recbole_conf.core.clock import date_of, in_seconds, span_in_words
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import on_the_runs_clock, read_events
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.splitting.backtest import Later, step_of
from recbole_conf.splitting.folds import Fold
from recbole_conf.splitting.later_events import AmongLaterEvents

logger = logging.getLogger(__name__)

_LEAST_SLACK, _MOST_SLACK = 0.02, 0.1  # of the horizon, by which the events may start late or end early
_LONGEST_PAUSE = 1 / 3  # of the horizon


def read_later_rows(
    fitted: Fitted, source: TableSource, reading: Mapping[str, object], reads_times: bool
) -> pd.DataFrame:
    """The rows that come after the run's data and pass its `val_interval`, under the usual column names."""
    rows, name = read_events(fitted, source, reading)
    if not reads_times:
        rows = rows.drop(columns="timestamp", errors="ignore")
    if "rating" not in rows and fitted.settings.evaluation.lowest_hit is not None:
        raise UserError(f"This run counts a hit by its rating, but {name} has no ratings.")
    if "timestamp" in rows and fitted.split.history.times is not None:
        rows = _after_the_run(fitted, rows, name)
    _require_known_ids(fitted, rows, name)
    rows = rows[rows.passes]
    return _next_rows(fitted, rows, name) if fitted.split.is_of_next_items else rows


def _next_rows(fitted: Fitted, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Each user's first event that the run would have kept, if it is a hit."""
    if "timestamp" not in rows:
        raise UserError(f"Each user's next item is the first in time, so {name} needs a column of times.")
    if not fitted.recommender.event.allows_repeats:
        pairs = fitted.names.users.numbers(rows.user_id), fitted.names.items.numbers(rows.item_id)
        rows = rows[~fitted.hidden.contains(*pairs)]
    rows = rows.sort_values("timestamp", kind="stable").drop_duplicates("user_id")
    threshold = fitted.settings.evaluation.lowest_hit
    return rows if threshold is None else rows[rows.rating >= threshold]


def _require_known_ids(fitted: Fitted, rows: pd.DataFrame, name: str) -> None:
    names = fitted.names
    for kind, vocabulary in (("user", names.users), ("item", names.items)):
        if not vocabulary.numbers(ids := rows[f"{kind}_id"]).any():
            raise UserError(
                f"The run knows no {kind} of {name}, such as '{ids.iloc[0]}'. "
                f"Its own are written like '{vocabulary.ids[1]}'."
            )


def fold_of(fitted: Fitted, rows: pd.DataFrame) -> Fold:
    """The run's history, with those rows as its outcomes."""
    history, names, event = fitted.split.history, fitted.names, fitted.recommender.event
    ratings = rows.rating.to_numpy(float) if "rating" in rows else None
    events = Events(
        names.users.numbers(rows.user_id),
        names.items.numbers(rows.item_id),
        ratings,
        None,
        history.shape,
        are_weights=history.are_weights,
    )
    later = AmongLaterEvents(event.horizon, history.pairs.counts > 0, event.allows_repeats)
    threshold = fitted.settings.evaluation.lowest_hit
    return Later(events, pd.factorize(rows.item_id)[0], pd.factorize(rows.user_id)[0]).fold(
        history, later, threshold, names.users.keys, fitted.held_out
    )


def _after_the_run(fitted: Fitted, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    horizon, end, unit = (
        fitted.recommender.event.horizon,
        fitted.split.history.as_of,
        fitted.settings.data.time_unit,
    )
    written = rows.timestamp.to_numpy(float)
    if missing := int(np.isnan(written).sum()):
        raise UserError(
            f"{missing} rows of {name} have no time, so it is unknown whether they come after the run's data."
        )
    times = in_seconds(written, unit)
    if horizon and end is not None:
        if times is None:
            raise UserError(f"The times of {name} are not dates, as those of the run's data are.")
        _require_cover(times, end, horizon, step_of(np.asarray(fitted.split.history.times)), name)
        is_later = (times > end) & (times <= end + horizon)
    elif fitted.split.is_of_next_items:
        history, own_last = fitted.split.history, np.full(len(fitted.names.users), -np.inf)
        np.fmax.at(own_last, history.users, np.asarray(history.times))
        moments = on_the_runs_clock(fitted, rows, name).timestamp.to_numpy()
        if not (is_later := moments > own_last[fitted.names.users.numbers(rows.user_id)]).any():
            raise UserError(f"No event of {name} comes after its user's last one in the run's data.")
    else:
        own = np.concatenate([np.asarray(part.times, float) for part in fitted.split.parts.values()])
        own_seconds = in_seconds(own, unit)
        is_later = (
            written > np.nanmax(own)
            if times is None or own_seconds is None
            else times > np.nanmax(own_seconds)
        )
        if not is_later.any():
            raise UserError(f"No event of {name} comes after the last one of the run's data.")
    if not is_later.all():
        logger.info("%d of %d events lie in the period that is audited.", is_later.sum(), len(rows))
    return rows[is_later]


def _require_cover(times: np.ndarray, start: float, horizon: float, step: float, name: str) -> None:
    if lack := why_not_covered(times, start, horizon, step):
        raise UserError(
            f"The forecast is for the {span_in_words(horizon)} from {date_of(start)} to {date_of(start + horizon)}. "
            f"The events of {name} do not cover that horizon: {lack}. "
            "Give all of its events; earlier and later ones may be there too."
        )


def why_not_covered(times: np.ndarray, start: float, horizon: float, step: float) -> str | None:
    """Missing days would pass for misses. `step` is what the times move by, such as a day."""
    end = start + horizon
    inside = np.unique(times[(times > start) & (times <= end)])
    slack = np.clip(np.diff(inside).max(initial=0), _LEAST_SLACK * horizon, _MOST_SLACK * horizon)
    moments = np.r_[start, inside, end]
    longest = np.diff(moments).argmax()
    if times.min() > start + max(slack, step) or times.max() < end - slack:
        return f"they run from {date_of(times.min())} to {date_of(times.max())}"
    if not len(inside) or moments[longest + 1] - moments[longest] > max(_LONGEST_PAUSE * horizon, step):
        return f"there is none between {date_of(moments[longest])} and {date_of(moments[longest + 1])}"
    return None
