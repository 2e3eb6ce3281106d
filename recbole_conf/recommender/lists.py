"""Lists of items that users have not had, with or without a promised precision."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbole_conf.calibration.level import TOO_FEW_ERRORS, ExpectedHits
from recbole_conf.data.arrays import Columns, concatenate
from recbole_conf.recommender.asked import Asked
from recbole_conf.recommender.promise import FORECAST_REMEDY, promise, require_confidence
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.request import Request
from recbole_conf.trainer.workers import HERE, Workers

if TYPE_CHECKING:
    from recbole_conf.recommender.recommender import Recommender

logger = logging.getLogger(__name__)

_NUMBERS = ("score", "raw_confidence", "confidence")
_COLUMNS = pd.Index(["user_id", "item_id", "rank", *_NUMBERS, "known"])


class Lists:
    """The answer to a request for lists. They are made when `columns` or `frames` is called.

    Attributes:
        allowed: For each item, whether a list may hold it; None for all.
        threshold: The lowest confidence that is listed.
        shows_confidence: False where the run's figure is not of the event that these lists are about.
    """

    def __init__(self, recommender: Recommender, request: Request, reader: Reader) -> None:
        self.recommender, self.k, self.threshold = recommender, request.k, request.min_confidence
        self.allowed = reader.allowed(request.items, request.exclude)
        self.shows_confidence = request.held_out or not recommender.task.misleads_about_the_future
        if request.min_precision is not None:
            logger.info("%s", promised := promise(recommender, request, self.allowed))
            self.threshold = promised.threshold
        elif self.threshold is not None:
            require_confidence(recommender, request.held_out)
        self.asked = reader.asked(request.users, request.history)
        self.titles = reader.titles(request.titles)

    @property
    def subject(self) -> str:
        """The key of the verdict on its confidence."""
        return self.recommender.task.subject

    def columns(self, block: slice = slice(None)) -> Columns:
        """The lists of that block of the users, in the order asked for. Nothing is logged."""
        asked, parts = self.asked[block], []
        for rows, scorer in asked.cases(self.recommender):
            if scorer is None:
                found = self._popular(asked[rows])
            else:
                found = scorer.recommend(
                    asked.queries[rows], self.k, asked.hidden, asked.owners[rows], self.allowed
                )
            numbers = {name: found.get(name, np.full(len(found["row"]), np.nan)) for name in _NUMBERS}
            parts.append({"row": rows[found["row"]], "item": found["item"], "rank": found["rank"]} | numbers)
        lists = concatenate(parts)
        if not self.shows_confidence:
            lists["confidence"][:] = np.nan
        kept = np.argsort(lists["row"], kind="stable")
        if self.threshold is not None:
            kept = kept[lists["confidence"][kept] >= self.threshold]
        rows, item_ids = lists["row"][kept], self.recommender.data.items.ids[lists["item"][kept]]
        found = {"user_id": asked.ids[rows], "item_id": item_ids}
        found |= {name: lists[name][kept] for name in ("rank", *_NUMBERS)} | {
            "known": asked.queries.users[rows] > 0
        }
        if self.titles:
            found["title"] = np.array(list(map(self.titles.get, item_ids.tolist())), object)
        return found

    def frames(self, workers: Workers = HERE) -> Iterator[pd.DataFrame]:
        """A block of users at a time. The user is told what the confidence means."""
        self._say_what_is_stated()
        served, expected, n_listed = 0, 0.0, 0
        is_summed = self.threshold is not None or self.recommender.task.period() is not None
        is_summed = is_summed and logger.isEnabledFor(logging.INFO)
        for lists in workers.map(self.columns, list(self.recommender.scorer.blocks(len(self.asked.ids)))):
            yield _frame(lists)
            if is_summed:
                stated = lists["confidence"][~np.isnan(lists["confidence"])]
                served += len(pd.unique(lists["user_id"]))
                expected, n_listed = expected + stated.sum(), n_listed + len(stated)
        if is_summed and (n_listed or self.threshold is not None):
            logger.info(
                "%d of %d users got a list. %s",
                served,
                len(self.asked.ids),
                self._hits_due(expected, n_listed),
            )

    def _hits_due(self, stated: float, n_listed: int) -> str:
        task, hits = self.recommender.task, self.recommender.calibration.level.expected_hits(stated, n_listed)
        if self.asked.by_history and task.is_in_mid_visit(self.asked.queries).any():  # no window tested those
            return f"Of the {n_listed} items listed, about {ExpectedHits(stated)} should be hits."
        sentence = f"Of the {n_listed} items listed, about {hits} should be hits{task.given_in_words}."
        return f"{sentence} {TOO_FEW_ERRORS}" if task.period() and hits.lower is None else sentence

    def _popular(self, asked: Asked) -> Columns:
        """Its confidence was measured for users with no history. One whose history the model cannot score gets none."""
        items, depth = self.recommender.popular.items, self.k + asked.hidden.counts[asked.owners].max()
        places = (np.arange(len(items)) if self.allowed is None else np.flatnonzero(self.allowed[items]))[
            :depth
        ]
        is_open = ~asked.hidden.contains(
            np.repeat(asked.owners, len(places)), np.tile(items[places], len(asked.ids))
        )
        is_open = is_open.reshape(len(asked.ids), len(places))
        ranks = is_open.cumsum(axis=1)
        rows, listed = np.nonzero(is_open & (ranks <= self.k))
        chances = self.recommender.popular_chances[places[listed]]
        confidence = np.where(asked.queries.history.counts[rows] > 0, np.nan, chances)
        return {
            "row": rows,
            "item": items[places[listed]],
            "rank": ranks[rows, listed],
            "confidence": confidence,
        }

    def _say_what_is_stated(self) -> None:
        recommender, asked = self.recommender, self.asked
        if not self.shows_confidence:
            logger.warning(
                "confidence is empty: this run's is not the chance of what users do next. %s", FORECAST_REMEDY
            )
        elif logger.isEnabledFor(logging.INFO):
            logger.info("%s", recommender.task.about_new_items(by_history=asked.by_history))
        if staleness := recommender.staleness():
            logger.warning("%s", staleness)
        for rows, scorer in asked.cases(recommender):
            if scorer is None:
                logger.warning(
                    "The run knows nothing of %d users, such as '%s'. They get the most popular items. %s",
                    len(rows),
                    asked.ids[rows[0]],
                    recommender.about_strangers() if self.shows_confidence else "",
                )


def _frame(lists: Columns) -> pd.DataFrame:
    """Naming the columns afresh would take a tenth of the time of one user's list."""
    numbered = {place: lists[name] for place, name in enumerate(_COLUMNS.tolist())}
    frame = pd.DataFrame(numbered, index=pd.RangeIndex(len(lists["rank"])), copy=False)
    frame.columns = _COLUMNS.copy()
    if "title" in lists:
        frame["title"] = pd.Series(lists["title"], frame.index, object)
    return frame
