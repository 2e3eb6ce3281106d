"""All that a model may know: events, and the users and items that they are of."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.config.errors import UserError
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events


@dataclass(frozen=True)
class Data:
    """Attributes:
    events: Every event that a model is told of, repeats included.
    dataset: The same as RecBole's models read it: a row for each pair, with the users' and the items' attributes.
    is_ahead_of_model: Whether an update has added events that `dataset` lacks. New ids come after its own.
    """

    events: Events
    users: Catalogue
    items: Catalogue
    dataset: Dataset
    is_ahead_of_model: bool = False

    @classmethod
    def of(cls, dataset: Dataset, events: Events) -> Data:
        """`dataset` holds the pairs of `events` already."""
        return cls(events, dataset.catalogues.users, dataset.catalogues.items, dataset)

    @classmethod
    def holding(cls, dataset: Dataset, events: Events) -> Data:
        """With the ids and the attributes of `dataset`, and these events in place of its own."""
        return cls.of(dataset.holding(events.take(events.one_for_each_pair("last"))), events)

    @property
    def names(self) -> Catalogues:
        return Catalogues(self.users, self.items)

    def with_titles(self, titles: Mapping[str, str]) -> Data:
        return replace(self, items=replace(self.items, titles=titles))

    def caught_up(self) -> Data:
        """With every event and id in `dataset`. A new user or item has the attributes of the padding id."""
        old = self.dataset
        if further := list(old.events().extras):
            raise UserError(
                f"The model reads the column {further[0]}, which an update lacks. Make a new run, or add --no_refit."
            )
        larger: Any = copy.copy(old)
        vars(larger).pop("catalogues", None)
        larger.field2id_token, larger.field2token_id = dict(old.field2id_token), dict(old.field2token_id)
        for id_field, side, catalogue in (
            (old.uid_field, "user_feat", self.users),
            (old.iid_field, "item_feat", self.items),
        ):
            larger.field2id_token[id_field] = catalogue.ids
            larger.field2token_id[id_field] = {token: number for number, token in enumerate(catalogue.ids)}
            if (features := vars(old)[side]) is not None:
                numbers = torch.arange(len(catalogue))
                columns = features[numbers * (numbers < len(features))].interaction
                vars(larger)[side] = Interaction(columns | {id_field: numbers})
        rows = self.events.take(self.events.one_for_each_pair("last"))
        rows = replace(rows, extras={}, users=rows.users.astype(np.int64))
        return replace(self, dataset=larger.holding(rows), is_ahead_of_model=False)
