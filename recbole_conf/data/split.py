"""The training, validation and test rows: the same as stock RecBole's, in the same order."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.interaction import Interaction

from recbole_conf.compat.dataset import Dataset
from recbole_conf.data.pairs import PairSet
from recbole_conf.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """The rows of one part of the split, by internal id."""

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray | None
    times: np.ndarray | None
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def pairs(self) -> PairSet:
        return PairSet(self.users, self.items, self.shape)

    @cached_property
    def rated(self) -> "Part":
        """The rows that have a rating."""
        known = np.zeros(len(self), bool) if self.ratings is None else ~np.isnan(self.ratings)
        return self if known.all() else self.take(known)

    def take(self, rows: np.ndarray) -> "Part":
        ratings, times = (None if values is None else values[rows] for values in (self.ratings, self.times))
        return Part(self.users[rows], self.items[rows], ratings, times, self.shape)

    def relevant(self, threshold: float | None) -> PairSet:
        """The pairs that count as hits."""
        if threshold is None or self.ratings is None:
            return self.pairs
        liked = self.ratings >= threshold
        return PairSet(self.users[liked], self.items[liked], self.shape)


@dataclass(frozen=True)
class Split:
    """`dataset` holds the training rows alone; it is all that a model sees."""

    dataset: Dataset
    train: Part
    valid: Part
    test: Part
    user_ids: np.ndarray
    item_ids: np.ndarray
    per_user: bool  # whether the split's rule fixes each user's numbers of rows

    @cached_property
    def held_out_ratios(self) -> np.ndarray:
        """Each user's test rows for each validation row. Only numbers of rows are read.

        A user's own number could tell how active they will be, so users are pooled: all of them, or,
        where a rule fixes the numbers, those with as many training rows.
        """
        train, valid, test = (part.pairs.counts for part in (self.train, self.valid, self.test))
        both = (valid > 0) & (test > 0)
        if not both.any():
            ratio = test[test > 0].mean() / valid[valid > 0].mean() if test.any() and valid.any() else 1.0
            return np.full(len(train), ratio)
        groups = train if self.per_user else np.zeros_like(train)
        tests, valids = (np.bincount(groups, counts * both)[groups] for counts in (test, valid))
        return np.where(valids > 0, tests / np.maximum(valids, 1), test[both].sum() / valid[both].sum())

    def frame(self, part: Part) -> pd.DataFrame:
        """A part with its original ids."""
        columns = {
            "user_id": self.user_ids[part.users],
            "item_id": self.item_ids[part.items],
            "rating": part.ratings,
            "timestamp": part.times,
        }
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def split_dataset(dataset: Dataset, config: Any) -> Split:
    columns = dataset.inter_feat.interaction
    users, items, ratings, times = (
        columns[field].numpy() if field in columns else None
        for field in (dataset.uid_field, dataset.iid_field, dataset.rating_field, dataset.time_field)
    )
    if config["threshold"] and ratings is None:
        raise UserError(
            f"The setting threshold needs ratings, but no column '{dataset.rating_field}' is loaded."
        )
    for threshold in (config["threshold"] or {}).values():
        if not (ratings >= threshold).any():
            raise UserError(f"No rating reaches the threshold of {threshold:g}, so nothing could be a hit.")
    whole = Part(users, items, ratings, times, (dataset.user_num, dataset.item_num))  # type: ignore[arg-type]

    if config["benchmark_filename"]:
        rows = np.split(np.arange(len(whole)), np.cumsum(dataset.file_size_list)[:-1])
        if len(rows) == 2:
            shares = config["eval_args"]["split"].get("RS", [8, 1])[:2]
            order = _order(whole, len(rows[0]), config)
            rows = [*_by_user(whole.users, order, _by_ratio(dataset, shares)), rows[1]]
            logger.info("Took %d validation rows from the training file.", len(rows[1]))
    else:
        rows = _divide(dataset, whole, config)
    if not len(rows[0]):
        raise UserError("The split leaves no training rows. Raise the first share of eval_args.split.")

    if config["drop_unseen_items"]:
        seen = np.bincount(whole.items[rows[0]], minlength=dataset.item_num) > 0
        rows = [index[seen[whole.items[index]]] for index in rows]
    training = Interaction({field: values[torch.from_numpy(rows[0])] for field, values in columns.items()})
    if ratings is not None:
        training[dataset.rating_field] = training[dataset.rating_field].float()
    return Split(
        dataset.copy(training),
        whole.take(rows[0]),
        whole.take(rows[1]),
        whole.take(rows[2]),
        dataset.field2id_token[dataset.uid_field],
        dataset.field2id_token[dataset.iid_field],
        is_per_user(config),
    )


def is_per_user(config: Any) -> bool:
    by_ratio = "RS" in config["eval_args"]["split"] and config["eval_args"]["group_by"] == "user"
    return by_ratio and not config["benchmark_filename"]


def _times(whole: Part, config: Any) -> np.ndarray:
    if whole.times is None:
        raise UserError(
            f"A split in time order needs times, but no column '{config['TIME_FIELD']}' is loaded. "
            "Name it with TIME_FIELD and in load_col, or split at random with --eval_args.order=RO."
        )
    if missing := int(np.isnan(whole.times).sum()):
        raise UserError(f"A split in time order needs a time in every row, but {missing} rows have none.")
    return whole.times


def _order(whole: Part, size: int, config: Any) -> np.ndarray:
    """The first `size` rows, by time or shuffled as RecBole shuffles them straight after seeding."""
    if config["eval_args"]["order"] == "TO":
        return np.argsort(_times(whole, config)[:size], kind="stable")
    return torch.randperm(size, generator=torch.Generator().manual_seed(config["seed"])).numpy()


def _divide(dataset: Dataset, whole: Part, config: Any) -> list[np.ndarray]:
    order = _order(whole, len(whole), config)
    ((kind, shares),) = config["eval_args"]["split"].items()
    if kind == "LS":
        return _by_user(whole.users, order, lambda size: _leave_one_out(size, shares))
    if kind == "KF":
        return _fold(whole.users, order, *shares)
    if kind == "TS":
        train, _, test = (share / sum(shares) for share in shares)
        times = _times(whole, config)
        order = order[np.argsort(times[order], kind="stable")]
        logger.warning("A TS split's test rows are unlike its validation rows, so confidence is only rough.")
        late = times[order] > np.percentile(times, 100 * (1 - test))
        return [
            *_by_user(whole.users, order[~late], lambda size: [int(size * train / (1 - test))]),
            order[late],
        ]
    if config["eval_args"]["group_by"] == "none":
        return np.split(order, _by_ratio(dataset, shares)(len(order)))
    return _by_user(whole.users, order, _by_ratio(dataset, shares))


def _fold(users: np.ndarray, order: np.ndarray, folds: int, fold: int) -> list[np.ndarray]:
    """Deal each user's rows round the folds: `fold` is the test rows, and the next one the validation rows."""
    order = order[np.argsort(users[order], kind="stable")]
    turn = (np.arange(len(order)) - fold) % folds
    turn[np.bincount(users)[users[order]] < 3] = 2  # they would be left with no training row
    return [order[turn >= 2], order[turn == 1], order[turn == 0]]


def _by_ratio(dataset: Dataset, shares: Sequence[float]) -> Callable[[int], list[int]]:
    return lambda size: dataset._calcu_split_ids(size, [share / sum(shares) for share in shares])


def _leave_one_out(size: int, mode: str) -> list[int]:
    last = max(size - 1, 1)
    return {
        "valid_and_test": [max(size - 2, 1), last],
        "valid_only": [last, size],
        "test_only": [last, last],
    }[mode]


def _by_user(users: np.ndarray, order: np.ndarray, cuts: Callable[[int], list[int]]) -> list[np.ndarray]:
    """Cut each user's rows, taken in `order`, at the positions that `cuts` gives for their number."""
    groups = pd.factorize(users[order])[0]
    grouped = np.argsort(groups, kind="stable")
    groups, sizes = groups[grouped], np.bincount(groups)
    position = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[groups]
    distinct, which = np.unique(sizes, return_inverse=True)
    bounds = np.array([cuts(int(size)) for size in distinct])
    parts = (position[:, None] >= bounds[which[groups]]).sum(axis=1)
    return [order[grouped[parts == number]] for number in range(bounds.shape[1] + 1)]
