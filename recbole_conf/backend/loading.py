"""From the settings to the data, and to RecBole's split of it."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_conf.backend import rating_checks, rating_share
from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.knowledge_dataset import KnowledgeDataset
from recbole_conf.backend.locate import Location, locate
from recbole_conf.core.chance import scrambled
from recbole_conf.core.clock import span_in_seconds
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events, are_likes_and_dislikes
from recbole_conf.core.protocols import Event
from recbole_conf.core.vocabulary import Vocabularies
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting import splitters
from recbole_conf.splitting.folds import Fold, Plan
from recbole_conf.splitting.later_events import AmongLaterEvents
from recbole_conf.splitting.split import Split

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


def judge_ratings(source: Dataset, settings: Settings, predicts_ratings: bool) -> Settings:
    """Refuse ratings that make no scale. Returns the settings, in which a dislike is no hit."""
    settings = rating_share.as_interval(source, settings)
    field = settings.data.RATING_FIELD
    if settings.data.event_kinds:
        return _with_kinds(source, settings, predicts_ratings)
    if any(map(len, written := list(source.written_ratings.values()))):
        may_refuse = settings.data.rating_scale or predicts_ratings  # only then is each rating's place needed
        ratings = pd.concat(source.written_ratings) if may_refuse else pd.concat(written, ignore_index=True)
        if field in (settings.data.val_interval or {}):
            ratings = ratings[source.passes(field, ratings)]
        rating_checks.describe_scale(ratings)
        if settings.data.rating_scale:
            rating_checks.require_stated_scale(ratings, settings.data.rating_scale)
        elif predicts_ratings:
            rating_checks.require_plain_scale(ratings, settings.model)
    source.has_dislikes = field in source.inter_feat and are_likes_and_dislikes(
        source.inter_feat[field].to_numpy()
    )
    if not source.has_dislikes:
        return settings
    logger.info(
        "A row rated below 1 is a dislike: no hit, nothing that a ranking model learns to like, and never listed."
    )
    return settings if settings.evaluation.threshold else settings.with_threshold(1.0)


def _with_kinds(source: Dataset, settings: Settings, predicts_ratings: bool) -> Settings:
    """The reader has put the weights of the kinds of event in place of the ratings."""
    if predicts_ratings or settings.evaluation.lowest_hit not in (None, 1):
        cause = settings.model if predicts_ratings else "threshold"
        raise UserError(
            f"With event_kinds no ratings are read, and {cause} needs them. Leave one of the two out."
        )
    if settings.data.RATING_FIELD not in source.inter_feat:
        raise UserError(
            f"event_kinds takes the place of {settings.data.RATING_FIELD}, so that must be in load_col."
        )
    if not (source.inter_feat[settings.data.RATING_FIELD] >= 1).any():
        raise UserError("No event is of a kind that event_kinds names as a hit.")
    return settings.with_threshold(1.0)


def split_source(
    source: Dataset, settings: Settings, is_of_next_items: bool = False
) -> tuple[Dataset, Split]:
    """The dataset of the training rows alone, with one row for each pair, and the split."""
    data, evaluation = settings.data, settings.evaluation
    if is_of_next_items:
        _require_next_items(source, settings)
    is_in_time = evaluation.eval_args.order == "TO" or bool(evaluation.eval_args.split.TS)
    # Were the latest row of a pair kept, a repeat after a cut in time would erase the event before it.
    keep = data.rm_dup_inter or (None if data.repeatable else "first" if is_in_time else "last")
    dataset = source.prepared(keep)
    if not data.repeatable:
        note_repeats(dataset.n_repeats, len(source.inter_feat))
    events = dataset.events()
    order = _order(events, dataset.vocabularies, settings)
    splitter = _splitter(settings, dataset)
    if evaluation.first_event_trains:
        if not order.by_time or data.benchmark_filename:
            raise UserError("first_event_trains needs eval_args.order=TO, and no ready-made split.")
        splitter = splitters.AfterFirstEvent(splitter)
    if evaluation.min_item_train_rows:
        if is_of_next_items or data.benchmark_filename:
            raise UserError(
                "min_item_train_rows cannot move the rows of a ready-made split, or of a test of next items. "
                "Set it to None; drop_unseen_items leaves such rows out."
            )
        splitter = splitters.WithItemsTrained(splitter, evaluation.min_item_train_rows)
    split = replace(
        Split.of(events, splitter, order, evaluation.drop_unseen_items), is_of_next_items=is_of_next_items
    )
    if data.val_interval or evaluation.drop_unseen_items:
        had = dataset.vocabularies.known_events(source.inter_feat, *source.event_fields[:3])
        kept = split.train.pairs | split.valid.pairs | split.test.pairs
        split = replace(split, left_out=had.take(~kept.contains(had.users, had.items)))
    counts = (*(size - 1 for size in events.shape), *map(len, split.parts.values()))
    logger.info(
        "%s: %d users, %d items; %d training, %d validation and %d test rows.", settings.dataset, *counts
    )
    return dataset.holding(
        split.train
        if keep and not data.event_kinds
        else split.train.take(split.train.one_for_each_pair("last"))
    ), split


def _require_next_items(source: Dataset, settings: Settings) -> None:
    eval_args = settings.evaluation.eval_args
    if source.time_field not in source.inter_feat:
        raise UserError(
            f"{settings.model} reads events in time order, and the data has no column '{source.time_field}'. Name "
            "the times with TIME_FIELD; a running number will do. Or use a model that needs none, such as Stack."
        )
    if not eval_args.split.LS or eval_args.order != "TO" or settings.data.benchmark_filename:
        raise UserError(
            f"{settings.model} is tested on each user's last event, so it needs eval_args with order TO and the split "
            "{LS: valid_and_test}, and no ready-made split. To test on a period of time, give --horizon instead."
        )
    logger.info(
        "Lists may hold what the user has had, as in RecBole; --repeatable=False hides it."
        if settings.data.repeatable
        else "Lists hide what the user has had; --repeatable=True lets them hold it, as RecBole does."
    )


def plan_of(split: Split, names: Vocabularies, settings: Settings) -> Plan:
    evaluation = settings.evaluation
    modes = evaluation.eval_args.mode.of_lists
    plan = split.plan(
        evaluation.lowest_hit,
        names.users.keys,
        settings.run.seed,
        modes,
        evaluation.valid_users or evaluation.measured_users,
        settings.data.repeatable,
    )
    if not evaluation.min_test_rows:
        return plan
    luck = split.luck if evaluation.pool_held_out_rows and not split.is_of_next_items else None
    return replace(plan, test=replace(plan.test, fewest_outcomes=evaluation.min_test_rows, luck=luck))


def note_scored_users(test: Fold) -> None:
    """Say how many users `min_test_rows` leaves."""
    if not test.fewest_outcomes:
        return
    if not len(test.asked_users):
        logger.warning(
            "No user has %d test rows, so no list is tested. Lower min_test_rows.", test.fewest_outcomes
        )
        return
    logger.info(
        "The lists of %d users are tested: those with %d test rows or more.",
        len(test.asked_users),
        test.fewest_outcomes,
    )


def served_event(split: Split, names: Vocabularies, settings: Settings, is_later: bool) -> Event:
    """That of a finished run. `is_later` says that its calibrators learned from later events."""
    if not is_later:
        return plan_of(split, names, settings).test.event
    horizon = span_in_seconds(settings.data.horizon) if settings.data.horizon else None
    return AmongLaterEvents(
        horizon, split.history.pairs.counts > 0, settings.data.repeatable, split.odds_factor
    )


def note_repeats(repeats: int, rows: int) -> None:
    if repeats >= _MANY_REPEATS * rows:
        logger.warning(
            "%.0f%% of the rows repeat an earlier one's user and item. Lists hold only items that are new to a user; "
            "add --repeatable=True to let them hold what the user has had.",
            100 * repeats / rows,
        )


def _order(events: Events, names: Vocabularies, settings: Settings) -> splitters.Order:
    by_time, seed = settings.evaluation.eval_args.order == "TO", settings.run.seed
    if not by_time or settings.data.ties == "file":
        return splitters.Order(by_time, seed)
    if tied := int(pd.DataFrame({0: events.users, 1: splitters.required_times(events)}).duplicated().sum()):
        logger.info(
            "%d rows have the time of another of their user's. The seed orders them; --ties=file would not.",
            tied,
        )
    of_pairs = scrambled(names.users.keys, seed)[events.users] ^ names.items.keys[events.items]
    return splitters.Order(by_time, seed, scrambled(of_pairs, 0))


def _splitter(settings: Settings, dataset: Dataset) -> splitters.Splitter:
    rule, group_by = settings.evaluation.eval_args.split, settings.evaluation.eval_args.group_by
    if settings.evaluation.pool_held_out_rows:
        if not rule.RS or group_by != "user" or settings.data.benchmark_filename:
            raise UserError(
                "pool_held_out_rows needs eval_args with an RS split and group_by user, and no ready-made split."
            )
        return splitters.ByPooledRatio(rule.RS)
    if len(dataset.location.tables) == 2:  # training and validation rows, and none to test on
        return splitters.ReadyMade([*dataset.file_size_list, 0], ())
    if settings.data.benchmark_filename:
        return splitters.ReadyMade(dataset.file_size_list, rule.RS[:2] or [8, 1])
    if rule.LS:
        return splitters.LeaveOneOut(rule.LS)
    if rule.KF:
        return splitters.KFold(*rule.KF)
    if rule.TS:
        return splitters.AtOneMoment(rule.TS)
    return splitters.ByRatio(rule.RS) if group_by == "user" else splitters.ByOverallRatio(rule.RS)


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
