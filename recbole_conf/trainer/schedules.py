"""The trainers of models that learn in several stages."""

from typing import Any

import torch

from recbole_conf.config.errors import UserError
from recbole_conf.model.pairwise import PREFERENCE
from recbole_conf.trainer.batches import RatedPairBatches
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
