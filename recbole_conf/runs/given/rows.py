"""The rows that a user hands over, as tables that the usual reader takes."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.dataset import Dataset as StockDataset
from scipy import sparse

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.table import Table
from recbole_conf.data.files.values import tokens


def stock_dataset(rows: object) -> StockDataset | None:
    """That of one of RecBole's loaders, or the dataset itself."""
    found = rows._dataset if isinstance(rows, AbstractDataLoader) else rows
    return found if isinstance(found, StockDataset) else None


def loader_settings(rows: object, rating_field: str) -> dict[str, object]:
    """What a loader's own config says a hit is; nothing for any other rows."""
    if (dataset := stock_dataset(rows)) is None:
        return {}
    settings, own_field = {"repeatable": bool(dataset.config["repeatable"])}, dataset.config["RATING_FIELD"]
    # RecBole's own dataset has turned the ratings into labels by now.
    if own_field in (threshold := dataset.config["threshold"] or {}) and own_field in dataset.inter_feat:
        return settings | {"threshold": {rating_field: threshold[own_field]}}
    return dict(settings)


def as_table(rows: object, part: str, settings: Settings) -> pd.DataFrame | Path:
    data = settings.data
    fields = data.USER_ID_FIELD, data.ITEM_ID_FIELD, data.RATING_FIELD, data.TIME_FIELD
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, str | PathLike):
        if not (path := Path(rows).expanduser()).exists() or path.is_dir():
            raise UserError(f"There is no file {path}, which {part} names.")
        return path
    if sparse.issparse(rows):
        return pd.DataFrame(dict(zip(fields[:3], sparse.find(rows), strict=True))).astype({fields[2]: float})
    if (dataset := stock_dataset(rows)) is None:
        raise UserError(
            f"{part} must be a file, a frame, a scipy sparse matrix or one of RecBole's loaders, "
            f"not {type(rows).__name__}."
        )
    ids = dataset.uid_field, dataset.iid_field
    columns = {
        field: np.asarray(dataset.inter_feat[own])
        for field, own in zip(fields, (*ids, dataset.config["RATING_FIELD"], dataset.time_field), strict=True)
        if own in dataset.inter_feat
    }
    if dataset.label_field in dataset.inter_feat and not loader_settings(rows, data.RATING_FIELD).get(
        "threshold"
    ):
        columns[data.RATING_FIELD] = np.asarray(dataset.inter_feat[dataset.label_field])  # likes and dislikes
    names = {field: dataset.id2token(own, columns[field]) for field, own in zip(fields[:2], ids, strict=True)}
    return pd.DataFrame(columns | names)


def spelling_of_users(train: pd.DataFrame | Path, settings: Settings) -> pd.Series | None:
    """A frame's own values, such as whole numbers, indexed by the text that they are read as. A file has only text."""
    if not isinstance(train, pd.DataFrame):
        return None
    ids = settings.data.USER_ID_FIELD, settings.data.ITEM_ID_FIELD
    place = Table(train, FileForm.of(settings.flat()), ids, []).places[ids[0]]
    own = train.iloc[:, place].dropna().drop_duplicates()
    spelt = own.set_axis(pd.Index(tokens(own), object))
    return spelt[~spelt.index.duplicated()]
