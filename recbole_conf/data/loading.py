"""From the settings to the data as it was written."""

import logging

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.config.sections import Settings
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.knowledge_dataset import KnowledgeDataset
from recbole_conf.data.locate import Location, locate

logger = logging.getLogger(__name__)

_MANY_REPEATS = 0.1  # as a share of the rows


def dataset_class(settings: Settings) -> type[Dataset]:
    return KnowledgeDataset if settings.data.linked_items_only else Dataset


def read_source(settings: Settings, config: Config, frame: pd.DataFrame | Location | None = None) -> Dataset:
    """The data as it was written: not yet filtered or numbered."""
    location = Location.of(frame) if isinstance(frame, pd.DataFrame) else frame or locate(settings)
    source = dataset_class(settings)(config, location)
    if location.tables and 0 in source.file_size_list:
        raise UserError(f"{('train', 'valid', 'test')[source.file_size_list.index(0)]} has no rows.")
    if len(location.tables) > 1 and not settings.data.repeatable:
        _require_unseen(source)
    _check_threshold(source.inter_feat, settings)
    return source


def note_repeats(repeats: int, rows: int) -> None:
    if repeats >= _MANY_REPEATS * rows:
        logger.warning(
            "%.0f%% of the rows repeat an earlier one's user and item. Lists hold only items that are new to a user; "
            "add --repeatable=True to let them hold what the user has had.",
            100 * repeats / rows,
        )


def _require_unseen(source: Dataset) -> None:
    """A model that was fitted elsewhere scores its own training rows high, which would pass for skill."""
    pairs = pd.MultiIndex.from_frame(source.inter_feat[[source.uid_field, source.iid_field]])
    ends = np.cumsum(source.file_size_list)
    for part, start, end in zip(("validation", "test"), ends, ends[1:], strict=False):
        rows = pairs[start:end]
        if len(seen := rows[rows.isin(pairs[: ends[0]])]):
            raise UserError(
                f"{len(seen):,} of the {len(rows):,} {part} rows are also training rows, such as user '{seen[0][0]}' "
                f"with item '{seen[0][1]}'. The model must not have seen them. If users take items again, "
                "remove the repeats or add --repeatable=True."
            )


def _check_threshold(rows: pd.DataFrame, settings: Settings) -> None:
    threshold, field = settings.evaluation.lowest_hit, settings.data.RATING_FIELD
    if threshold is None:
        return
    if field not in rows:
        raise UserError(f"The setting threshold needs ratings, but no column '{field}' is loaded.")
    if not np.any(rows[field] >= threshold):
        raise UserError(f"No rating reaches the threshold of {threshold:g}, so nothing could be a hit.")
