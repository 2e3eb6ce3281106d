"""The users and the items of some data: their ids, the numbers that stand for those inside, and their titles."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.data.events import Events

_FEW_IDS = 100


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
        found = np.array(ids, object)
        unknown = np.flatnonzero(self.numbers(found) == 0)
        codes, distinct = pd.factorize(found[unknown], use_na_sentinel=False)
        whole = [isinstance(text, str) and re.fullmatch(r"(-?\d+)(\.0+)?", text) for text in distinct]
        others = self.numbers(
            np.array([match and (match[1] if match[2] else f"{match[1]}.0") for match in whole], object)
        )[codes]
        found[unknown[others > 0]] = self.ids[others[others > 0]]
        return found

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

    def respelt(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A table from outside, with its `user_id` and `item_id` as the data spells them."""
        ids = {"user_id": self.users.respelt(rows.user_id), "item_id": self.items.respelt(rows.item_id)}
        return rows.assign(**{name: pd.Series(values, rows.index, object) for name, values in ids.items()})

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
