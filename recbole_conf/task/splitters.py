"""The rules that divide events into training, validation and test rows. Those that RecBole has give its rows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset

from recbole_conf.config.errors import UserError
from recbole_conf.data.clock import date_of, in_seconds
from recbole_conf.data.events import Events
from recbole_conf.data.pairs import grouping_order

logger = logging.getLogger(__name__)

Cuts = Callable[[int], list[int]]  # from a number of rows to the positions at which they are cut
_OTHER_SEEDS = 2**31  # far from the seeds of a suite's repeats


@dataclass(frozen=True)
class Order:
    """The order in which a splitter takes the rows: by time, or shuffled as RecBole does after seeding.

    `tie_keys` has a number for each row that orders those of equal time. Without it, the file's order does.
    """

    by_time: bool
    seed: int
    tie_keys: np.ndarray | None = None

    def of(self, events: Events) -> np.ndarray:
        """`events` are all the rows, or their start."""
        if self.by_time and self.tie_keys is not None:
            return np.lexsort((self.tie_keys[: len(events)], required_times(events)))
        if self.by_time:
            return np.argsort(required_times(events), kind="stable")
        return torch.randperm(len(events), generator=torch.Generator().manual_seed(self.seed)).numpy()

    def reshuffled(self) -> "Order":
        """A random order that owes nothing to this one. An order in time stays as it is."""
        return replace(self, seed=self.seed + _OTHER_SEEDS)


class Splitter(Protocol):
    """Attributes:
    fixes_counts: Whether a user's number of rows decides how many fall in each part.
    follows_order: Whether a shuffled order makes validation and test rows alike.
    """

    fixes_counts: bool = False
    follows_order: bool = True

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        """The positions of the training, the validation and the test rows."""


@dataclass
class ByRatio(Splitter):
    """Each user's rows, in these shares."""

    shares: Sequence[float]
    fixes_counts = True

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        return _by_user(events.users, order.of(events), _ratio_cuts(self.shares))


@dataclass
class ByPooledRatio(Splitter):
    """Each user's training share, rounded down. The other rows of all users are pooled, and divided at random."""

    shares: Sequence[float]

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        train, valid, test = (share / sum(self.shares) for share in self.shares)
        kept, pool = _by_user(events.users, order.of(events), lambda size: [max(_floor(size * train), 1)])
        pool = np.random.default_rng(order.seed).permutation(pool)
        n_valid = _floor(len(pool) * valid / (valid + test)) if valid else 0
        return [kept, pool[:n_valid], pool[n_valid:]]


@dataclass
class WithItemsTrained(Splitter):
    """Moves an item's held-out rows into training until it has `fewest` there: the earliest, or else any."""

    inner: Splitter
    fewest: int

    def __post_init__(self) -> None:
        self.fixes_counts, self.follows_order = self.inner.fixes_counts, self.inner.follows_order

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        train, valid, test = self.inner.divide(events, order)
        lacking = self.fewest - np.bincount(events.items[train], minlength=events.shape[1])
        rows = order.reshuffled().of(events)  # in the split's own order, validation rows tend to come first
        rows = rows[lacking[events.items[rows]] > 0]
        rows = rows[~np.isin(rows, train)]
        items = events.items[rows]
        moved = rows[pd.Series(items).groupby(items).cumcount().to_numpy() < lacking[items]]
        return [np.r_[train, moved], *(part[~np.isin(part, moved)] for part in (valid, test))]


@dataclass
class ByOverallRatio(Splitter):
    """All rows together, in these shares."""

    shares: Sequence[float]

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        return np.split(order.of(events), _ratio_cuts(self.shares)(len(events)))


@dataclass
class LeaveOneOut(Splitter):
    """Each user's last row for each part that `mode` names."""

    mode: str

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        return _by_user(events.users, order.of(events), self._cuts)

    def _cuts(self, size: int) -> list[int]:
        last = max(size - 1, 1)
        cuts = {
            "valid_and_test": [max(size - 2, 1), last],
            "valid_only": [last, size],
            "test_only": [last, last],
        }
        return cuts[self.mode]


@dataclass
class AfterFirstEvent(Splitter):
    """Each user's earliest row trains, since nothing comes before it, and `inner` divides the others."""

    inner: Splitter

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        rows = order.of(events)
        rows = rows[grouping_order(events.users[rows])]
        is_first = np.diff(events.users[rows], prepend=-1) != 0
        others = rows[~is_first]
        if not len(others):
            raise UserError("Every user has one event, so there is no next item. Use a model such as DAN.")
        train, valid, test = self.inner.divide(events.take(others), Order(True, order.seed))
        return [np.r_[rows[is_first], others[train]], others[valid], others[test]]


