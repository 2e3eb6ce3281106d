"""Fitting a model of histories, which takes one step."""

from typing import Any

from recbole_conf.trainer.gradient import Loss, Trainer


class ClosedFormTrainer(Trainer):
    def _build_optimizer(self, **kwargs: Any) -> None:
        return None

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        self.model.fit()
        return 0.0
