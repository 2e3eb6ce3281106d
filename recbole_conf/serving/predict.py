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
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.user_tables import open_table
from recbole_conf.settings.sections import Settings

PairSource: TypeAlias = pd.DataFrame | Iterable[tuple[object, object]] | str | PathLike[str]

logger = logging.getLogger(__name__)

_PAIRS_AT_ONCE = 200_000


def predictions(fitted: Fitted, pairs: PairSource, **reading: object) -> Iterator[pd.DataFrame]:
    """A block of rows at a time; at least one, so that the columns are known."""
    names, is_first = fitted.dataset.vocabularies, True
    logger.info("%s", (wording.about_ratings if fitted.recommender.ratings else wording.about_lists)(fitted))
    for block in _pair_blocks(fitted.settings, pairs, reading):
        for start in range(0, max(len(block), is_first), _PAIRS_AT_ONCE):
            ids, is_first = block.iloc[start : start + _PAIRS_AT_ONCE].reset_index(drop=True), False
            spelt = names.respelt(ids)
            users, items = names.users.numbers(spelt.user_id), names.items.numbers(spelt.item_id)
            columns = (_ratings if fitted.recommender.ratings else list_confidences)(fitted, users, items)
            yield ids.assign(**columns, known=(users > 0) & (items > 0))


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


def _ratings(fitted: Fitted, users: np.ndarray, items: np.ndarray) -> Columns:
    """A pair with an unknown id gets the model's own mean and std, and nothing else."""
    assert fitted.recommender.ratings is not None
    distinct, rows = np.unique(users, return_inverse=True)
    estimates = fitted.recommender.ratings.predict(fitted.split.history.queries(distinct), rows, items)
    prior, is_known = {"mean": estimates.raw.mean, "std": estimates.raw.std}, (users > 0) & (items > 0)
    return {
        name: np.where(is_known, values, prior.get(name, np.nan))
        for name, values in estimates.columns().items()
    }


def list_confidences(fitted: Fitted, users: np.ndarray, items: np.ndarray) -> Columns:
    """A pair with an unknown id gets a mean score, and no confidence."""
    columns = {name: np.full(len(users), np.nan) for name in ("score", "raw_confidence", "confidence")}
    if (has_user := users > 0).any():
        distinct, rows = np.unique(users[has_user], return_inverse=True)
        found = fitted.recommender.predict(fitted.split.history.queries(distinct), rows, items[has_user])
        for name in columns.keys() & found.keys():
            columns[name][has_user] = found[name]
    if not has_user.all():
        columns["score"][~has_user] = fitted.mean_scores[items[~has_user]]
    columns["raw_confidence"][items == 0] = columns["confidence"][items == 0] = np.nan
    if fitted.recommender.event.horizon:  # it was never measured whether a user takes an item again
        columns["confidence"][fitted.hidden.contains(users, items)] = np.nan
    return columns
