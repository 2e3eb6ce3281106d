"""Training batches for sequential models. Their windows are cut a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import InputType

from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.pairs import PairSet, spans
from recbole_conf.model.sequential.sasrec_plus import FIRST_TAKEN, NEXT_ITEMS
from recbole_conf.model.sequential.sequences import Sequences, prefix_fields
from recbole_conf.trainer.batches import Batches, NegativeBatches, PlainBatches, needs_negatives

_POSITION = "position in its sequence"
_NEVER = 2**30


def _sequences_of(dataset: Dataset) -> Sequences:
    sequences = Sequences.of(dataset.events())
    if sequences.counts.max() < 2:
        raise UserError(
            "No user has two training events, so there is no next item to learn. Use a model such as DAN."
        )
    return sequences


class PrefixBatches(Batches):
    """As RecBole's: a row for each event but a user's first, with the events before it."""

    model: Any

    def start(self, model: Any) -> "PrefixBatches":
        self.model = model
        self.sequences = _sequences_of(self.dataset)
        self.transform = construct_transform(self.config)
        positions = np.argsort(self.sequences.order)
        self.columns = self.columns | {_POSITION: torch.from_numpy(positions)}
        self._keep(positions > self.sequences.starts[self.events.users])
        return self

    def _extend(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        users, ends = batch[self.user_field].numpy(), batch.pop(_POSITION).numpy()
        batch |= prefix_fields(self.config, self.model, self.sequences, users, ends)
        return super()._extend(self.transform(self.dataset, Interaction(batch)).interaction)


class PlainPrefixBatches(PrefixBatches, PlainBatches):
    """Without negatives, for a pointwise model that may turn out to need them."""


class PrefixNegativeBatches(PrefixBatches, NegativeBatches):
    """Where repeats are allowed, a negative is any item but the row's own, as in RecBole."""

    def _usable(self) -> np.ndarray:
        return np.ones(len(self.events), bool) if self.config["repeatable"] else super()._usable()

    def _excluded(self, batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, PairSet]:
        if not self.config["repeatable"]:
            return super()._excluded(batch)
        items = batch[self.item_field].numpy()
        return torch.arange(len(items)), PairSet(
            np.arange(len(items)), items, (len(items), self.events.shape[1])
        )


class WindowBatches:
    """Each sequence in windows of up to `MAX_ITEM_LIST_LENGTH`, with the next item at every position.

    A batch has windows of like length, and about `train_batch_size` positions.
    """

    def __init__(self, config: Any, dataset: Dataset, model: Any) -> None:
        self.config, self.model, self.sequences = config, model, _sequences_of(dataset)
        self.generator = torch.Generator().manual_seed(config["seed"])
        most, sequences = config["MAX_ITEM_LIST_LENGTH"], self.sequences
        n_inputs = np.maximum(sequences.counts - 1, 0)
        self.users, numbers = spans(np.zeros_like(n_inputs), -(-n_inputs // most))
        self.ends = (sequences.starts + n_inputs)[self.users] - numbers * most
        self.lengths = np.minimum(self.ends - sequences.starts[self.users], most)
        size = min(config["train_batch_size"], -(-n_inputs.sum() // config["min_steps"]))
        self.cuts = np.flatnonzero(np.diff((np.cumsum(np.sort(self.lengths)) - 1) // size)) + 1

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def __iter__(self) -> Iterator[Interaction]:
        jitter = 1 + 0.2 * torch.rand(len(self.lengths), generator=self.generator).numpy()
        batches = np.split(np.argsort(self.lengths * jitter), self.cuts)
        for number in torch.randperm(len(batches), generator=self.generator).tolist():
            yield Interaction(self._fields(self.users[batches[number]], self.ends[batches[number]])).to(
                self.config["device"]
            )

    def _fields(self, users: np.ndarray, ends: np.ndarray) -> dict[str, torch.Tensor]:
        sequences, items = self.sequences, self.sequences.events.items
        windows = sequences.windows(users, ends, self.config["MAX_ITEM_LIST_LENGTH"])
        fields = prefix_fields(self.config, self.model, sequences, users, ends)
        fields[NEXT_ITEMS] = torch.from_numpy(windows.of(items[1:]))
        if not (self.config["repeatable"] or sequences.events.are_weights):
            rows, positions = spans(sequences.starts[users], ends + 1 - sequences.starts[users])
            first = np.full((len(users), sequences.events.shape[1]), _NEVER, np.int32)
            np.minimum.at(
                first, (rows, items[positions]), (positions - windows.positions[rows, 0]).astype(np.int32)
            )
            fields[FIRST_TAKEN] = torch.from_numpy(first)
        return fields


def prefix_batches(config: Any, dataset: Dataset, model: Any) -> Batches:
    if config.final_config_dict.get("loss_type") in ("CE", "NLL"):
        return PrefixBatches(config, dataset).start(model)
    if not config["train_neg_sample_args"]:
        if config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE:
            raise needs_negatives(config)
        return PlainPrefixBatches(config, dataset).start(model)
    if config["train_neg_sample_args"]["dynamic"]:
        raise UserError("A sequential model cannot have train_neg_sample_args.dynamic. Leave it out.")
    return PrefixNegativeBatches(config, dataset, model).start(model)
