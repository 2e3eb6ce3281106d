"""The trainers of models that learn in several stages, or that take turns with a graph's triples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.pairwise import PREFERENCE
from recbole_conf.trainer.batches import Batches, RatedPairBatches
from recbole_conf.trainer.gradient import Loss, Trainer, Validator

_PAIRS = 200_000


class RecVAETrainer(Trainer):
    """Alternates between the encoder and the decoder."""

    is_resumable = False

    def __init__(self, config: Any, model: Any) -> None:
        super().__init__(config, model)
        self.optimizer_encoder = self._build_optimizer(params=model.encoder.parameters())
        self.optimizer_decoder = self._build_optimizer(params=model.decoder.parameters())

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        self.optimizer = self.optimizer_encoder
        for _ in range(self.config["n_enc_epochs"]):
            super()._train_epoch(train_data, epoch_idx, lambda batch: self.model.calculate_loss(batch, True))
        self.model.update_prior()
        self.optimizer = self.optimizer_decoder
        for _ in range(self.config["n_dec_epochs"]):
            loss = super()._train_epoch(train_data, epoch_idx, lambda b: self.model.calculate_loss(b, False))
        return loss


class NCLTrainer(Trainer):
    """Clusters the embeddings every `m_step` epochs, and adds the cluster loss after a warm-up."""

    is_resumable = False

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        if epoch_idx % self.config["m_step"] == 0:
            self.model.e_step()
        terms = -1 if epoch_idx < self.config["warm_up_step"] else None
        return super()._train_epoch(train_data, epoch_idx, lambda b: self.model.calculate_loss(b)[:terms])


class RaCTTrainer(Trainer):
    """Runs the stages up to `train_stage` in one go; the stock trainer passes pickles between runs."""

    is_resumable = False

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        for stage in ("actor_pretrain", "critic_pretrain", "finetune"):
            self.model.train_stage = stage
            self.model.requires_grad_(stage != "critic_pretrain")
            self.model.critic_net.requires_grad_(stage == "critic_pretrain")
            self.optimizer = self._build_optimizer()
            if stage == self.config["train_stage"]:
                break
            for epoch in range(self.config["pretrain_epochs"]):
                self._train_epoch(train_data, epoch)
        super().fit(train_data, valid_data)


class S3RecTrainer(Trainer):
    """Pretrains and then fine-tunes in one go; the stock trainer passes a pickle between two runs."""

    is_resumable = False

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        for epoch in range(self.config["pretrain_epochs"]):
            self._train_epoch(train_data, epoch)
        self.model.start_finetuning()
        self.optimizer = self._build_optimizer()
        super().fit(train_data, valid_data)


class OrdRecTrainer(Trainer):
    """Fits the distribution, then the ranking weights with all else frozen."""

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        super().fit(train_data, valid_data)
        try:
            batches = RatedPairBatches(self.config.replace(train_batch_size=_PAIRS), train_data.dataset)
        except UserError:  # no user has two ratings that differ, so the weights stay the levels
            return
        batch, model = next(iter(batches)), self.model.eval()
        with torch.no_grad():
            own, rival = (
                model.rating_distribution(batch[model.USER_ID], batch[field]).masses.to(self.device)
                for field in (model.ITEM_ID, model.NEG_ITEM_ID)
            )
        sign = 2 * batch[PREFERENCE] - 1
        if sign.any():
            model.head.fit_ranking_weights((sign[:, None] * (own - rival))[sign != 0].float())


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
