"""One run's answers to requests. They are plain values in the shapes of `schemas`, which spares checking them."""

from contextlib import suppress

import numpy as np
import pandas as pd

from recbole_conf.core.arrays import Columns
from recbole_conf.core.errors import UserError
from recbole_conf.server.schemas import Health, ListedItem, ListRequest, PairsRequest, SentEvent, SentPair
from recbole_conf.server.sent_history import history_rows
from recbole_conf.server.stated_event import Statements
from recbole_conf.serving.asked import Asked
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.given_ids import item_mask
from recbole_conf.serving.predict import predictions_of
from recbole_conf.serving.recommend import list_rules, lists_of
from recbole_conf.serving.titles import titles_of

_NOBODY = ""  # the id of no user


class Answers:
    """Args:
    digest: What tells this run from others.
    held_out: For a held-out run of timed data, give its confidence, although that is no forecast.
    """

    def __init__(self, fitted: Fitted, digest: str, held_out: bool) -> None:
        self._fitted, self._digest, self._held_out = fitted, digest, held_out
        self._statements = Statements(fitted)

    def recommend(self, request: ListRequest) -> dict[str, object]:
        fitted, user = self._fitted, request.user or _NOBODY
        allowed = self._allowed(request)
        rules = list_rules(fitted, request.k, allowed, request.min_confidence, held_out=self._held_out)
        rows = (
            history_rows(fitted, [user] * len(request.history), request.history) if request.history else None
        )
        if rows is None or rows.empty:
            asked, latest = Asked.by_id(fitted, np.array([user], object)), None
        else:
            asked, latest = Asked.with_events(fitted, rows), self._latest(rows)
        lists = lists_of(fitted, asked, rules)

        [(_, recommender)] = asked.cases(fitted)
        if not rules.shows_confidence:
            event = self._statements.of_list_without_confidence(recommender is None, asked.n_skipped)
        elif recommender is None:
            event = self._statements.of_popular_list(asked.n_skipped)
        else:
            event = self._statements.of_list(bool(recommender.calibrators), latest, asked.n_skipped)
        if fitted.titles:
            lists["title"] = np.array(titles_of(fitted, lists["item_id"]), object)
        shown = {name: lists[name] for name in ListedItem.model_fields if name in lists}
        return {"event": event, "items": _records(shown)}

    def predict(self, request: PairsRequest) -> dict[str, object]:
        fitted, by_history = self._fitted, None
        if request.history:
            rows = history_rows(fitted, [event.user_id for event in request.history], request.history)
            by_history = None if rows.empty else Asked.with_events(fitted, rows)
        users = np.array([pair.user_id for pair in request.pairs], object)
        items = np.array([pair.item_id for pair in request.pairs], object)
        columns = {"user_id": users, "item_id": items} | predictions_of(fitted, users, items, by_history)
        event = self._statements.of_pairs(by_history is not None, by_history.n_skipped if by_history else 0)
        return {"event": event, "predictions": _records(columns)}

    def health(self) -> Health:
        event = self._statements.of_pairs(by_history=False, n_skipped=0)
        return Health(
            status="ok",
            model=self._fitted.spec.name,
            run=self._digest,
            as_of=event.as_of,
            horizon_passed=event.horizon_passed,
        )

    def warm(self) -> None:
        """Answer one request of each sort, so that no caller waits for what is built at its first use."""
        fitted, history = self._fitted, self._fitted.split.history
        user, item = fitted.names.users.ids[history.users[0]], fitted.names.items.ids[history.items[0]]
        self.recommend(ListRequest.model_construct(user=user))
        self.recommend(ListRequest.model_construct())
        pairs = [SentPair.model_construct(user_id=one, item_id=item) for one in (user, _NOBODY)]
        self.predict(PairsRequest.model_construct(pairs=pairs))
        if kinds := fitted.settings.data.event_kinds:
            event = SentEvent.model_construct(
                item_id=item, kind=next(kind for kind in kinds if kinds[kind] == "hit")
            )
        else:
            rating = np.nan if history.ratings is None else float(history.ratings[0])
            event = SentEvent.model_construct(item_id=item, rating=rating)
        with suppress(UserError):  # the run takes no history
            self.recommend(ListRequest.model_construct(user=user, history=[event]))

    def _allowed(self, request: ListRequest) -> np.ndarray | None:
        if request.items is None and request.exclude is None:
            return None
        only, never = (
            None if ids is None else self._fitted.names.items.found(np.array(ids, object))
            for ids in (request.items, request.exclude)
        )
        return item_mask(self._fitted, only, never)

    def _latest(self, rows: pd.DataFrame) -> float | None:
        """For a forecast, the time of the last event that joins the history."""
        if not self._fitted.recommender.event.horizon:
            return None
        is_known = self._fitted.names.items.found(rows["item_id"].to_numpy(object)) > 0
        times = rows["timestamp"].to_numpy()[is_known & rows["passes"].to_numpy()]
        return None if np.isnan(times).all() else float(np.nanmax(times))


def _records(columns: Columns) -> list[dict[str, object]]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
