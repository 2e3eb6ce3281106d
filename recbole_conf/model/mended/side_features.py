"""The sequential models that read the item file or a graph's vectors. Each says which it lacks, and pickles nothing."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import pandas as pd
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.model.loss import BPRLoss
from recbole.model.sequential_recommender import fdsa, gru4recf, gru4reckg, ksr, s3rec, sasrecf
from recbole.utils import FeatureType
from torch import nn

from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.data.dataset import Dataset

_ID_KEYS = {"ent": "ENTITY_ID_FIELD", "rel": "RELATION_ID_FIELD"}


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


class KSR(ksr.KSR):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, _preloaded(config, dataset, "kg_embedding_size", "ent", "rel"))
