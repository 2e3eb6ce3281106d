"""RecBole's sequential models, with their faults mended. Those that read side files say which they lack."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from copy import copy
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.model.loss import BPRLoss
from recbole.model.sequential_recommender import (
    bert4rec,
    core,
    dien,
    din,
    fdsa,
    fearec,
    gru4recf,
    gru4reckg,
    ksr,
    s3rec,
    sasrecf,
    shan,
)
from recbole.utils import FeatureType
from torch import Tensor, nn

from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.data.dataset import Dataset
from recbole_conf.model.sequential.sequences import Sequences

_ID_KEYS = {"ent": "ENTITY_ID_FIELD", "rel": "RELATION_ID_FIELD"}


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
        prefixes = _Prefixes(torch.tensor(items), torch.tensor(lengths), width)

        def unless_all_alike(rows: np.ndarray) -> np.ndarray:
            """Among several equal sequences, RecBole 1.2.0 would look for a different one for ever."""
            return rows[:1] if all(torch.equal(prefixes[row], prefixes[rows[0]]) for row in rows) else rows

        self.same_item_index = {item: unless_all_alike(targets[rows]) for item, rows in rows_by_item.items()}
        self.dataset = SimpleNamespace(
            inter_feat={self.ITEM_SEQ: prefixes, self.ITEM_SEQ_LEN: prefixes.lengths}
        )

    def get_same_item_index(self, dataset: Dataset) -> None:
        """Left to the constructor. The stock method compares every row with every other."""


def _require_columns(config: Config, dataset: Dataset, key: str, columns: Sequence[str]) -> None:
    for column in columns:
        if dataset.item_feat is None or column not in dataset.item_feat:
            raise UserError(
                f"{config['model']} needs the items' column '{column}', from a file NAME.item beside the data. Load "
                f"it with --load_col.item=[{','.join([dataset.iid_field, *columns])}], or change {key}."
            )
        if dataset.field2type[column] not in (FeatureType.TOKEN, FeatureType.TOKEN_SEQ):
            raise UserError(
                f"{key} must name columns of type token or token_seq, and '{column}' has numbers."
            )


class _OfSelectedFeatures(SequentialRecommender):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        _require_columns(config, dataset, "selected_features", config["selected_features"])
        super().__init__(config, dataset)
        # The features' layer is among the weights already. The stock model also pickles it, with the dataset.
        self.other_parameter_name: list[str] = []


class FDSA(_OfSelectedFeatures, fdsa.FDSA):
    pass


class GRU4RecF(_OfSelectedFeatures, gru4recf.GRU4RecF):
    pass


class SASRecF(_OfSelectedFeatures, sasrecf.SASRecF):
    pass


class S3Rec(s3rec.S3Rec):
    """Starts at its first stage, since the second would load a pickle."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        _require_columns(config, dataset, "item_attribute", [config["item_attribute"]])
        super().__init__(config.replace(train_stage="pretrain"), dataset)

    def start_finetuning(self) -> None:
        self.train_stage = "finetune"
        self.loss_fct = BPRLoss() if self.loss_type == "BPR" else nn.CrossEntropyLoss()


def _vectors(config: Config, dataset: Dataset, suffix: str, size_key: str) -> np.ndarray:
    """A row for each of the graph's ids, which is zero if the file lacks it."""
    table, ids, values = vars(dataset).get(f"{suffix}_feat"), f"{suffix}_id", f"{suffix}_emb"
    if table is None or ids not in table or values not in table:
        raise UserError(
            f"{config['model']} needs a file NAME.{suffix} with the columns {ids}:token and {values}:float_seq, "
            f"named in additional_feat_suffix and load_col.{suffix}."
        )
    given = table[values].numpy()
    if given.shape[1:] != (config[size_key],):
        raise UserError(
            f"Each {values} must be a float_seq of {size_key} numbers, which is {config[size_key]}."
        )
    by_token = pd.DataFrame(given, dataset.field2id_token[ids][table[ids].numpy()])
    wanted = dataset.field2id_token[config[_ID_KEYS[suffix]]]
    if not by_token.index.isin(wanted).any():
        raise UserError(f"No {ids} of NAME.{suffix} is in the knowledge graph.")
    return by_token[~by_token.index.duplicated()].reindex(wanted, fill_value=0).to_numpy(copy=True)


def _preloaded(config: Config, dataset: Dataset, size_key: str, *suffixes: str) -> Dataset:
    """The vectors are matched by their ids as written, so they need no aliases, and a saved run has them too."""
    matrices = {f"{suffix}_id": _vectors(config, dataset, suffix, size_key) for suffix in suffixes}
    preloaded = copy(dataset)
    preloaded.get_preload_weight = matrices.__getitem__
    return preloaded


class GRU4RecKG(gru4reckg.GRU4RecKG):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, _preloaded(config, dataset, "embedding_size", "ent"))
        self.dropout_prob = config["dropout_prob"]

    def train(self, mode: bool = True) -> "GRU4RecKG":
        """RecBole 1.2.0 makes its dropout anew in each pass, from this share, and so never turns it off."""
        self.dropout = self.dropout_prob if mode else 0.0
        return super().train(mode)


class KSR(ksr.KSR):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, _preloaded(config, dataset, "kg_embedding_size", "ent", "rel"))
