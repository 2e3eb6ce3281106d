"""Between the ids in a user's data and the numbers that stand for them inside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.core.events import Events


@dataclass(frozen=True)
class Vocabulary:
    """`ids[n]` is the original id of number n. Number 0 is RecBole's padding."""

    ids: np.ndarray

    @classmethod
    def padded(cls, ids: np.ndarray) -> Vocabulary:
        return cls(np.array(["[PAD]", *ids], object))

    def __len__(self) -> int:
        return len(self.ids)

    def numbers(self, ids: np.ndarray | pd.Series) -> np.ndarray:
        """Each id's number; 0 for one that the data did not have."""
        return self._index.get_indexer(pd.Index(ids, object)) + 1

    @cached_property
    def keys(self) -> np.ndarray:
        """For each id, 64 bits that follow from the id alone."""
        return pd.util.hash_array(self.ids, categorize=False)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids[1:], object)


@dataclass(frozen=True)
class Vocabularies:
    users: Vocabulary
    items: Vocabulary

    def frame(self, events: Events) -> pd.DataFrame:
        """Events with their original ids."""
        columns = {
            "user_id": self.users.ids[events.users],
            "item_id": self.items.ids[events.items],
            "rating": events.ratings,
            "timestamp": events.times,
        }
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})
