"""Lists of items that users have not had, with or without a promised precision."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from recbole_conf.cluster.workers import workers_at
from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import as_source, is_source
from recbole_conf.serving import wording
from recbole_conf.serving.asked import Asked, asked_by_history
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.given_ids import allowed_items, user_ids
from recbole_conf.serving.new_events import read_history
from recbole_conf.serving.promise import FORECAST_REMEDY, promise, require_confidence
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count, Share

logger = logging.getLogger(__name__)

_NUMBERS = ("score", "raw_confidence", "confidence")
_COLUMNS = pd.Index(["user_id", "item_id", "rank", *_NUMBERS, "known"])


@dataclass(frozen=True)
class ListRules:
    """Attributes:
    allowed: For each item, whether a list may hold it; None for all.
    threshold: The lowest confidence that is listed.
    shows_confidence: False where the run's figure is not of the event that these lists are about.
    """

    k: int
    allowed: np.ndarray | None = None
    threshold: float | None = None
    shows_confidence: bool = True


def recommendations(
    fitted: Fitted,
    users: object = None,
    k: int = 10,
    min_confidence: float | None = None,
    min_precision: float | None = None,
    risk: float = 0.1,
    held_out: bool = False,
    history: TableSource | None = None,
    items: object = None,
    exclude: object = None,
    reading: Mapping[str, object] | None = None,
    scheduler: str | None = None,
) -> Iterator[pd.DataFrame]:
    """The lists of a block of users at a time, in the order asked for. `Run.recommend` explains the arguments."""
    if history is not None and min_precision is not None:
        raise UserError(
            "A precision is promised for the run's own users. With a history, use min_confidence."
        )
    allowed = allowed_items(fitted, items, exclude, reading)
    rules = list_rules(fitted, k, allowed, min_confidence, min_precision, risk, held_out)
    asked = _asked(fitted, users, history, reading or {})
    _say_what_is_stated(fitted, asked, rules)
    served, expected, n_listed = 0, 0.0, 0
    blocks = list(fitted.recommender.blocks(len(asked.ids)))
    with workers_at(scheduler, _own_sources(fitted)) as workers:
        for lists in workers.map(partial(_lists_of_block, fitted, asked, rules), blocks):
            yield _frame(lists)
            if rules.threshold is not None:
                served, n_listed = served + len(pd.unique(lists["user_id"])), n_listed + len(lists["rank"])
                expected += lists["confidence"].sum()
    if rules.threshold is not None:
        logger.info(
            "%d of %d users got a list. Of the %d items listed, about %.*f should be hits.",
            served,
            len(asked.ids),
            n_listed,
            int(expected < 10),
            expected,
        )


def list_rules(
    fitted: Fitted,
    k: int,
    allowed: np.ndarray | None,
    min_confidence: float | None = None,
    min_precision: float | None = None,
    risk: float = 0.1,
    held_out: bool = False,
) -> ListRules:
    k, threshold = checked(Count, k, "k"), None
    if min_confidence is not None and min_precision is not None:
        raise UserError("Give min_confidence or min_precision, not both: the second chooses the first.")
    if min_precision is not None:
        logger.info("%s", promised := promise(fitted, min_precision, k, risk, held_out, allowed))
        threshold = promised.threshold
    elif min_confidence is not None:
        require_confidence(fitted, held_out)
        threshold = checked(Share, min_confidence, "min_confidence")
    return ListRules(k, allowed, threshold, held_out or not fitted.is_held_out_of_timed_data)


def lists_of(fitted: Fitted, asked: Asked, rules: ListRules) -> Columns:
    """The columns that `recommend` gives. Nothing is logged."""
    parts = []
    for rows, recommender in asked.cases(fitted):
        if recommender is None:
            found = _popular_lists(fitted, asked[rows], rules)
        else:
            found = recommender.recommend(
                asked.queries[rows], rules.k, asked.hidden, asked.owners[rows], rules.allowed
            )
        numbers = {name: found.get(name, np.full(len(found["row"]), np.nan)) for name in _NUMBERS}
        parts.append({"row": rows[found["row"]], "item": found["item"], "rank": found["rank"]} | numbers)
    lists = concatenate(parts)
    if not rules.shows_confidence:
        lists["confidence"][:] = np.nan
    kept = np.argsort(lists["row"], kind="stable")
    if rules.threshold is not None:
        kept = kept[lists["confidence"][kept] >= rules.threshold]
    rows = lists["row"][kept]
    ids = {"user_id": asked.ids[rows], "item_id": fitted.names.items.ids[lists["item"][kept]]}
    return (
        ids
        | {name: lists[name][kept] for name in ("rank", *_NUMBERS)}
        | {"known": asked.queries.users[rows] > 0}
    )


def _lists_of_block(fitted: Fitted, asked: Asked, rules: ListRules, block: slice) -> Columns:
    return lists_of(fitted, asked[block], rules)


def _own_sources(fitted: Fitted) -> list[str]:
    """The classes that the user gave in order to open the run. Only its folder names a loss or a metric."""
    model = [str(as_source(fitted.spec.source))] if fitted.spec.origin == "user" else []
    return [*model, *filter(is_source, fitted.settings.evaluation.calibration)]


def _frame(lists: Columns) -> pd.DataFrame:
    """Naming the columns afresh would take a tenth of the time of one user's list."""
    frame = pd.DataFrame(dict(enumerate(lists.values())), index=pd.RangeIndex(len(lists["rank"])), copy=False)
    frame.columns = _COLUMNS.copy()
    return frame


