"""How knowledge-aware models take turns between interactions and a graph's triples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.data.dataset import Dataset
from recbole_conf.data.pairs import PairSet
from recbole_conf.trainer.batches import Batches
from recbole_conf.trainer.gradient import Loss, Trainer, Validator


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


class KnowledgeTrainer(Trainer):
    """RecBole's default: both in each step, or in runs of `train_rec_step` and `train_kg_step` epochs."""

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        self.triples = TripleBatches(self.config, train_data.dataset)
        self.generators.append(self.triples.generator)
        super().fit(train_data, valid_data)

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        on_rows, on_triples = self.config["train_rec_step"], self.config["train_kg_step"]
        if on_rows is None or on_triples is None:
            return self._pass(JointBatches(train_data, self.triples), epoch_idx)
        if epoch_idx % (on_rows + on_triples) < on_rows:
            return self._pass(train_data, epoch_idx)
        return self._triple_pass(epoch_idx)

    def _pass(self, batches: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        return Trainer._train_epoch(self, batches, epoch_idx, loss_func)

    def _triple_pass(self, epoch_idx: int) -> float:
        return self._pass(self.triples, epoch_idx, self.model.calculate_kg_loss)


class KGATTrainer(KnowledgeTrainer):
    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        loss = self._pass(train_data, epoch_idx)
        self._triple_pass(epoch_idx)
        with torch.no_grad():
            self.model.eval().update_attentive_A()
        return loss


class KGCLTrainer(KnowledgeTrainer):
    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        self._triple_pass(epoch_idx)
        self.model.draw_views()
        return self._pass(train_data, epoch_idx)


class MKRTrainer(KnowledgeTrainer):
    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        loss = self._pass(train_data, epoch_idx, self.model.calculate_rs_loss)
        if epoch_idx % self.config["kge_interval"] == 0:
            self._triple_pass(epoch_idx)
        return loss