@dataclass
class KFold(Splitter):
    """Deals each user's rows round the folds: `fold` is the test rows, and the next one the validation rows."""

    folds: int
    fold: int

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        rows = order.of(events)
        rows = rows[grouping_order(events.users[rows])]
        turn = (np.arange(len(rows)) - self.fold) % self.folds
        turn[np.bincount(events.users)[events.users[rows]] < 3] = 2  # they would be left with no training row
        return [rows[turn >= 2], rows[turn == 1], rows[turn == 0]]


@dataclass
class AtOneMoment(Splitter):
    """Tests on all rows after one moment, and validates on each user's last rows before it."""

    shares: Sequence[float]
    follows_order = False

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        train, _, test = (share / sum(self.shares) for share in self.shares)
        rows, times = order.of(events), required_times(events)
        rows = rows[np.argsort(times[rows], kind="stable")]
        logger.warning("A TS split's test rows are unlike its validation rows, so confidence is only rough.")
        late = times[rows] > np.percentile(times, 100 * (1 - test))
        return [
            *_by_user(events.users, rows[~late], lambda size: [int(size * train / (1 - test))]),
            rows[late],
        ]


@dataclass
class AtDates(Splitter):
    """The validation rows start at the first of two ISO `dates`, and the test rows at the second."""

    dates: Sequence[str]
    time_unit: str | None
    follows_order = False

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        if (seconds := in_seconds(required_times(events).astype(float), self.time_unit)) is None:
            raise UserError(
                "A split at dates needs times that are dates. Say what they count, with time_unit."
            )
        rows = order.of(events)
        parts = np.searchsorted(
            [pd.Timestamp(date).timestamp() for date in self.dates], seconds[rows], "right"
        )
        if len(np.unique(parts)) < 3:
            span = f"{date_of(seconds.min())} to {date_of(seconds.max())}"
            raise UserError(f"The dates of the split leave a part with no rows. The times run from {span}.")
        logger.warning(
            "The test rows are of another time than the validation rows, so confidence is only rough."
        )
        return [rows[parts == part] for part in range(3)]


@dataclass
class ReadyMade(Splitter):
    """Files of `sizes` rows, one after another. Of two, the first is divided by `shares` for validation."""

    sizes: Sequence[int]
    shares: Sequence[float]
    follows_order = False

    def divide(self, events: Events, order: Order) -> list[np.ndarray]:
        files = np.split(np.arange(len(events)), np.cumsum(self.sizes)[:-1])
        if len(files) == 3:
            return files
        train, valid = ByRatio(self.shares).divide(events.take(files[0]), order)
        logger.warning(
            "Took %d validation rows from the training file. The confidence is of rows like those, so it is off "
            "if the test file is no random sample.",
            len(valid),
        )
        return [train, valid, files[1]]


def required_times(events: Events) -> np.ndarray:
    if events.times is None:
        raise UserError(
            "A split in time order needs times, but no time column is loaded. "
            "Name it with TIME_FIELD and in load_col, or split at random with --eval_args.order=RO."
        )
    if missing := int(np.isnan(events.times).sum()):
        raise UserError(f"A split in time order needs a time in every row, but {missing} rows have none.")
    return events.times


def _floor(number: float) -> int:
    """0.29 x 100 gives 29, though in floating point it lies just below."""
    return int(round(number, 6))


def _ratio_cuts(shares: Sequence[float]) -> Cuts:
    # RecBole's rounding is a method, but reads nothing of its dataset.
    return lambda size: Dataset._calcu_split_ids(None, size, [share / sum(shares) for share in shares])


def _by_user(users: np.ndarray, order: np.ndarray, cuts: Cuts) -> list[np.ndarray]:
    """Cut each user's rows, taken in `order`, at the positions that `cuts` gives for their number."""
    groups = pd.factorize(users[order])[0]
    grouped, sizes = grouping_order(groups), np.bincount(groups)
    del groups
    order = order[grouped]
    distinct, which = np.unique(sizes, return_inverse=True)
    bounds = np.sort([np.clip([0, *cuts(int(size)), size], 0, size) for size in distinct])
    lengths = np.diff(bounds)[which]  # [users, parts]
    numbers = np.arange(lengths.shape[1], dtype=np.int8)
    parts = np.repeat(np.tile(numbers, len(sizes)), lengths.ravel())
    return [order[parts == number] for number in numbers]
