"""Scores and confidences of given pairs."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.data.table import Table
from recbole_conf.errors import UserError
from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.evaluator.features import Profile
from recbole_conf.model.scorer import Scorer

_PAIRS_AT_ONCE, _PRIOR_USERS = 200_000, 256


def internal_ids(known: np.ndarray, ids: Any) -> np.ndarray:
    """Each id's number; 0, the padding, for one that the data did not have."""
    return pd.Index(known[1:], object).get_indexer(pd.Index(ids, object)) + 1


def predictions(evaluation: Evaluation, pairs: Any, **reading: Any) -> Iterator[pd.DataFrame]:
    """A block of rows at a time; at least one, so that the columns are known."""
    split, empty = evaluation.split, True
    for block in _pair_blocks(evaluation.config.final_config_dict, pairs, reading):
        for start in range(0, max(len(block), empty), _PAIRS_AT_ONCE):
            ids = block.iloc[start : start + _PAIRS_AT_ONCE].reset_index(drop=True)
            users, items = (
                internal_ids(split.user_ids, ids.user_id),
                internal_ids(split.item_ids, ids.item_id),
            )
            known, empty = (users > 0) & (items > 0), False
            columns = (_ratings if evaluation.ratings else _scores)(evaluation, users, items, known)
            yield ids.assign(**columns, known=known)


def _pair_blocks(trained: dict[str, Any], pairs: Any, reading: dict[str, Any]) -> Iterator[pd.DataFrame]:
    if isinstance(pairs, str | PathLike):
        pairs = Path(pairs).expanduser()
    elif not isinstance(pairs, pd.DataFrame):
        rows = list(pairs)
        if any(isinstance(row, str) or np.shape(row) != (2,) for row in rows):
            raise UserError(
                "pairs must be a frame, a file, or a list such as [('ann', 'alien'), ('bo', 'up')]."
            )
        pairs = pd.DataFrame(rows, columns=["user_id", "item_id"], dtype=object)
    settings: dict[str, Any] = (
        trained | {"layout": "auto", "encoding": None, "field_separator": "\t"} | reading
    )
    fields = [settings["USER_ID_FIELD"], settings["ITEM_ID_FIELD"]]
    try:
        table = Table(pairs, settings, fields, [])
    except UserError:  # the training data's own names are not there, but the usual ones may be
        fields = ["user_id", "item_id"]
        table = Table(pairs, settings | {"USER_ID_FIELD": fields[0], "ITEM_ID_FIELD": fields[1]}, fields, [])
    for block in table.blocks():
        yield block[fields].set_axis(["user_id", "item_id"], axis=1)
    yield pd.DataFrame(columns=["user_id", "item_id"])


def _ratings(
    evaluation: Any, users: np.ndarray, items: np.ndarray, known: np.ndarray
) -> dict[str, np.ndarray]:
    forecasts = evaluation.ratings.forecasts(users, items)
    prior = {"mean": forecasts["raw_"].mean.numpy(), "std": forecasts["raw_"].std.numpy()}
    columns = evaluation.ratings.columns(forecasts)
    return {name: np.where(known, values, prior.get(name, np.nan)) for name, values in columns.items()}


def _scores(
    evaluation: Evaluation, users: np.ndarray, items: np.ndarray, known: np.ndarray
) -> dict[str, np.ndarray]:
    scorer, calibrator = evaluation.scorer(), evaluation.calibrators.get("")
    columns = {name: np.full(len(users), np.nan) for name in ("score", "raw_confidence", "confidence")}
    order = np.argsort(users, kind="stable")
    for block in scorer.blocks(np.unique(users[users > 0])):
        chosen = order[slice(*np.searchsorted(users[order], [block[0], block[-1] + 1]))]
        scores, rows = scorer.rows(block), np.searchsorted(block, users[chosen])
        profile = Profile(scorer, block, scores) if calibrator else None
        scores[:, 0] = scores[:, 1:].mean(dim=1)  # an unknown item's prior
        found = scores.cpu().numpy()[rows, items[chosen]]
        columns["score"][chosen] = found
        chosen, rows, found = (values[known[chosen]] for values in (chosen, rows, found))
        columns["raw_confidence"][chosen] = scorer.raw_confidence(users[chosen], items[chosen], found)
        if calibrator and profile:
            columns["confidence"][chosen] = calibrator.test_probability(
                profile.features(rows, items[chosen], found)
            )
    if (users == 0).any():
        columns["score"][users == 0] = _mean_scores(scorer)[items[users == 0]]
    return columns


def _mean_scores(scorer: Scorer) -> np.ndarray:
    """An unknown user's prior: each item's mean score over a fixed sample of users."""
    users = np.random.default_rng(0).permutation(np.flatnonzero(scorer.split.train.pairs.counts))[
        :_PRIOR_USERS
    ]
    means = np.sum(
        [scorer.rows(block).sum(dim=0).cpu().numpy() for block in scorer.blocks(users)], axis=0
    ) / len(users)
    return np.r_[means[1:].mean(), means[1:]]
