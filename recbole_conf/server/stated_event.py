"""Saying what the confidences of one answer are the chance of."""

import time
from functools import cached_property

from recbole_conf.core.clock import DAY, date_of, span_in_words
from recbole_conf.server.schemas import StatedEvent
from recbole_conf.serving import wording
from recbole_conf.serving.fitted import Fitted

_STRANGER = "The run knows nothing of this user, who gets the most popular items."
_UNMEASURED = (
    "The confidence is null: it was not measured for a user like this one. "
    "In a forecast, a history of several events needs their timestamps."
)
_NOT_A_FORECAST = (
    "The confidence is null: this run's is not the chance of what users do next. "
    "Train with --horizon for that, or start the server with --held_out for this run's own figure."
)


class Statements:
    """`latest` is the time of the last event that a request added to a history, on the run's clock."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._kind = str(wording.event_record(fitted)["kind"])
        self._horizon, self._as_of = fitted.recommender.event.horizon, fitted.split.history.as_of

    def of_list(self, is_measured: bool, latest: float | None, n_skipped: int) -> StatedEvent:
        if not is_measured:
            sentence = _UNMEASURED
        elif self._horizon and self._as_of is not None and latest is not None and latest > self._as_of:
            sentence = wording.about_lists(self._fitted, latest)
        else:
            sentence = self._about_new_items
        return self._stated(sentence, latest, n_skipped)

    def of_popular_list(self, n_skipped: int) -> StatedEvent:
        sentence = f"{_STRANGER} {wording.about_strangers(self._fitted)}"
        if self._horizon and self._as_of is not None and self._fitted.history_calibration.of_popular:
            sentence += f" That time is the {span_in_words(self._horizon)} after {date_of(self._as_of)}."
        return self._stated(sentence, None, n_skipped)

    def of_list_without_confidence(self, is_stranger: bool, n_skipped: int) -> StatedEvent:
        return self._stated(
            f"{_STRANGER} {_NOT_A_FORECAST}" if is_stranger else _NOT_A_FORECAST, None, n_skipped
        )

    def of_pairs(self, by_history: bool, n_skipped: int) -> StatedEvent:
        fitted = self._fitted
        if fitted.recommender.ratings:
            event = self._stated(wording.about_ratings(fitted), None, n_skipped)
            return event.model_copy(update={"kind": "rating"})
        if by_history and self._horizon:
            return self._stated(wording.about_new_items(fitted, by_history), None, n_skipped)
        return self._stated(wording.about_lists(fitted), None, n_skipped)

    @cached_property
    def _about_new_items(self) -> str:
        return wording.about_new_items(self._fitted)

    def _stated(self, sentence: str, latest: float | None, n_skipped: int) -> StatedEvent:
        start, days, has_passed = None, None, False
        if self._horizon and self._as_of is not None:
            start, days = max(self._as_of, latest or self._as_of), self._horizon / DAY
            if time.time() > start + self._horizon and (staleness := wording.staleness(self._fitted)):
                has_passed = True
                sentence += f" {staleness if start == self._as_of else 'That time has passed.'}"
        return StatedEvent(
            kind=self._kind,
            sentence=sentence,
            as_of=None if start is None else date_of(start),
            horizon_days=days,
            horizon_passed=has_passed,
            skipped_events=n_skipped,
        )
