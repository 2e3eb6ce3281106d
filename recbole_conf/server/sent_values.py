"""Reading the ids and the events of an HTTP request, to the rows that a file of the same events would give."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.clock import PLAINLY_DATED, date_of
from recbole_conf.data.files.times import read_times
from recbole_conf.data.files.values import as_likes, kind_weights
from recbole_conf.recommender.asked import Asked
from recbole_conf.recommender.reader import PairBlock, Reader
from recbole_conf.server.schemas import SentEvent, SentPair, SentUserEvent

_NAME, _PLACE = "the history", "history, event"


class SentValues(Reader):
    """They are checked already, and name no file. An unknown id is no mistake here, and nothing is logged."""

    def asked(self, users: Sequence[str] | None, history: Sequence[SentEvent] | None) -> Asked:
        """An event is of the user that it names, or else of the only one of `users`."""
        if history:
            self.recommender.setup.require_histories()
            owners = [
                event.user_id if isinstance(event, SentUserEvent) else str(users and users[0])
                for event in history
            ]
            if not (rows := self._rows(owners, history)).empty:
                return Asked.with_events(self.recommender, rows)
        return Asked.by_id(self.recommender, np.array(users or (), object))

    def pairs(self, source: Sequence[SentPair]) -> Iterator[PairBlock]:
        yield {
            name: np.array([getattr(pair, name) for pair in source], object)
            for name in ("user_id", "item_id")
        }

    def item_numbers(self, source: Sequence[str], name: str) -> np.ndarray:
        return self.data.items.found(np.array(source, object))

    def _rows(self, users: Sequence[str], events: Sequence[SentEvent]) -> pd.DataFrame:
        ratings = self._ratings(events)
        rows = pd.DataFrame(
            {
                "user_id": pd.Series(self.data.users.respelt(np.array(users, object)), dtype=object),
                "item_id": pd.Series([event.item_id for event in events], dtype=object),
                "rating": ratings,
                "timestamp": self._times(events),
                "passes": self._passes(ratings),
            }
        )
        self.require_plausible(ratings, _NAME)
        return rows[ratings != 0] if self.task.settings.data.event_kinds else rows

    def _ratings(self, events: Sequence[SentEvent]) -> np.ndarray:
        """Or the weights of the events' kinds, which take their place."""
        if not (kinds := self.task.settings.data.event_kinds):
            if any(event.kind is not None for event in events):
                raise UserError("This run has no event_kinds, so an event of the history takes no kind.")
            ratings = pd.Series([event.rating for event in events], dtype=float)
            return (as_likes(ratings) if self.task.settings.data.signed_ratings else ratings).to_numpy()
        if any(event.kind is None or event.rating is not None for event in events):
            raise UserError(f"Each event of the history needs a kind ({', '.join(kinds)}) and no rating.")
        return kind_weights(
            pd.Series([event.kind for event in events], dtype=object), kinds, _PLACE
        ).to_numpy()

    def _times(self, events: Sequence[SentEvent]) -> np.ndarray:
        """On the run's clock; NaN for an event with no time."""
        history, moments = self.task.history, [event.timestamp for event in events]
        if history.times is None:
            return np.full(len(events), np.nan)
        numbers = np.array([moment if isinstance(moment, float) else np.nan for moment in moments])
        dates = np.array(
            [moment.timestamp() if isinstance(moment, datetime) else np.nan for moment in moments]
        )
        if not np.isnan(dates).all() and not PLAINLY_DATED[0] <= history.last_time < PLAINLY_DATED[1]:
            raise UserError(
                "This run's times are not seconds since 1970. Give each timestamp as a number like them."
            )
        if ((dates < PLAINLY_DATED[0]) | (dates >= PLAINLY_DATED[1])).any():
            raise UserError(
                f"A timestamp of {_NAME} is not between {' and '.join(map(date_of, PLAINLY_DATED))}."
            )
        if not np.isnan(numbers).all():
            # Only then can seconds be mixed with milliseconds.
            if np.nanmax(numbers) > 20 * np.nanmin(numbers):
                read_times(pd.Series(numbers, name="timestamp"), _PLACE)
            numbers = self.task.on_clock(numbers, _NAME)
        self.require_near(times := np.where(np.isnan(dates), numbers, dates), _NAME)
        return times

    def _passes(self, ratings: np.ndarray) -> np.ndarray:
        """Whether the run's `val_interval` keeps each event."""
        passes = np.ones(len(ratings), bool)
        for field in self.filtered_fields():
            if field != self.task.settings.data.RATING_FIELD or np.isnan(ratings).all():
                raise UserError(f"This run keeps events by their {field}, which the history does not have.")
            passes = self.data.dataset.passes(field, pd.Series(ratings))
        return passes
