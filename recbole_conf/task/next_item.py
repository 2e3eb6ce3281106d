"""The event "the item is the user's next one"."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.task.base import chance_that
from recbole_conf.task.folds import Fold
from recbole_conf.task.on_split import OnSplit
from recbole_conf.task.plan import HistoryUse, Plan
from recbole_conf.task.split import CANNOT_MOVE_ROWS

logger = logging.getLogger(__name__)

_SUMMED_PLACES = 20  # only one item can be a hit, so the chances of a user's best add up to 1 at most


class NextItem(OnSplit):
    """Each held-out row is predicted from all of its user's rows before it."""

    name = kind = "next"
    is_of_what_follows = has_events_alike = True

    @classmethod
    def plan(cls, source: Dataset, settings: Settings, use: HistoryUse) -> Plan | None:
        """On a sequential model's split, any model that takes a longer history can be told the validation event too."""
        evaluation = settings.evaluation
        has_that_split = (
            evaluation.first_event_trains and evaluation.eval_args.split.LS and not settings.run.refit
        )
        if use.is_sequential or (has_that_split and use.takes_any_history):
            _require_next_items(source, settings)
            return super().plan(source, settings, use)
        if use.reads_order and evaluation.eval_args.order != "TO":
            logger.warning(
                "A random split leaves gaps in the sequences that a member reads. Give --horizon instead."
            )
        return None

    def test_fold(self, users: Catalogue) -> Fold:
        return self._fold(self.split.train.followed_by(self.split.valid), self.split.test, users, stream=1)

    def asked_users(self, fold: Fold) -> np.ndarray:
        """The event itself says that the user has a next item that is a hit."""
        return fold.users

    @cached_property
    def history(self) -> Events:
        return self.split.train.followed_by(self.split.valid).followed_by(self.split.test)

    def coherent(self, confidence: np.ndarray, sum_of_best: Callable[[int], np.ndarray]) -> np.ndarray:
        return confidence / np.maximum(sum_of_best(_SUMMED_PLACES), 1)

    def sentence(self, latest: float | None = None, by_history: bool = False) -> str:
        counted = self._hit_in_words.removeprefix(",")
        return chance_that(f"the item is the user's next one, given that there is one{counted}")

    def about_strangers(self) -> str:
        return "Its confidence is the share of all users whose next item it was."

    def _first_or_last(self, later: Events, is_repeat: np.ndarray) -> Events:
        later = later.take(~is_repeat)
        in_time = later.take(np.argsort(np.asarray(later.times), kind="stable"))
        return in_time.take(in_time.one_for_each_pair("first"))

    def is_audited(self, rows: pd.DataFrame, users: np.ndarray, name: str) -> np.ndarray:
        own_last = np.full(self.history.shape[0], -np.inf)
        np.fmax.at(own_last, self.history.users, np.asarray(self.history.times))
        if not (is_later := self.on_clock(rows.timestamp.to_numpy(), name) > own_last[users]).any():
            raise UserError(f"No event of {name} comes after its user's last one in the run's data.")
        return is_later

    def outcomes_among(self, rows: pd.DataFrame, names: Catalogues, name: str) -> pd.DataFrame:
        """Each user's first event that the run would have kept, if it is a hit."""
        if "timestamp" not in rows:
            raise UserError(f"Each user's next item is the first in time, so {name} needs a column of times.")
        if not self.allows_repeats:
            rows = rows[
                ~self.hidden.contains(names.users.numbers(rows.user_id), names.items.numbers(rows.item_id))
            ]
        rows = rows.sort_values("timestamp", kind="stable").drop_duplicates("user_id")
        threshold = self.settings.evaluation.lowest_hit
        return rows if threshold is None else rows[rows.rating >= threshold]

    def audited_places(self, lists: pd.DataFrame, rows: pd.DataFrame, users: Catalogue) -> pd.DataFrame:
        """The confidence is about users who have a next item."""
        return lists[lists.user_id.isin(rows.user_id)]

    def later_fold(self, names: Catalogues, rows: pd.DataFrame) -> Fold:
        raise UserError(
            "A run of the next item is calibrated on each user's last events. Run it again with the new ones."
        )

    def shared_settings(self) -> dict[str, object]:
        evaluation = self.settings.evaluation
        return super().shared_settings() | {
            "eval_args": {"split": {"LS": evaluation.eval_args.split.LS}, "order": "TO"},
            "first_event_trains": evaluation.first_event_trains,
        }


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
    if settings.evaluation.min_item_train_rows:
        raise UserError(CANNOT_MOVE_ROWS)
    logger.info(
        "Lists may hold what the user has had, as in RecBole; --repeatable=False hides it."
        if settings.data.repeatable
        else "Lists hide what the user has had; --repeatable=True lets them hold it, as RecBole does."
    )
