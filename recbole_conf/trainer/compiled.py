"""BPRMF's and UAMF's epochs by the compiled kernels."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.data.events import Events
from recbole_conf.model.pairwise import GaussianHead
from recbole_conf.trainer.gradient import Loss, Trainer
from recbole_conf.trainer.kernels.pairwise import KNOTS_A_UNIT, REACH, Scratch, Weights, train
from recbole_conf.trainer.kernels.triples import draw_triples, item_uses

_PLAIN = {"distribution": "uniform", "sample_num": 1, "dynamic": False}


class CompiledTrainer(Trainer):
    """Takes the steps that `Trainer` would take on the same batches."""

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
        triples, bounds = draw_triples(
            seen.counts, seen.items, seen.shape[1], len(train_data), seed, torch.get_num_threads()
        )
        if train_data.events.are_weights:
            triples, bounds = _by_weight(triples, bounds, train_data.events)
        total, stride, steps = 0.0, self.average.stride(len(train_data)), len(bounds) - 1
        for first in range(0, steps, stride):
            own = bounds[first : first + stride + 1]
            total += self.take_steps(triples[own[0] : own[-1]], own - own[0])
            self.average.update(len(train_data))
        return self._checked(total / steps, epoch_idx)

    def take_steps(self, triples: np.ndarray, bounds: np.ndarray) -> float:
        """One for each batch, as `draw_triples` gives them. Returns the sum of their losses."""
        backbone, adam = self.model.backbone, self.optimizer
        vectors = self._tables(backbone.reg_weight, backbone.user_embedding, backbone.item_embedding)
        precisions, variances = (
            (*vectors, vectors[0]),
            np.ones(self.model.n_items, np.float32),
        )  # unread for BPRMF
        if gaussian := isinstance(self.model.head, GaussianHead):
            own = self.model.head.precision
            precisions = self._tables(own.reg_weight, own.log_user, own.log_item, own.log_alpha)
            variances = own.log_item.detach().neg().exp().numpy()
        scratch = Scratch(
            self._room_for_users,
            variances,
            np.empty((2 * np.diff(bounds).max(), 2), np.float32),
            np.zeros((self.model.n_users + self.model.n_items, 2), np.float32),
        )
        uses, tables = item_uses(triples, bounds, self.model.n_items), vectors + precisions
        progress, threads = (adam.steps, adam.learning_rate), torch.get_num_threads()
        train(triples, uses, bounds, *progress, tables, self._losses, gaussian, scratch, threads)
        adam.steps += len(bounds) - 1
        return float(scratch.totals[:, 0].sum(dtype=float))

    @cached_property
    def _room_for_users(self) -> np.ndarray:
        backbone = self.model.backbone
        return backbone.user_side(torch.empty_like(backbone.user_embedding)).numpy()

    @cached_property
    def _losses(self) -> np.ndarray:
        """The head's loss and its slope, at each knot of the margin. A table is far faster than the functions."""
        margins = torch.linspace(-REACH, REACH, 2 * REACH * KNOTS_A_UNIT + 1, dtype=torch.float64)
        losses = -self.model.head.log_cdf(margins.requires_grad_())
        (slopes,) = torch.autograd.grad(losses.sum(), margins)
        table = torch.stack([losses.detach(), slopes], dim=1)
        return table.masked_fill(table.abs() < 1e-12, 0).float().numpy()  # denormal numbers are slow

    def _tables(self, penalty: float, *weights: Tensor) -> tuple[Weights, ...]:
        def as_matrix(values: Tensor) -> np.ndarray:
            return values.numpy().reshape(len(values) if values.ndim else 1, -1)

        return tuple(
            Weights._make([*map(as_matrix, self.optimizer.tensors(one)), float(penalty)]) for one in weights
        )


def _by_weight(triples: np.ndarray, bounds: np.ndarray, rows: Events) -> tuple[np.ndarray, np.ndarray]:
    """Each triple stays with the chance that its kind of event weighs."""
    weights = np.zeros(len(rows.pairs))
    weights[rows.pairs.position(rows.users, rows.items)] = rows.ratings
    is_kept = np.random.random(len(triples)) < weights[rows.pairs.position(triples[:, 0], triples[:, 1])]
    return triples[is_kept], np.unique(np.r_[0, np.cumsum(is_kept)][bounds])
