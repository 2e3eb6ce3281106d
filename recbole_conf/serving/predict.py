"""Scores and confidences of given pairs."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd

from recbole_conf.core.arrays import Columns
from recbole_conf.core.errors import UserError
from recbole_conf.io.values import unwrapped
from recbole_conf.serving import wording
from recbole_conf.serving.asked import Asked, asked_by_history
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.new_events import read_history
from recbole_conf.serving.user_tables import TableSource, open_table
from recbole_conf.settings.sections import Settings

PairSource: TypeAlias = pd.DataFrame | Iterable[tuple[object, object]] | str | PathLike[str]

logger = logging.getLogger(__name__)

_PAIRS_AT_ONCE = 200_000
_OF_LISTS = ("score", "raw_confidence", "confidence")
_OF_RATINGS = ("mean", "std", "raw_confidence", "confidence", "lower", "upper")


def predictions(
    fitted: Fitted,
    pairs: PairSource,
    history: TableSource | None = None,
    reading: Mapping[str, object] | None = None,
) -> Iterator[pd.DataFrame]:
    """A block of rows at a time; at least one, so that the columns are known. `reading` is of both tables."""
    by_history = (
        None if history is None else asked_by_history(fitted, read_history(fitted, history, reading or {}))
    )
    logger.info("%s", (wording.about_ratings if fitted.recommender.ratings else wording.about_lists)(fitted))
    is_first = True
    for block in _pair_blocks(fitted.settings, pairs, reading or {}):
        for start in range(0, max(len(block), is_first), _PAIRS_AT_ONCE):
            ids, is_first = block.iloc[start : start + _PAIRS_AT_ONCE].reset_index(drop=True), False
            users, items = ids.user_id.to_numpy(object), ids.item_id.to_numpy(object)
            yield ids.assign(**predictions_of(fitted, users, items, by_history))


def predictions_of(
    fitted: Fitted,
    user_ids: np.ndarray,
    item_ids: np.ndarray,
    by_history: Asked | None = None,
    of_lists: bool = False,
) -> Columns:
    """The columns that `predict` gives after the ids. Nothing is logged.

    Args:
        by_history: The users who are given by their events. Any other is looked up in the run.
        of_lists: Give the chance of a hit, even if the model predicts ratings.
    """
    of_ratings = fitted.recommender.ratings is not None and not of_lists
    columns = {name: np.full(len(user_ids), np.nan) for name in (_OF_RATINGS if of_ratings else _OF_LISTS)}
    spelt, items = fitted.names.users.respelt(user_ids), fitted.names.items.found(item_ids)
    rows = (
        np.full(len(spelt), -1) if by_history is None else pd.Index(by_history.ids, object).get_indexer(spelt)
    )
    others = np.flatnonzero(rows < 0)
    codes, distinct = pd.factorize(spelt[others], use_na_sentinel=False)
    groups = [
        (Asked.by_id(fitted, distinct), others, codes),
        (by_history, np.flatnonzero(rows >= 0), rows[rows >= 0]),
    ]
    for asked, pairs, owners in groups:
        if asked is not None and len(pairs):
            used, owners = np.unique(owners, return_inverse=True)
            for name, values in _of_pairs(fitted, asked[used], owners, items[pairs], of_ratings).items():
                columns[name][pairs] = values
    return columns | {"known": (fitted.names.users.numbers(spelt) > 0) & (items > 0)}


def _of_pairs(
    fitted: Fitted, asked: Asked, owners: np.ndarray, items: np.ndarray, of_ratings: bool
) -> Columns:
    """A user or an item of which nothing is known gets the model's prior, and no confidence."""
    columns = {name: np.full(len(items), np.nan) for name in (_OF_RATINGS if of_ratings else _OF_LISTS)}
    for users, recommender in asked.cases(fitted):
        pairs = np.flatnonzero(np.isin(owners, users))
        queries, rows = asked.queries[users], np.searchsorted(users, owners[pairs])
        is_known = (items[pairs] > 0) & (recommender is not None)
        if of_ratings:
            predictor = (recommender or fitted.recommender).ratings
            assert predictor is not None
            estimates = predictor.predict(queries, rows, items[pairs])
            found, prior = estimates.columns(), {"mean": estimates.raw.mean, "std": estimates.raw.std}
            is_known &= items[pairs] < fitted.dataset.item_num
        elif recommender is None:
            found, prior = {}, {"score": fitted.mean_scores[items[pairs]]}
        else:
            found = recommender.predict(queries, rows, items[pairs])
            prior = {"score": found["score"]}
        for name in columns:
            columns[name][pairs] = np.where(is_known, found.get(name, np.nan), prior.get(name, np.nan))
    if (
        fitted.recommender.event.horizon and not of_ratings
    ):  # it was never measured whether a user takes an item again
        columns["confidence"][asked.hidden.contains(asked.owners[owners], items)] = np.nan
    return columns


def _pair_blocks(
    trained: Settings, pairs: PairSource, reading: Mapping[str, object]
) -> Iterator[pd.DataFrame]:
    if not isinstance(pairs, str | PathLike | pd.DataFrame):
        rows = list(map(unwrapped, pairs))
        if not all(isinstance(row, list | tuple) and len(row) == 2 for row in rows):
            raise UserError(
                "pairs must be a frame, a file, or a list such as [('ann', 'alien'), ('bo', 'up')]."
            )
        pairs = pd.DataFrame(rows, columns=["user_id", "item_id"], dtype=object)
    table, usual = open_table(pairs, trained, [], reading)
    for block in table.blocks(needs_ids=False):
        yield block.rename(columns=usual)
    yield pd.DataFrame(columns=["user_id", "item_id"])
