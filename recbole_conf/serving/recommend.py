"""Lists of items that users have not had, with or without a promised precision."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.io.values import tokens, unwrapped
from recbole_conf.serving import wording
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.promise import FORECAST_REMEDY, promise, require_confidence
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count, Share

logger = logging.getLogger(__name__)

_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "known"]


def recommendations(
    fitted: Fitted,
    users: object = None,
    k: int = 10,
    min_confidence: float | None = None,
    min_precision: float | None = None,
    risk: float = 0.1,
    held_out: bool = False,
) -> Iterator[pd.DataFrame]:
    """The lists of a block of users at a time, in the order asked for."""
    k, vocabulary = checked(Count, k, "k"), fitted.dataset.vocabularies.users
    threshold = _threshold(fitted, k, min_confidence, min_precision, risk, held_out)
    if is_withheld := fitted.is_held_out_of_timed_data and not held_out:
        logger.warning(
            "confidence is empty: this run's is not the chance of what users do next. %s", FORECAST_REMEDY
        )
    else:
        logger.info("%s", wording.about_new_items(fitted))
    ids = vocabulary.ids[1:] if users is None else _user_ids(users)
    numbers = vocabulary.numbers(vocabulary.respelt(ids))
    if len(unknown := ids[numbers == 0]):
        fate = "the most popular items" if threshold is None else "no list, since their confidence is unknown"
        logger.warning(
            "%d users are not in the data, such as '%s'. They get %s.", len(unknown), unknown[0], fate
        )
    for block in fitted.recommender.blocks(len(ids)):
        lists = _lists(fitted, ids[block], numbers[block], k)
        if is_withheld:
            lists["confidence"] = np.nan
        yield lists if threshold is None else lists[lists.confidence >= threshold]


def _threshold(
    fitted: Fitted,
    k: int,
    min_confidence: float | None,
    min_precision: float | None,
    risk: float,
    held_out: bool,
) -> float | None:
    if min_confidence is not None and min_precision is not None:
        raise UserError("Give min_confidence or min_precision, not both: the second chooses the first.")
    if min_precision is not None:
        logger.info("%s", promised := promise(fitted, min_precision, k, risk, held_out))
        return promised.threshold
    if min_confidence is not None:
        require_confidence(fitted, held_out)
        return checked(Share, min_confidence, "min_confidence")
    return None


def _user_ids(users: object) -> np.ndarray:
    if isinstance(users, pd.DataFrame):
        if "user_id" not in users:
            raise UserError("A frame of users needs a column user_id.")
        users = users["user_id"]
    users = unwrapped(users)
    listed = [users] if isinstance(users, str) or not isinstance(users, Iterable) else list(users)
    if not len(ids := tokens(pd.Series(listed, dtype=object)).dropna().unique()):
        raise UserError("users is empty. Leave it out to recommend for all users.")
    return ids


def _lists(fitted: Fitted, ids: np.ndarray, numbers: np.ndarray, k: int) -> pd.DataFrame:
    parts = []
    if len(known := np.flatnonzero(numbers)):
        found = fitted.recommender.recommend(fitted.split.history.queries(numbers[known]), k, fitted.hidden)
        parts.append(pd.DataFrame(found | {"row": known[found["row"]]}))
    if len(unknown := np.flatnonzero(numbers == 0)):
        popular = fitted.most_popular[:k]
        rows, places = np.divmod(np.arange(len(unknown) * len(popular)), len(popular))
        parts.append(pd.DataFrame({"row": unknown[rows], "item": popular[places], "rank": places + 1}))
    lists = pd.concat(parts).sort_values("row", kind="stable")
    item_ids = fitted.dataset.vocabularies.items.ids[lists["item"]]
    return lists.assign(user_id=ids[lists.row], item_id=item_ids, known=numbers[lists.row] > 0).reindex(
        columns=_COLUMNS
    )
