"""One run's answers to requests. They are plain values in the shapes of `schemas`, which spares checking them."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.arrays import Columns
from recbole_conf.data.clock import date_of, span_in_words
from recbole_conf.evaluator.agreement import Verdict, failure_in
from recbole_conf.recommender.lists import Lists
from recbole_conf.recommender.predictions import Predictions
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.recommender.request import Request
from recbole_conf.server.schemas import (
    Health,
    ListedItem,
    ListRequest,
    PairsRequest,
    SentEvent,
    SentPair,
    StatedEvent,
)
from recbole_conf.server.sent_values import SentValues

_NOBODY = ""  # the id of no user
_STRANGER = "The run knows nothing of this user, who gets the most popular items."
_UNMEASURED = (
    "The confidence is null: it was not measured for a user like this one. "
    "In a forecast, a history of several events needs their timestamps."
)
_NOT_A_FORECAST = (
    "The confidence is null: this run's is not the chance of what users do next. "
    "Train with --horizon for that, or start the server with --held_out for this run's own figure."
)


class Answers:
    """Args:
    verdicts: Those of the run's result.
    digest: What tells this run from others.
    held_out: For a held-out run of timed data, give its confidence, although that is no forecast.
    """

    def __init__(
        self, recommender: Recommender, verdicts: Mapping[str, Verdict], digest: str, held_out: bool
    ) -> None:
        self._recommender = recommender
        self._task = recommender.task
        self._verdicts = verdicts
        self._digest = digest
        self._held_out = held_out
        self._reader = SentValues(recommender)

    def recommend(self, body: ListRequest) -> dict[str, object]:
        """Every field of the body but the user is an option of a `Request`."""
        options = dict(body)
        request = Request(users=[options.pop("user") or _NOBODY], held_out=self._held_out, **options)
        answer = self._recommender.answer(request, self._reader)
        assert isinstance(answer, Lists)
        lists = answer.columns()
        shown = {name: lists[name] for name in ListedItem.model_fields if name in lists}
        return {"event": self._of_list(answer), "items": _records(shown)}

    def predict(self, body: PairsRequest) -> dict[str, object]:
        answer = self._recommender.answer(Request(**dict(body)), self._reader)
        assert isinstance(answer, Predictions)
        return {"event": self._of_pairs(answer), "predictions": _records(answer.columns())}

    def health(self) -> Health:
        period = self._task.period()
        return Health(
            status="ok",
            model=self._recommender.setup.spec.name,
            run=self._digest,
            as_of=date_of(period.start) if period else None,
            horizon_passed=bool(period and period.has_passed),
            verdict={subject: one["verdict"] for subject, one in self._verdicts.items()},
        )

    def warm(self) -> None:
        """Answer one request of each sort, so that no caller waits for what is built at its first use."""
        data, history = self._recommender.data, self._task.history
        user, item = data.users.ids[history.users[0]], data.items.ids[history.items[0]]
        self.recommend(ListRequest.model_construct(user=user))
        self.recommend(ListRequest.model_construct())
        pairs = [SentPair.model_construct(user_id=one, item_id=item) for one in (user, _NOBODY)]
        self.predict(PairsRequest.model_construct(pairs=pairs))
        if kinds := self._task.settings.data.event_kinds:
            event = SentEvent.model_construct(
                item_id=item, kind=next(kind for kind in kinds if kinds[kind] == "hit")
            )
        else:
            rating = np.nan if history.ratings is None else float(history.ratings[0])
            event = SentEvent.model_construct(item_id=item, rating=rating)
        for at_visit, events in ((False, [event]), (True, None), (True, [event])):
            with suppress(UserError):  # the run takes no history, or knows no visits
                self.recommend(ListRequest.model_construct(user=user, history=events, at_visit=at_visit))

    def _of_list(self, lists: Lists) -> StatedEvent:
        asked, recommender = lists.asked, lists.recommender
        [(_, scorer)] = asked.cases(recommender)
        if not lists.shows_confidence:
            return self._stated(lists, _NOT_A_FORECAST if scorer else f"{_STRANGER} {_NOT_A_FORECAST}")
        if scorer:
            sentence = scorer.task.about_new_items(asked.latest) if scorer.calibrators else _UNMEASURED
            return self._stated(lists, sentence, asked.latest)
        sentence = f"{_STRANGER} {recommender.about_strangers()}"
        if (period := self._task.period()) and recommender.calibration.of_popular:
            sentence += f" That time is the {span_in_words(period.length)} after {date_of(period.start)}."
        return self._stated(lists, sentence)

    def _of_pairs(self, answer: Predictions) -> StatedEvent:
        recommender, by_history = answer.recommender, bool(answer.asked and answer.asked.by_history)
        if recommender.scorer.ratings:
            return self._stated(answer, recommender.about_ratings()).model_copy(update={"kind": "rating"})
        return self._stated(answer, recommender.task.sentence(by_history=by_history))

    def _stated(self, answer: Lists | Predictions, sentence: str, latest: float | None = None) -> StatedEvent:
        """`latest` is the time of the last event, if a request added to a history."""
        period = self._task.period(latest)
        if failure := failure_in(self._verdicts, answer.subject):
            sentence += f" {failure}"
        if period and period.has_passed:
            is_the_runs = period == self._task.period()
            sentence += f" {self._recommender.staleness() if is_the_runs else 'That time has passed.'}"
        return StatedEvent(
            kind=answer.recommender.task.kind,
            sentence=sentence,
            as_of=date_of(period.start) if period else None,
            horizon_days=period.length / DAY if period else None,
            horizon_passed=bool(period and period.has_passed),
            skipped_events=answer.asked.n_skipped if answer.asked else 0,
        )


def _records(columns: Columns) -> list[dict[str, object]]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
