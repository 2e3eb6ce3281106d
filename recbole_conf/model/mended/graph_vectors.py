"""The sequential models that start from given vectors of a knowledge graph."""

from copy import copy

import numpy as np
import pandas as pd
from recbole.model.sequential_recommender import gru4reckg, ksr

from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError

_ID_KEYS = {"ent": "ENTITY_ID_FIELD", "rel": "RELATION_ID_FIELD"}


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
