"""Asking a sequential model for the next item of each history."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.calibration.scorer import Scores
from recbole_conf.data.arrays import Places
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Queries
from recbole_conf.model.scorer import DrawingScorer, ModelScorer
from recbole_conf.model.sequential.sequences import Sequences, scoring_fields
from recbole_conf.model.table.spec import Abilities

_HISTORIES_AT_ONCE = 128
_PLACES_AT_ONCE = 25_600


class SequenceScorer(ModelScorer):
    """Only the last `MAX_ITEM_LIST_LENGTH` events of a history are read.

    Args:
        forgets_users: Tell the model of no user's id, so that a score follows from the history alone.
    """

    def __init__(self, model: Any, abilities: Abilities, dataset: Dataset, forgets_users: bool) -> None:
        super().__init__(model, abilities, dataset)
        self.forgets_users = forgets_users

    @torch.no_grad()
    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        self._stop_training()
        sequences = Sequences.of_queries(queries, self.n_items, self.dataset.has_dislikes)
        users = np.zeros_like(queries.users) if self.forgets_users else queries.users
        values = torch.zeros(len(queries), self.n_items, device=self.device)
        if self.scores_whole_rows:
            by_length = np.argsort(sequences.counts, kind="stable")
            for start in range(0, len(queries), _HISTORIES_AT_ONCE):
                rows = by_length[start : start + _HISTORIES_AT_ONCE]
                found = self.model.full_sort_predict(self._asking(sequences, users, rows))
                values[self._tensor(rows)] = found.reshape(len(rows), -1)[:, : self.n_items].to(values)
        else:
            for rows, items in self._pairs(len(queries), needed):
                found = self.model.predict(self._asking(sequences, users, rows, items))
                values[self._tensor(rows), self._tensor(items)] = found.reshape(-1).to(values)
        return self._as_scores(queries.users, values)

    def _pairs(self, n_rows: int, needed: Places | None) -> Iterator[Places]:
        """Few at a time, since each pair comes with a copy of its history."""
        total = n_rows * self.n_items if needed is None else len(needed[0])
        step = max(_PLACES_AT_ONCE // self.model.max_seq_length, 1)
        for start in range(0, total, step):
            numbers = np.arange(start, min(start + step, total))
            yield (
                np.divmod(numbers, self.n_items)
                if needed is None
                else (needed[0][numbers], needed[1][numbers])
            )

    def _asking(
        self, sequences: Sequences, users: np.ndarray, rows: np.ndarray, items: np.ndarray | None = None
    ) -> Interaction:
        fields = scoring_fields(self.dataset, self.model, sequences, rows)
        fields[self.dataset.uid_field] = torch.from_numpy(users[rows])
        if items is not None:
            fields[self.dataset.iid_field] = torch.from_numpy(items)
        return self.dataset.join(Interaction(fields)).to(self.device)


class DrawingSequenceScorer(DrawingScorer, SequenceScorer):
    """For a sequential model that may draw on the process's random generators."""