def _popular_lists(fitted: Fitted, asked: Asked, rules: ListRules) -> Columns:
    """Its confidence was measured for users with no history. One whose history the model cannot score gets none."""
    items, depth = fitted.popular.items, rules.k + asked.hidden.counts[asked.owners].max()
    places = (np.arange(len(items)) if rules.allowed is None else np.flatnonzero(rules.allowed[items]))[
        :depth
    ]
    is_open = ~asked.hidden.contains(
        np.repeat(asked.owners, len(places)), np.tile(items[places], len(asked.ids))
    )
    is_open = is_open.reshape(len(asked.ids), len(places))
    ranks = is_open.cumsum(axis=1)
    rows, listed = np.nonzero(is_open & (ranks <= rules.k))
    confidence = np.where(
        asked.queries.history.counts[rows] > 0, np.nan, fitted.popular_chances[places[listed]]
    )
    return {"row": rows, "item": items[places[listed]], "rank": ranks[rows, listed], "confidence": confidence}


def _asked(
    fitted: Fitted, users: object, history: TableSource | None, reading: Mapping[str, object]
) -> Asked:
    if history is None:
        return Asked.by_id(fitted, fitted.names.users.ids[1:] if users is None else user_ids(users))
    rows = read_history(fitted, history, reading)
    if users is not None:
        ids = fitted.names.users.respelt(user_ids(users))
        if len(absent := ids[~pd.Index(ids).isin(rows.user_id)]):
            raise UserError(f"Only the history's users get lists, and '{absent[0]}' is not among them.")
        rows = rows[rows.user_id.isin(ids)]
    return asked_by_history(fitted, rows)


def _say_what_is_stated(fitted: Fitted, asked: Asked, rules: ListRules) -> None:
    if not rules.shows_confidence:
        logger.warning(
            "confidence is empty: this run's is not the chance of what users do next. %s", FORECAST_REMEDY
        )
    elif logger.isEnabledFor(logging.INFO):
        logger.info("%s", wording.about_new_items(fitted, asked.by_history))
    if staleness := wording.staleness(fitted):
        logger.warning("%s", staleness)
    strangers: Iterable[np.ndarray] = (
        rows for rows, recommender in asked.cases(fitted) if recommender is None
    )
    for rows in strangers:
        logger.warning(
            "The run knows nothing of %d users, such as '%s'. They get the most popular items. %s",
            len(rows),
            asked.ids[rows[0]],
            wording.about_strangers(fitted) if rules.shows_confidence else "",
        )
