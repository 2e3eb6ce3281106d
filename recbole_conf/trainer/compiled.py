"""BPRMF's and UAMF's epochs by the compiled kernel."""

from typing import Any

import numpy as np
from torch import Tensor

from recbole_conf.model.pairwise import GaussianHead
from recbole_conf.trainer import pairwise_kernel
from recbole_conf.trainer.gradient import Loss, Trainer

_PLAIN = {"distribution": "uniform", "sample_num": 1, "dynamic": False}


class CompiledTrainer(Trainer):
    """Takes the steps that `Trainer` would take on the same triples."""

    @staticmethod
    def suits(config: Any) -> bool:
        return (
            config["device"].type == "cpu"
            and (config["learner"], config["pair_loss"], config["shuffle"]) == ("sparse_adam", "bpr", True)
            and _PLAIN.items() <= (config["train_neg_sample_args"] or {}).items()
        )

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        self.model.train()
        seen, seed = train_data.seen, int(np.random.randint(2**62, dtype=np.int64))
        triples = pairwise_kernel.draw_triples(seen.starts, seen.counts, seen.items, seen.shape[1], seed)
        total, size = 0.0, train_data.step * self.average.stride(len(train_data))
        for start in range(0, len(triples), size):
            total += self.take_steps(triples[start : start + size], train_data.step)
            self.average.update(len(train_data))
        return self._checked(total / len(train_data), epoch_idx)

    def take_steps(self, triples: np.ndarray, batch_size: int) -> float:
        backbone, (group,) = self.model.backbone, self.optimizer.param_groups
        vectors = self._states(backbone.user_embedding, backbone.item_embedding)
        precisions, weight = (*vectors, vectors[0]), 0.0  # BPRMF's are never read
        if gaussian := isinstance(self.model.head, GaussianHead):
            precision = self.model.head.precision
            precisions = self._states(precision.log_user, precision.log_item, precision.log_alpha)
            weight = precision.reg_weight
        before = group["steps"]
        group["steps"] += -(-len(triples) // batch_size)
        return pairwise_kernel.train(
            triples,
            batch_size,
            before,
            group["lr"],
            vectors,
            backbone.reg_weight,
            precisions,
            weight,
            gaussian,
        )

    def _states(self, *tables: Tensor) -> tuple[Any, ...]:
        return tuple(
            tuple(
                part.numpy().reshape(len(part) if part.ndim else 1, -1)
                for part in self.optimizer.tensors(table)
            )
            for table in tables
        )
