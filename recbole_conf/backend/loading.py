"""From the settings to a dataset and its split."""

import logging

import pandas as pd

from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.knowledge_dataset import KnowledgeDataset
from recbole_conf.backend.locate import Location, locate
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting import splitters
from recbole_conf.splitting.folds import Plan
from recbole_conf.splitting.split import Split

logger = logging.getLogger(__name__)


def dataset_class(settings: Settings) -> type[Dataset]:
    return KnowledgeDataset if settings.data.linked_items_only else Dataset


def load_split(
    settings: Settings, config: Config, frame: pd.DataFrame | None = None
) -> tuple[Dataset, Split]:
    """The split, and the dataset with its training rows alone."""
    dataset = dataset_class(settings)(config, locate(settings) if frame is None else Location.of(frame))
    events, evaluation = dataset.events(), settings.evaluation
    _check_threshold(events, settings)
    order = splitters.Order(evaluation.eval_args.order == "TO", settings.run.seed)
    split = Split.of(events, _splitter(settings, dataset), order, evaluation.drop_unseen_items)
    counts = (*(size - 1 for size in events.shape), *map(len, split.parts.values()))
    logger.info(
        "%s: %d users, %d items; %d training, %d validation and %d test rows.", settings.dataset, *counts
    )
    return dataset.holding(split.train), split


def plan_of(split: Split, settings: Settings) -> Plan:
    evaluation = settings.evaluation
    modes = evaluation.eval_args.mode.valid, evaluation.eval_args.mode.test
    return split.plan(evaluation.lowest_hit, settings.run.seed, modes, evaluation.valid_users)


def _splitter(settings: Settings, dataset: Dataset) -> splitters.Splitter:
    rule, group_by = settings.evaluation.eval_args.split, settings.evaluation.eval_args.group_by
    if settings.data.benchmark_filename:
        return splitters.ReadyMade(dataset.file_size_list, rule.RS[:2] or [8, 1])
    if rule.LS:
        return splitters.LeaveOneOut(rule.LS)
    if rule.KF:
        return splitters.KFold(*rule.KF)
    if rule.TS:
        return splitters.AtOneMoment(rule.TS)
    return splitters.ByRatio(rule.RS) if group_by == "user" else splitters.ByOverallRatio(rule.RS)


def _check_threshold(events: Events, settings: Settings) -> None:
    if (threshold := settings.evaluation.lowest_hit) is None:
        return
    if events.ratings is None:
        raise UserError(
            f"The setting threshold needs ratings, but no column '{settings.data.RATING_FIELD}' is loaded."
        )
    if not (events.ratings >= threshold).any():
        raise UserError(f"No rating reaches the threshold of {threshold:g}, so nothing could be a hit.")
