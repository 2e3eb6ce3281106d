"""Scores and confidences of given pairs."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_conf.core.arrays import Columns
from recbole_conf.core.errors import UserError
from recbole_conf.io.table import Table
from recbole_conf.serving.fitted import Fitted

PairSource: TypeAlias = pd.DataFrame | Iterable[tuple[object, object]] | str | PathLike[str]

_PAIRS_AT_ONCE = 200_000


def predictions(fitted: Fitted, pairs: PairSource, **reading: object) -> Iterator[pd.DataFrame]:
    """A block of rows at a time; at least one, so that the columns are known."""
    names, is_first = fitted.dataset.vocabularies, True
    for block in _pair_blocks(fitted.settings.flat(), pairs, reading):
        for start in range(0, max(len(block), is_first), _PAIRS_AT_ONCE):
            ids, is_first = block.iloc[start : start + _PAIRS_AT_ONCE].reset_index(drop=True), False
            users, items = names.users.numbers(ids.user_id), names.items.numbers(ids.item_id)
            columns = (_ratings if fitted.recommender.ratings else _scores)(fitted, users, items)
            yield ids.assign(**columns, known=(users > 0) & (items > 0))


def _pair_blocks(
    trained: Mapping[str, object], pairs: PairSource, reading: Mapping[str, object]
) -> Iterator[pd.DataFrame]:
    if isinstance(pairs, str | PathLike):
        pairs = Path(pairs).expanduser()
    elif not isinstance(pairs, pd.DataFrame):
        rows: list[Any] = list(pairs)
        if any(isinstance(row, str) or np.shape(row) != (2,) for row in rows):
            raise UserError(
                "pairs must be a frame, a file, or a list such as [('ann', 'alien'), ('bo', 'up')]."
            )
        pairs = pd.DataFrame(rows, columns=["user_id", "item_id"], dtype=object)
    settings = {**trained, "layout": "auto", "encoding": None, "field_separator": "\t", **reading}
    fields = [str(settings["USER_ID_FIELD"]), str(settings["ITEM_ID_FIELD"])]
    try:
        table = Table(pairs, settings, fields, [])
    except UserError:  # the training data's own names are not there, but the usual ones may be
        fields = ["user_id", "item_id"]
        table = Table(pairs, settings | {"USER_ID_FIELD": fields[0], "ITEM_ID_FIELD": fields[1]}, fields, [])
    for block in table.blocks():
        yield block[fields].set_axis(["user_id", "item_id"], axis=1)
    yield pd.DataFrame(columns=["user_id", "item_id"])


def _ratings(fitted: Fitted, users: np.ndarray, items: np.ndarray) -> Columns:
    """A pair with an unknown id gets the model's own mean and std, and nothing else."""
    assert fitted.recommender.ratings is not None
    distinct, rows = np.unique(users, return_inverse=True)
    estimates = fitted.recommender.ratings.predict(fitted.split.train.queries(distinct), rows, items)
    prior, is_known = {"mean": estimates.raw.mean, "std": estimates.raw.std}, (users > 0) & (items > 0)
    return {
        name: np.where(is_known, values, prior.get(name, np.nan))
        for name, values in estimates.columns().items()
    }


def _scores(fitted: Fitted, users: np.ndarray, items: np.ndarray) -> Columns:
    """A pair with an unknown id gets a mean score, and no confidence."""
    columns = {name: np.full(len(users), np.nan) for name in ("score", "raw_confidence", "confidence")}
    if (has_user := users > 0).any():
        distinct, rows = np.unique(users[has_user], return_inverse=True)
        found = fitted.recommender.predict(fitted.split.train.queries(distinct), rows, items[has_user])
        for name in columns.keys() & found.keys():
            columns[name][has_user] = found[name]
    if not has_user.all():
        columns["score"][~has_user] = fitted.mean_scores[items[~has_user]]
    columns["raw_confidence"][items == 0] = columns["confidence"][items == 0] = np.nan
    return columns
