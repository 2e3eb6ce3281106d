"""The sequential models whose faults are in their own steps."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import bert4rec, core, dien, din, fearec, shan
from torch import Tensor

from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.data.dataset import Dataset
from recbole_conf.model.sequential.sequences import Sequences


class BERT4Rec(bert4rec.BERT4Rec):
    """Passes over a batch in which nothing was masked, whose stock loss is 0 / 0."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if self.mask_item_length < 1:
            raise UserError(
                "BERT4Rec would mask nothing: mask_ratio x MAX_ITEM_LIST_LENGTH must be at least 1."
            )
        n_items = self.n_items - 1
        if n_items <= self.max_seq_length and dataset.events().pairs.counts.max() == n_items:
            # RecBole's mask would search for ever for an item that such a history lacks.
            raise UserError(
                f"BERT4Rec cannot mask a history that holds every item. Set MAX_ITEM_LIST_LENGTH below {n_items}."
            )

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if not interaction[self.MASK_INDEX].any():
            return self.output_bias.sum() * 0
        return super().calculate_loss(interaction)


class CORE(core.CORE):
    """Averages an empty history to nothing, and not to 0 / 0."""

    @staticmethod
    def ave_net(item_seq: Tensor, item_emb: Tensor) -> Tensor:
        return core.CORE.ave_net(item_seq, item_emb).nan_to_num()


class SHAN(shan.SHAN):
    """Ranks from a history padded on the left, as in training. Stock takes the padding for the latest items."""

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        fields = interaction.interaction | {self.ITEM_SEQ: interaction[self.INVERSE_ITEM_SEQ]}
        return super().full_sort_predict(Interaction(fields))


class DIN(din.DIN):
    """Keeps its embeddings among its weights alone. The stock model also pickles their layer, with the dataset."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.other_parameter_name: list[str] = []


class DIEN(dien.DIEN):
    """As `DIN`. It draws a negative for each place of a history itself, where RecBole stores one for every prefix."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.other_parameter_name: list[str] = []

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        scores, auxiliary_loss = super().forward(*inputs)
        return scores, auxiliary_loss.nan_to_num()  # a mean of nothing, if every history is one event

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        items, n_items = interaction[self.ITEM_SEQ], self.n_items - 1
        steps = torch.randint_like(items, 1, max(n_items, 2))
        others = ((items - 1 + steps) % n_items + 1) * (items > 0)
        return super().calculate_loss(Interaction(interaction.interaction | {self.NEG_ITEM_SEQ: others}))

    def predict(self, interaction: Interaction) -> Tensor:
        unused = {self.NEG_ITEM_SEQ: interaction[self.ITEM_SEQ]}  # only the loss depends on it
        return super().predict(Interaction(interaction.interaction | unused))


@dataclass(frozen=True)
class _Prefixes:
    """Stands for RecBole's column of item lists. A row is cut when it is asked for, by its event's position."""

    items: Tensor
    lengths: Tensor
    width: int

    def __getitem__(self, position: int) -> Tensor:
        length = int(self.lengths[position])
        return torch.nn.functional.pad(self.items[position - length : position], (0, self.width - length))


class FEARec(fearec.FEARec):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        if (width := config["MAX_ITEM_LIST_LENGTH"]) % 2 or width < 4:
            raise UserError(f"FEARec needs an even MAX_ITEM_LIST_LENGTH of at least 4, not {width}.")
        with redirect_stdout(io.StringIO()):
            super().__init__(config, dataset)
        sequences = Sequences.of(dataset.events())
        items = sequences.events.items
        lengths = np.minimum(np.arange(len(items)) - sequences.starts[sequences.events.users], width)
        targets = np.flatnonzero(lengths)
        rows_by_item = pd.Series(targets).groupby(items[targets]).indices
        self.same_item_index = {item: targets[rows] for item, rows in rows_by_item.items()}
        prefixes = _Prefixes(torch.tensor(items), torch.tensor(lengths), width)
        self.dataset = SimpleNamespace(
            inter_feat={self.ITEM_SEQ: prefixes, self.ITEM_SEQ_LEN: prefixes.lengths}
        )

    def get_same_item_index(self, dataset: Dataset) -> None:
        """Left to the constructor. The stock method compares every row with every other."""
