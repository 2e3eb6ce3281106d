"""From the events of a request to the rows that a file of the same events would give."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from recbole_conf.core.clock import PLAINLY_DATED, date_of
from recbole_conf.core.errors import UserError
from recbole_conf.io.times import as_numbers
from recbole_conf.io.values import kind_weights
from recbole_conf.server.schemas import SentEvent
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import on_the_runs_clock, require_plausible_ratings

_NAME, _PLACE = "the history", "history, event"


def history_rows(fitted: Fitted, users: Sequence[str], events: Sequence[SentEvent]) -> pd.DataFrame:
    """As `Asked.with_events` takes them. `users` has an id for each event."""
    fitted.require_histories()
    ratings = _ratings(fitted, events)
    rows = pd.DataFrame(
        {
            "user_id": pd.Series(fitted.names.users.respelt(np.array(users, object)), dtype=object),
            "item_id": pd.Series([event.item_id for event in events], dtype=object),
            "rating": ratings,
            "timestamp": _times(fitted, events),
            "passes": _passes(fitted, ratings),
        }
    )
    require_plausible_ratings(fitted, rows, _NAME)
    return rows[ratings != 0] if fitted.settings.data.event_kinds else rows


def _ratings(fitted: Fitted, events: Sequence[SentEvent]) -> np.ndarray:
    """Or the weights of the events' kinds, which take their place."""
    if not (kinds := fitted.settings.data.event_kinds):
        if any(event.kind is not None for event in events):
            raise UserError("This run has no event_kinds, so an event of the history takes no kind.")
        return np.array([event.rating for event in events], float)
    if any(event.kind is None or event.rating is not None for event in events):
        raise UserError(f"Each event of the history needs a kind ({', '.join(kinds)}) and no rating.")
    return kind_weights(pd.Series([event.kind for event in events], dtype=object), kinds, _PLACE).to_numpy()


def _times(fitted: Fitted, events: Sequence[SentEvent]) -> np.ndarray:
    """On the run's clock; NaN for an event with no time."""
    history, moments = fitted.split.history, [event.timestamp for event in events]
    if history.times is None:
        return np.full(len(events), np.nan)
    numbers = np.array([moment if isinstance(moment, float) else np.nan for moment in moments])
    dates = np.array([moment.timestamp() if isinstance(moment, datetime) else np.nan for moment in moments])
    if not np.isnan(dates).all() and not PLAINLY_DATED[0] <= history.last_time < PLAINLY_DATED[1]:
        raise UserError(
            "This run's times are not seconds since 1970. Give each timestamp as a number like them."
        )
    if ((dates < PLAINLY_DATED[0]) | (dates >= PLAINLY_DATED[1])).any():
        raise UserError(f"A timestamp of {_NAME} is not between {' and '.join(map(date_of, PLAINLY_DATED))}.")
    if not np.isnan(numbers).all():
        if np.nanmax(numbers) > 20 * np.nanmin(numbers):  # only then can seconds be mixed with milliseconds
            as_numbers(pd.Series(numbers, name="timestamp"), None, _PLACE)
        numbers = on_the_runs_clock(fitted, pd.DataFrame({"timestamp": numbers}), _NAME).timestamp.to_numpy()
    return np.where(np.isnan(dates), numbers, dates)


def _passes(fitted: Fitted, ratings: np.ndarray) -> np.ndarray:
    """Whether the run's `val_interval` keeps each event."""
    data, passes = fitted.settings.data, np.ones(len(ratings), bool)
    for field in data.val_interval or ():
        if field == data.TIME_FIELD or not fitted.dataset.is_of_events(field):
            continue
        if field != data.RATING_FIELD or np.isnan(ratings).all():
            raise UserError(f"This run keeps events by their {field}, which the history does not have.")
        passes = fitted.dataset.passes(field, pd.Series(ratings))
    return passes
