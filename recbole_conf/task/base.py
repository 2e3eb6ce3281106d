"""A task: the event that a confidence is the chance of, with all that follows from it.

Other packages call these methods, and never ask which task they have. A new task overrides what differs.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, TypedDict

import numpy as np
import pandas as pd
from typing_extensions import Self

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.clock import PLAINLY_DATED, in_seconds, ticks_a_second
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet
from recbole_conf.task import features
from recbole_conf.task.features import ItemFeatures
from recbole_conf.task.folds import Fold
from recbole_conf.task.overlap import Clock, are_coarse, are_known
from recbole_conf.task.plan import HistoryUse, Plan
from recbole_conf.task.split import Split


class EventRecord(TypedDict, total=False):
    """What `result.json` says of the event."""

    kind: str
    sentence: str
    horizon_days: float
    as_of: str
    rating_sentence: str


@dataclass(frozen=True)
class Period:
    """The time that a confidence is about, in seconds."""

    start: float
    length: float

    @property
    def end(self) -> float:
        return self.start + self.length

    @property
    def has_passed(self) -> bool:
        """By this machine's clock. Times that count from their own start never have."""
        return self.start >= PLAINLY_DATED[0] and time.time() > self.end


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Attributes:
    name: Under which a run folder stores it.
    kind: What `result.json` calls it.
    test_note: What a reader must know of the test figures.
    subject: Under which key of `verdict` its lists are judged.
    given_in_words: What a sum of confidences takes for granted, as the end of a sentence.
    is_of_what_follows: Whether the event is about what users do after the last of their history.
    spans_fits: Whether one calibrator serves several fits, whose scores do not compare.
    speaks_of_hidden_pairs: Whether a pair that no list may hold has a confidence all the same.
    has_events_alike: Whether a user may take an item twice in one moment.
    speaks_of_ratings: Whether a rating model's predictions are about ratings, and not about this event.
    refits_on_update: Whether an update trains the model again, unless it is told not to.
    trust_in_latest: The share of the latest window's error by which the level of confidence is corrected.
    rare_lengths: The share of users whose histories are too short to count as usual.
    split: The run's events.
    is_of_strangers: Whether the users are given by a history, so that their numbers mean nothing.
    """

    name: ClassVar[str]
    kind: ClassVar[str]
    test_note: ClassVar[str] = ""
    subject: ClassVar[str] = "lists"
    given_in_words: ClassVar[str] = ""
    is_of_what_follows: ClassVar[bool] = False
    spans_fits: ClassVar[bool] = False
    speaks_of_hidden_pairs: ClassVar[bool] = True
    has_events_alike: ClassVar[bool] = False
    speaks_of_ratings: ClassVar[bool] = True
    refits_on_update: ClassVar[bool] = False
    trust_in_latest: ClassVar[float] = 0.0
    rare_lengths: ClassVar[float] = 0.05

    split: Split
    settings: Settings
    is_of_strangers: bool = False

    # Planning a run

    @classmethod
    def plan(cls, source: Dataset, settings: Settings, use: HistoryUse) -> Plan | None:
        """None unless these rows, settings and model make a run of this task."""
        return None

    @property
    def is_in_time(self) -> bool:
        """Whether the outcomes come after the history."""
        return self.settings.evaluation.eval_args.is_in_time

    @property
    def rivals(self) -> Sequence[str]:
        """The rules of thumb that a model is tested beside, other than the most popular items."""
        return ()

    def asked_users(self, fold: Fold) -> np.ndarray:
        """Without those who liked no outcome, the confidence would come out too high."""
        return fold.users_with_outcomes

    # The run's events

    @cached_property
    def history(self) -> Events:
        """What the model is told of the users when it serves."""
        return self.split.learned

    @cached_property
    def held_out(self) -> Events:
        """What users have had beyond that: the validation and test rows, and any that a filter removed."""
        return Events.joined(self.split.left_out, self.split.valid, self.split.test)

    @cached_property
    def last_time(self) -> float:
        """Of all the run's events, held out or not; NaN if they have none."""
        return float(np.fmax.reduce([part.last_time for part in self.split.parts.values()]))

    @property
    def allows_repeats(self) -> bool:
        """Whether a list may hold what the user has had."""
        return self.settings.data.repeatable

    @cached_property
    def hidden(self) -> PairSet:
        """The pairs that no served list holds."""
        if self.allows_repeats:
            return Events.joined(self.held_out, self.history).disliked
        return self.history.had | self.held_out.had

    # What calibrators are told

    def item_features(self, history: Events) -> ItemFeatures:
        return features.of_items(history, self.allows_repeats, by_shares=self.is_of_what_follows)

    def user_features(self, queries: Queries, items: ItemFeatures) -> Columns:
        return {"log_activity": np.log1p(queries.history.counts)}

    def pair_features(self, queries: Queries, pairs: Places, items: ItemFeatures) -> Columns:
        found = {name: column[pairs[1]] for name, column in items.columns.items()}
        if self.allows_repeats or queries.history.are_weights:
            found |= features.pair_repeats(queries, pairs, items)
        return found

    def calibrator_features(self, queries: Queries, pairs: Places, items: ItemFeatures) -> Columns:
        """Further ones, which no model reads."""
        return {}

    def popularity(self, history: Events) -> np.ndarray:
        """Each item's share, by which a user of whom nothing is known is served."""
        return history.pairs.item_counts / len(history.pairs)

    # From the chance of a calibration label to the chance of the event. By default they are the same.

    @property
    @abstractmethod
    def is_measured(self) -> np.ndarray:
        """For each user, whether their confidence was measured. If not, it is NaN."""

    @property
    def hides_outcomes(self) -> bool:
        """Whether the lists that are finally tested leave out the calibration's outcomes."""
        return False

    @property
    def usual_ratio(self) -> float:
        """The hits of this event for each hit of a calibration label, over all users."""
        return 1.0

    def ceiling(self, users: np.ndarray) -> np.ndarray:
        """The highest chance that a calibration label of each user can have."""
        return np.ones(len(users))

    def probability(
        self,
        chance: np.ndarray,
        users: np.ndarray,
        inclusion: np.ndarray | float = 1.0,
        odds_factor: float = 1.0,
    ) -> np.ndarray:
        """`inclusion` is how likely a miss is to be among the ranked candidates at all, against a hit."""
        of_hit, of_miss = self._chances(chance, users)
        probability = of_hit / (of_hit + inclusion * of_miss / odds_factor)
        return probability if self.is_of_strangers else np.where(self.is_measured[users], probability, np.nan)

    def _chances(self, chance: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That an item is a hit in the list, and that it is a miss in the list."""
        return chance, 1 - chance

    def coherent(self, confidence: np.ndarray, sum_of_best: Callable[[int], np.ndarray]) -> np.ndarray:
        """Mend what follows from calibrating each pair alone. `sum_of_best(n)` is of each pair's user's best n."""
        return confidence

    @property
    def season(self) -> float:
        """By what the odds are multiplied, for what happened at this time of last year."""
        return 1.0

    # The same run's other events

    @property
    def at_visit(self) -> Task | None:
        """The event of a user's next visit, if the run has that too."""
        return None

    @property
    def in_mid_visit(self) -> Task:
        """The event of those users, given by a history, for whom `is_in_mid_visit` holds."""
        return self

    def is_in_mid_visit(self, queries: Queries) -> np.ndarray:
        return np.zeros(len(queries), bool)

    # In words

    @abstractmethod
    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        """What a confidence is the chance of. `latest` is the time of the user's last event, if that is later."""

    def about_new_items(self, latest: float | None = None, by_history: bool = False) -> str:
        """The same for served lists, which leave out every held-out row."""
        return self.sentence(latest, by_history)

    @abstractmethod
    def about_strangers(self) -> str:
        """The same for the popular list."""

    def record(self) -> EventRecord:
        return {"kind": self.kind, "sentence": self.sentence()}

    def period(self, latest: float | None = None) -> Period | None:
        """None for an event that is about no stretch of time."""
        return None

    @cached_property
    def misleads_about_the_future(self) -> bool:
        """On timed data, the chance of a held-out row is measurably not that of what users do next."""
        times = self.history.times
        return not self.is_of_what_follows and times is not None and not np.isnan(times).all()

    @property
    def _hit_in_words(self) -> str:
        """Which events count, as the end of a sentence."""
        if kinds := self.settings.data.event_kinds:
            return f", in an event of the kind {' or '.join(kind for kind in kinds if kinds[kind] == 'hit')}"
        threshold = self.settings.evaluation.lowest_hit
        return "" if threshold is None else f", with a rating of {threshold:g} or more"

    # Later events: in a history, an update or an audit. `name` is their table's, for messages.

    def on_clock(self, times: np.ndarray, name: str) -> np.ndarray:
        """In the unit in which the run's own times were written."""
        own, given = ticks_a_second(self.history.last_time), ticks_a_second(np.nanmax(times))
        return times * own / given if own and given and own != given else times

    def check_update(self, rows: pd.DataFrame, name: str) -> None:
        """Refuse events that would mislead the run."""
        return

    def in_seconds(self, times: np.ndarray) -> np.ndarray | None:
        """From the run's clock; None if its times are no dates."""
        return in_seconds(times.astype(float), self.settings.data.time_unit)

    @cached_property
    def own_clock(self) -> Clock | None:
        """None if the run's events are not dated."""
        times = np.concatenate(
            [[], *(part.times for part in self.split.parts.values() if part.times is not None)]
        )
        own = self.in_seconds(times[~np.isnan(times)]) if not np.isnan(times).all() else None
        return None if own is None else Clock.of(own)

    def new_among(self, given: Events, earlier: Events, name: str) -> Events:
        """Those of the given events that are not among their users' `earlier` ones, nor were sent twice."""
        clock, none = self.own_clock, earlier.take(np.zeros(0, int))
        if not (clock and len(given)) or (seconds := self.in_seconds(np.asarray(given.times))) is None:
            return self.without_repeats(given.not_in(earlier, self.has_events_alike), earlier)
        if not (self.has_events_alike or are_coarse(seconds)):  # where two alike are a true repeat
            given = given.not_in(none)
            seconds = self.in_seconds(np.asarray(given.times))
        own = replace(earlier, times=self.in_seconds(np.asarray(earlier.times))) if len(earlier) else earlier
        if own.times is not None:
            given = given.take(~are_known(replace(given, times=seconds), own, clock, name))
        return self.without_repeats(given, earlier)

    def without_repeats(self, later: Events, earlier: Events) -> Events:
        """Those of `later` that the run would have kept, had it read them with `earlier`."""
        data = self.settings.data
        if later.times is None or data.repeatable or data.event_kinds:
            return later
        return self._first_or_last(later, earlier.pairs.contains(later.users, later.items))

    def _first_or_last(self, later: Events, is_repeat: np.ndarray) -> Events:
        """A new rating counts, but not one that the run has read and dropped."""
        return later.take(~(is_repeat & (np.asarray(later.times) < self.last_time)))

    def as_asked(self, histories: Events) -> Events:
        """Some users' events, the given ones included, as a scorer is to read them."""
        return histories

    def is_unmeasured(self, untimed_events: np.ndarray) -> np.ndarray:
        """For users whose given histories have that many events with no time: whether they get no confidence."""
        return np.zeros(len(untimed_events), bool)

    def followed_by(self, events: Events, left_out: Events) -> Self:
        """After an update. The events may have more users and items; `left_out` are those that a filter removed."""
        split = self.split.widened(events.shape)
        removed = Events.joined(split.left_out, left_out) if len(left_out) else split.left_out
        return replace(self, split=replace(split, train=split.train.followed_by(events), left_out=removed))

    def is_audited(self, rows: pd.DataFrame, users: np.ndarray, name: str) -> np.ndarray:
        """For each timed row, whether it falls in the time that the confidence is about."""
        written, unit = rows.timestamp.to_numpy(float), self.settings.data.time_unit
        own = np.concatenate([np.asarray(part.times, float) for part in self.split.parts.values()])
        seconds, own_seconds = in_seconds(written, unit), in_seconds(own, unit)
        if seconds is not None and own_seconds is not None:
            written, own = seconds, own_seconds
        if not (is_later := written > np.nanmax(own)).any():
            raise UserError(f"No event of {name} comes after the last one of the run's data.")
        return is_later

    def is_outcome(self, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each event of the period, whether it can be a hit."""
        return np.ones(len(users), bool)

    def is_asked(self, users: np.ndarray, came: np.ndarray) -> np.ndarray:
        """For each of `users`, whether the event is about them, if those who `came` had events in the period."""
        return np.ones(len(users), bool)

    def outcomes_among(self, rows: pd.DataFrame, names: Catalogues, name: str) -> pd.DataFrame:
        """Those of the audited rows that the event counts."""
        return rows

    def audited_places(self, lists: pd.DataFrame, rows: pd.DataFrame, users: Catalogue) -> pd.DataFrame:
        """Those whose confidence the audited rows can judge."""
        return lists

    def are_all_events(self, rows: pd.DataFrame) -> bool:
        """Whether audited ratings are all that users did. If not, they may be of items that were shown at random."""
        return False

    @abstractmethod
    def later_fold(self, names: Catalogues, rows: pd.DataFrame) -> Fold:
        """The run's history, with the audited rows as its outcomes. Calibrators that learn from it serve its task."""

    def stored_fold(self, users: Catalogue) -> Fold | None:
        """The one that the calibrators learned from, if the run still has it and its model has not seen it."""
        return None

    # Suites

    def shared_settings(self) -> dict[str, object]:
        """Those that give any other model of a suite this split."""
        return {"horizon": self.settings.data.horizon}

    @property
    def can_be_put_in_time_order(self) -> bool:
        return self.history.times is not None and not self.settings.data.benchmark_filename

    @classmethod
    def order_of(cls, settings: Settings) -> str:
        """How a suite's tables name the way in which the rows are divided."""
        return "time" if settings.evaluation.eval_args.is_in_time else "random"

    @classmethod
    def measured_rows(cls, tables: Callable[[str], pd.DataFrame], settings: Settings) -> pd.DataFrame:
        """The rows of a run folder's `split/test` on which accuracy is measured. `tables` reads one by its name."""
        test, evaluation = tables("split/test"), settings.evaluation
        is_sampled = evaluation.measured_users or evaluation.min_test_rows
        return test[test.user_id.isin(tables("topk").user_id)] if is_sampled else test


def chance_that(what: str) -> str:
    return f"An item's confidence is the chance that {what}."
