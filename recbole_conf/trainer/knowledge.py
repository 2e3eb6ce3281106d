"""How knowledge-aware models take turns between interactions and triples."""

from typing import Any

import torch

from recbole_conf.trainer.gradient import Loss, Trainer, Validator
from recbole_conf.trainer.triples import JointBatches, TripleBatches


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
