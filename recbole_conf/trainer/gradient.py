"""Gradient descent with early stopping."""

import copy
import logging
import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from recbole.trainer import Trainer as StockTrainer
from recbole.utils import ModelType, early_stopping
from tqdm import tqdm

from recbole_conf.config import global_state
from recbole_conf.config.errors import UserError
from recbole_conf.data.arrays import State
from recbole_conf.model.base import BackboneRecommender
from recbole_conf.model.sequential.sasrec_plus import SASRecPlus
from recbole_conf.trainer.checkpoint import Checkpoint, TrainingRecord
from recbole_conf.trainer.optimizers import RowAdam, WeightAverage

logger = logging.getLogger(__name__)

Validator = Callable[[], float | None]
Loss = Callable[[Any], Any]


class Trainer(StockTrainer):
    """RecBole's trainer, with its optimisers and its stopping rule, that keeps the best weights in memory.

    The stock constructor is not called, because it makes folders in the working directory.
    """

    is_resumable = stops_early = True
    fuses_adam = False  # for a stock model. It is faster, but rounds differently
    valid_metric_bigger = True
    checkpoint: Checkpoint | None = None

    def __init__(self, config: Any, model: Any) -> None:
        self.config, self.model, self.device, self.logger = config, model, config["device"], logger
        self.learner, self.learning_rate = config["learner"], config["learning_rate"]
        self.weight_decay, self.clip_grad_norm = config["weight_decay"], config["clip_grad_norm"]
        self.epochs: int = 1 if model.type == ModelType.TRADITIONAL else config["epochs"]
        self.eval_step: int = min(config["eval_step"], self.epochs) if self.epochs > 1 else 0
        self.valid_metric = config["valid_metric"].lower()
        self.best_valid_score: float | None = None
        self.best_epoch, self.cur_step = 0, 0
        self.history: list[dict[str, float]] = []
        self._best: tuple[State, State] | None = None
        self.generators: list[torch.Generator] = []  # those that order the batches
        self.optimizer = self._build_optimizer()
        self.average = WeightAverage(model, config["average_epochs"])

    def _build_optimizer(self, **kwargs: Any) -> Any:
        if self.learner == "auto":
            # Stepping every row is the faster way until the tables are far larger than a batch.
            is_large = self.model.n_users + self.model.n_items > 8 * self.config["train_batch_size"]
            self.learner = (
                "sparse_adam" if is_large and not (self.weight_decay or self.clip_grad_norm) else "adam"
            )
        if self.learner == "sparse_adam":
            if self.weight_decay or self.clip_grad_norm:
                raise UserError("weight_decay and clip_grad_norm need dense gradients. Add --learner=adam.")
            return RowAdam(kwargs.get("params", self.model.parameters()), self.learning_rate)
        if self.learner == "adam" and (self.fuses_adam or isinstance(self.model, BackboneRecommender)):
            parameters = kwargs.get("params", self.model.parameters())
            return torch.optim.Adam(
                parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
        if self.learner == "adamw" and isinstance(self.model, SASRecPlus):
            return torch.optim.AdamW(
                self.model.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
        return super()._build_optimizer(**kwargs)

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        """Train, and leave the model with the weights for which `valid_data()` was best."""
        self.generators.append(train_data.generator)
        if self.checkpoint:
            self.checkpoint.restore(self)
        bar = tqdm(
            total=self.epochs,
            initial=len(self.history),
            desc="Training",
            unit="epoch",
            disable=not self._has_bars(),
            leave=False,
        )
        with bar:
            for epoch in range(len(self.history), self.epochs):
                record = {"epoch": epoch + 1, "loss": self._train_epoch(train_data, epoch)}
                self.history.append(record)
                stop = False
                if valid_data is not None and self._validates(epoch + 1):
                    with self.average.applied():
                        if (score := valid_data()) is not None:
                            record["valid"] = score
                            stop = self._note(score, epoch + 1)
                self._show(record, bar)
                if stop:
                    break
                if self.checkpoint:
                    self.checkpoint.save(self)
        if self._best is None:
            self.best_epoch = len(self.history)
            self.average.swap()
        else:
            self.model.load_state_dict(self._best[0])
            self.model.load_other_parameter(self._best[1])
            logger.info("Kept the weights of epoch %d of %d.", self.best_epoch, len(self.history))

    def state(self) -> dict[str, object]:
        """All that the next epoch depends on."""
        return {
            "progress": [self.history, self.best_valid_score, self.best_epoch, self.cur_step],
            "weights": self.model.state_dict(),
            "best": self._best and self._best[0],
            "optimizer": self.optimizer and self.optimizer.state_dict(),
            "average": [self.average.steps, self.average.averages],
            "random": global_state.random_state(self.generators, self.device),
        }

    def load_state(self, state: State) -> None:
        self.history, self.best_valid_score, self.best_epoch, self.cur_step = state["progress"]
        self.model.load_state_dict(state["weights"])
        self._best = state["best"] and (state["best"], {})
        if self.optimizer:
            self.optimizer.load_state_dict(state["optimizer"])
        self.average.steps, averages = state["average"]
        self.average.averages = [average.to(self.device) for average in averages]
        global_state.restore_random_state(state["random"], self.generators, self.device)

    def summary(self) -> TrainingRecord:
        return {"epochs": len(self.history), "best_epoch": self.best_epoch, "history": self.history}

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        """One pass over the batches. Returns their mean loss."""
        self.model.train()
        loss_func = loss_func or self.model.calculate_loss
        values = []
        for batch in tqdm(train_data, unit="batch", disable=not self._has_bars(), leave=False, delay=2):
            self.optimizer.zero_grad()
            losses = loss_func(batch)
            loss: Any = sum(losses) if isinstance(losses, tuple) else losses
            values.append(self._checked(loss.item(), epoch_idx))
            loss.backward()
            if self.clip_grad_norm:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
            self.optimizer.step()
            if (len(train_data) - len(values)) % self.average.stride(len(train_data)) == 0:
                self.average.update(len(train_data))
        return sum(values) / len(values)

    def _checked(self, loss: float, epoch_idx: int) -> float:
        if not math.isfinite(loss):
            raise UserError(
                f"The training loss became {loss} in epoch {epoch_idx + 1}. Lower learning_rate "
                f"(now {self.learning_rate:g})."
            )
        return loss

    def _validates(self, epoch: int) -> bool:
        # RecBole would lose a last epoch that falls between two validations.
        is_our_last = epoch == self.epochs and isinstance(self.model, BackboneRecommender)
        # A model that needs `min_epochs` starts out like popularity, and on some data nothing later beats that.
        may_be_best = epoch == 1 and self.config["min_epochs"] > 0
        return bool(self.eval_step) and (epoch % self.eval_step == 0 or is_our_last or may_be_best)

    def _note(self, score: float, epoch: int) -> bool:
        """Keep the weights if `score` is the best so far. Returns whether to stop."""
        worst = -math.inf if self.valid_metric_bigger else math.inf
        self.best_valid_score, self.cur_step, stop, improved = early_stopping(
            round(score, self.config["metric_decimal_place"]),
            worst if self.best_valid_score is None else self.best_valid_score,
            self.cur_step,
            self.config["stopping_step"],
            self.valid_metric_bigger,
        )
        if improved:
            self.best_epoch = epoch
            others = self.model.other_parameter().items()
            self._best = (
                copy.deepcopy(self.model.state_dict()),
                {k: v.detach().clone() if torch.is_tensor(v) else copy.deepcopy(v) for k, v in others},
            )
        return (stop or self._gains_too_little()) and epoch >= self.config["min_epochs"]

    def _gains_too_little(self) -> bool:
        sign, lately = 1 if self.valid_metric_bigger else -1, self.config["stopping_step"] + 1
        scores = [sign * record["valid"] for record in self.history if "valid" in record]
        if not self.config["min_gain"] or len(scores) <= lately:
            return False
        before = max(scores[:-lately])
        return max(scores[-lately:]) - before < self.config["min_gain"] * abs(before)

    def _has_bars(self) -> bool:
        return self.config["show_progress"] and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    def _show(self, record: dict[str, float], bar: tqdm) -> None:
        text = f"loss {record['loss']:.{self.config['loss_decimal_place']}f}"
        if "valid" in record:
            text += f", valid {self.valid_metric} {record['valid']:.{self.config['metric_decimal_place']}f}"
        bar.set_postfix_str(text, refresh=False)
        bar.update()
        if self.config["show_progress"] and bar.disable and self.model.type != ModelType.TRADITIONAL:
            logger.info("Epoch %d/%d: %s", record["epoch"], self.epochs, text)


class FusingTrainer(Trainer):
    """For a mended model that keeps stock's figures only to rounding in any case."""

    fuses_adam = True

    @staticmethod
    def suits(config: Any) -> bool:
        return config["learner"] == "adam"


class ClosedFormTrainer(Trainer):
    def _build_optimizer(self, **kwargs: Any) -> None:
        return None

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Loss | None = None) -> float:
        self.model.fit()
        return 0.0
