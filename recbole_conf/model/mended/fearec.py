"""RecBole's FEARec without a table of all prefixes, and without its printing."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from recbole.model.sequential_recommender import fearec
from torch import Tensor

from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.model.sequential.sequences import Sequences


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
