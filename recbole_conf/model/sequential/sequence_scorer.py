"""Asking a sequential model for the next item of each history."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.arrays import Places
from recbole_conf.core.protocols import Scores
from recbole_conf.core.queries import Queries
from recbole_conf.model.abilities import Abilities
from recbole_conf.model.scorer import ModelScorer
from recbole_conf.model.sequential.fields import prefix_fields
from recbole_conf.model.sequential.sequences import Sequences

_HISTORIES_AT_ONCE = 128


class SequenceScorer(ModelScorer):
    """Only the last `MAX_ITEM_LIST_LENGTH` events of a history are read.

    Args:
        forgets_users: Tell the model of no user's id, so that a score follows from the history alone.
    """

    def __init__(self, model: Any, abilities: Abilities, dataset: Dataset, forgets_users: bool) -> None:
        super().__init__(model, abilities, dataset)
        self.forgets_users = forgets_users

    @torch.no_grad()
    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        self._stop_training()
        sequences = Sequences.of_queries(queries, self.n_items, self.dataset.has_dislikes)
        users = np.zeros_like(queries.users) if self.forgets_users else queries.users
        values = torch.empty(len(queries), self.n_items, device=self.device)
        by_length = np.argsort(sequences.counts, kind="stable")
        for start in range(0, len(queries), _HISTORIES_AT_ONCE):
            rows = by_length[start : start + _HISTORIES_AT_ONCE]
            ends = sequences.starts[rows] + sequences.counts[rows]
            fields = prefix_fields(self.dataset.config, self.model, sequences, rows, ends)
            fields[self.dataset.uid_field] = torch.from_numpy(users[rows])
            values[self._tensor(rows)] = self._next_items(
                self.dataset.join(Interaction(fields)).to(self.device)
            )
        return self._as_scores(queries.users, values)

    def _next_items(self, interaction: Interaction) -> Tensor:
        return (
            self.model.full_sort_predict(interaction).reshape(len(interaction), -1)[:, : self.n_items].float()
        )
