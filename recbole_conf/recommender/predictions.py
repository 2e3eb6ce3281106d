"""Scores and confidences of given pairs."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbole_conf.data.arrays import Columns, concatenate
from recbole_conf.recommender.asked import Asked
from recbole_conf.recommender.reader import PairBlock, Reader
from recbole_conf.recommender.request import Request
from recbole_conf.trainer.workers import HERE, Workers

if TYPE_CHECKING:
    from recbole_conf.recommender.recommender import Recommender

logger = logging.getLogger(__name__)

_OF_LISTS = ("score", "raw_confidence", "confidence")
_OF_RATINGS = ("mean", "std", "raw_confidence", "confidence", "lower", "upper")


class Predictions:
    """The answer to a request with pairs. `asked` are the users who are given by a history, if any."""

    def __init__(self, recommender: Recommender, request: Request, reader: Reader) -> None:
        self.recommender, self.blocks = recommender, reader.pairs(request.pairs)
        self.asked = None if request.history is None else reader.asked(None, request.history)

    @property
    def subject(self) -> str:
        """The key of the verdict on its confidence."""
        return "ratings" if self.recommender.scorer.ratings else self.recommender.task.subject

    def columns(self) -> Columns:
        """A row for each pair, in their order. Nothing is logged."""
        return concatenate([_ids(block) | self._predicted(block) for block in self.blocks])

    def frames(self, workers: Workers = HERE) -> Iterator[pd.DataFrame]:
        """A block of rows at a time, so that a file may be larger than the memory."""
        recommender = self.recommender
        sentence = recommender.task.sentence(by_history=self.asked is not None)
        logger.info("%s", recommender.about_ratings() if recommender.scorer.ratings else sentence)
        return (pd.DataFrame(block).assign(**self._predicted(block)) for block in self.blocks)

    def _predicted(self, block: PairBlock) -> Columns:
        user_ids, item_ids = _ids(block).values()
        return predicted(self.recommender, user_ids, item_ids, self.asked)


def _ids(block: PairBlock) -> Columns:
    return {name: np.asarray(block[name], object) for name in ("user_id", "item_id")}


def predicted(
    recommender: Recommender,
    user_ids: np.ndarray,
    item_ids: np.ndarray,
    by_history: Asked | None = None,
    of_lists: bool = False,
) -> Columns:
    """The columns that `predict` gives after the ids.

    Args:
        by_history: The users who are given by their events. Any other is looked up in the run.
        of_lists: Give the chance of a hit, even if the model predicts ratings.
    """
    data, of_ratings = recommender.data, recommender.scorer.ratings is not None and not of_lists
    columns = {name: np.full(len(user_ids), np.nan) for name in (_OF_RATINGS if of_ratings else _OF_LISTS)}
    spelt, items = data.users.respelt(user_ids), data.items.found(item_ids)
    rows = (
        np.full(len(spelt), -1) if by_history is None else pd.Index(by_history.ids, object).get_indexer(spelt)
    )
    others = np.flatnonzero(rows < 0)
    codes, distinct = pd.factorize(spelt[others], use_na_sentinel=False)
    groups = [
        (Asked.by_id(recommender, distinct), others, codes),
        (by_history, np.flatnonzero(rows >= 0), rows[rows >= 0]),
    ]
    for asked, pairs, owners in groups:
        if asked is not None and len(pairs):
            used, owners = np.unique(owners, return_inverse=True)
            for name, values in _of_pairs(recommender, asked[used], owners, items[pairs], of_ratings).items():
                columns[name][pairs] = values
    return columns | {"known": (data.users.numbers(spelt) > 0) & (items > 0)}


def _of_pairs(
    recommender: Recommender, asked: Asked, owners: np.ndarray, items: np.ndarray, of_ratings: bool
) -> Columns:
    """A user or an item of which nothing is known gets the model's prior, and no confidence."""
    columns = {name: np.full(len(items), np.nan) for name in (_OF_RATINGS if of_ratings else _OF_LISTS)}
    for users, scorer in asked.cases(recommender):
        pairs = np.flatnonzero(np.isin(owners, users))
        queries, rows = asked.queries[users], np.searchsorted(users, owners[pairs])
        is_known = (items[pairs] > 0) & (scorer is not None)
        if of_ratings:
            predictor = (scorer or recommender.scorer).ratings
            assert predictor is not None
            estimates = predictor.predict(queries, rows, items[pairs])
            found, prior = estimates.columns(), {"mean": estimates.raw.mean, "std": estimates.raw.std}
            is_known &= items[pairs] < recommender.data.dataset.item_num
        elif scorer is None:
            found, prior = {}, {"score": recommender.mean_scores[items[pairs]]}
        else:
            found = scorer.predict(queries, rows, items[pairs])
            prior = {"score": found["score"]}
        for name in columns:
            columns[name][pairs] = np.where(is_known, found.get(name, np.nan), prior.get(name, np.nan))
    if not (of_ratings or recommender.task.speaks_of_hidden_pairs):
        columns["confidence"][asked.hidden.contains(asked.owners[owners], items)] = np.nan
    return columns
