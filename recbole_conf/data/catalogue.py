"""The users and the items of some data: their ids, the numbers that stand for those inside, and their titles."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.data.events import Events

logger = logging.getLogger(__name__)

_FEW_IDS = 100
_MANY_TWINS = 0.01  # as a share of a table's rows
_FOLDS: list[Callable[[str], str]] = [
    lambda text: text.partition(".")[0] if "." in text and re.fullmatch(r"-?\d+\.0+", text) else text,
    lambda text: text.removeprefix("'"),  # by which a spreadsheet marks text
    lambda text: (text.lstrip("0") or "0") if text.isdecimal() else text,
    str.casefold,
]


@dataclass(frozen=True)
class Spelling:
    """Ids after some `folds`, each of which drops a difference of spelling."""

    folds: Sequence[Callable[[str], str]]
    numbers: Mapping[str, int]

    @classmethod
    def of(cls, ids: np.ndarray, folds: Sequence[Callable[[str], str]]) -> Spelling:
        texts = ids[1:].tolist()
        for fold in folds:
            texts = list(map(fold, texts))
        return cls(folds, dict(zip(texts, range(1, len(ids)), strict=True)))

    def number_of(self, text: object) -> int:
        if not isinstance(text, str):
            return 0
        return self.numbers.get(reduce(lambda found, fold: fold(found), self.folds, text), 0)


@dataclass(frozen=True)
class Catalogue:
    """Attributes:
    ids: `ids[n]` is the original id of number n. Number 0 is RecBole's padding.
    titles: By id. Some ids may have none, and some titles may be of ids that are yet to come.
    """

    ids: np.ndarray
    titles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def padded(cls, ids: np.ndarray) -> Catalogue:
        return cls(np.array(["[PAD]", *ids], object))

    def __len__(self) -> int:
        return len(self.ids)

    def numbers(self, ids: np.ndarray | pd.Series) -> np.ndarray:
        """Each id's number; 0 for one that the data did not have."""
        return self._index.get_indexer(pd.Index(ids, object)) + 1

    def found(self, ids: np.ndarray) -> np.ndarray:
        """The numbers of ids from outside, however they are spelt."""
        if len(ids) <= _FEW_IDS and all(one in self._index for one in ids):  # which spares pandas's overhead
            return np.array([self._index.get_loc(one) + 1 for one in ids], np.int64)
        return self.numbers(self.respelt(ids))

    def extended(self, ids: pd.Series) -> Catalogue:
        """With those of `ids` that are new after its own, in sorted order."""
        new = pd.unique(ids.to_numpy(object)[self.numbers(ids) == 0])
        return replace(self, ids=np.concatenate([self.ids, np.sort(new)]))

    def respelt(self, ids: np.ndarray | pd.Series) -> np.ndarray:
        """Ids from outside as the data spells them. pandas may write 3 as 3.0, so either finds both."""
        return self._respelt(ids, is_loose=False)

    def _respelt(self, ids: np.ndarray | pd.Series, is_loose: bool) -> np.ndarray:
        found = np.array(ids, object)
        if len(unknown := np.flatnonzero(self.numbers(found) == 0)):
            twins = self._twins(found[unknown], self._loose_spelling if is_loose else self._strict_spelling)
            found[unknown[twins > 0]] = self.ids[twins[twins > 0]]
        return found

    def matched(self, ids: pd.Series, name: str) -> pd.Series:
        """The same for a column of the table `name`, which a spreadsheet may have saved with 7 for 007, and so on.

        One with many ids that could be either new or not is refused.
        """
        found = self._respelt(given := ids.to_numpy(object), is_loose=True)
        if len(changed := np.flatnonzero(found != given)):
            logger.warning(
                "In %d rows of %s an id is spelt otherwise than in the run, such as '%s' for '%s'. They are matched.",
                *(len(changed), name, given[changed[0]], found[changed[0]]),
            )
        if len(unknown := found[self.numbers(found) == 0]) and len(self._loose_spelling.folds) < len(_FOLDS):
            twins = self._twins(unknown, self._loosest_spelling)
            if np.count_nonzero(twins) > _MANY_TWINS * len(found):
                first = np.flatnonzero(twins)[0]
                raise UserError(
                    f"{name} has ids such as '{unknown[first]}', where the run has '{self.ids[twins[first]]}'. "
                    "The run tells some of its ids apart by just such spelling, so write them exactly as its data did."
                )
        return pd.Series(found, ids.index, object)

    def _twins(self, ids: np.ndarray, spelling: Spelling) -> np.ndarray:
        codes, distinct = pd.factorize(ids, use_na_sentinel=False)
        return np.array([spelling.number_of(one) for one in distinct], np.int64)[codes]

    @cached_property
    def _strict_spelling(self) -> Spelling:
        return Spelling.of(self.ids, _FOLDS[:1])

    @cached_property
    def _loose_spelling(self) -> Spelling:
        """It overlooks only what tells none of these ids apart, such as letter case in most data."""
        spelling = self._strict_spelling
        for fold in _FOLDS[1:]:
            if len((looser := Spelling.of(self.ids, [*spelling.folds, fold])).numbers) == len(
                spelling.numbers
            ):
                spelling = looser
        return spelling

    @cached_property
    def _loosest_spelling(self) -> Spelling:
        return Spelling.of(self.ids, _FOLDS)

    def categorical(self, numbers: np.ndarray) -> pd.Categorical:
        """The ids of these numbers, with each text held once."""
        return pd.Categorical.from_codes(numbers - 1, self._index)

    @cached_property
    def keys(self) -> np.ndarray:
        """For each id, 64 bits that follow from the id alone."""
        return pd.util.hash_array(self.ids, categorize=False)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids[1:], object)


@dataclass(frozen=True)
class Catalogues:
    users: Catalogue
    items: Catalogue

    def matched(self, rows: pd.DataFrame, name: str) -> pd.DataFrame:
        """A table from outside, with its `user_id` and `item_id` as the data spells them."""
        users, items = self.users.matched(rows.user_id, name), self.items.matched(rows.item_id, name)
        return rows.assign(user_id=users, item_id=items)

    def known_events(self, rows: pd.DataFrame, user: str, item: str, rating: str) -> Events:
        """The rows of which both ids are known, without their times. The others name the columns."""
        ratings = rows[rating].to_numpy(float) if rating in rows else None
        shape = len(self.users), len(self.items)
        events = Events(self.users.numbers(rows[user]), self.items.numbers(rows[item]), ratings, None, shape)
        return events.take((events.users > 0) & (events.items > 0))

    def frame(self, events: Events, is_compact: bool = False) -> pd.DataFrame:
        """Events with their original ids. A compact frame has them as categoricals, and shares the other arrays."""
        ids = {"user_id": (self.users, events.users), "item_id": (self.items, events.items)}
        columns = {
            name: known.categorical(numbers) if is_compact else known.ids[numbers]
            for name, (known, numbers) in ids.items()
        } | {"rating": events.ratings, "timestamp": events.times}
        return pd.DataFrame(
            {name: values for name, values in columns.items() if values is not None}, copy=not is_compact
        )
