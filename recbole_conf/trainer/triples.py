"""Batches of a knowledge graph's triples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.pairs import PairSet
from recbole_conf.trainer.batches import Batches


class TripleBatches(Batches):
    """Each triple with a false tail: an entity that its head does not lead to."""

    def __init__(self, config: Any, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        graph, self.step = dataset, config["train_batch_size"]
        self.columns, self.head_field = graph.kg_feat.interaction, graph.head_entity_field
        self.false_field = config["NEG_PREFIX"] + graph.tail_entity_field
        self.known = PairSet(graph.head_entities, graph.tail_entities, (graph.entity_num, graph.entity_num))
        self._keep(self.known.unseen_counts[graph.head_entities] > 0)

    def _extend(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        heads = batch[self.head_field].numpy()
        tails, pending = np.zeros_like(heads), np.arange(len(heads))
        while len(pending):
            tails[pending] = np.random.randint(1, self.known.shape[1], len(pending))
            pending = pending[self.known.contains(heads[pending], tails[pending])]
        return batch | {self.false_field: torch.from_numpy(tails)}


class JointBatches:
    """Each batch of rows with a batch of triples, which start again when they run out."""

    def __init__(self, rows: Batches, triples: TripleBatches) -> None:
        self.rows, self.triples = rows, triples

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Interaction]:
        rows, triples = iter(self.rows), iter(self.triples)
        for _ in range(len(self)):
            if (extra := next(triples, None)) is None:
                triples = iter(self.triples)
                extra = next(triples)
            batch = next(rows)
            batch.update(extra)
            yield batch
