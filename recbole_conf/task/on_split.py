"""What the tasks on RecBole's split share: fit once, calibrate on the validation rows, and measure on the test rows."""

from __future__ import annotations

import logging
import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from recbole_conf.config.sections import Settings
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.data import Data
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.task.base import Task
from recbole_conf.task.folds import Fold
from recbole_conf.task.plan import HistoryUse, Plan, Stage
from recbole_conf.task.split import Split, split_source

logger = logging.getLogger(__name__)

_MANY_PAIRS = 5e9
_LARGE_SHARE = 0.2  # of validation rows to training rows


class OnSplit(Task):
    @classmethod
    def plan(cls, source: Dataset, settings: Settings, use: HistoryUse) -> Plan | None:
        dataset, split = split_source(source, settings)
        plan = cls(split, settings.with_horizon(None)).plan_on(dataset)
        _note_scored_users(plan.tested.test)
        if math.prod(split.train.shape) > _MANY_PAIRS and not settings.evaluation.measured_users:
            logger.warning(
                "Ranking all items for all users will take long. --measured_users=10000 ranks a sample."
            )
        return plan

    def plan_on(self, dataset: Dataset) -> Plan:
        """`dataset` holds the training rows. A refit is a second stage, which has the validation rows too."""
        split, names = self.split, dataset.catalogues
        valid, test = self.valid_fold(names.users), self.test_fold(names.users)
        first = Stage(
            "fit",
            Data.of(dataset, split.train),
            self,
            stopping=valid,
            labels=valid,
            learns_from=[0],
            valid=valid,
            test=test,
        )
        tables = partial(_tables, split, names)
        if not (self.settings.run.refit and len(split.valid)):
            return Plan([first], tables)
        if len(split.valid) > _LARGE_SHARE * len(split.train):
            logger.warning(
                "With so many validation rows a refit gains much, and its confidence will run low."
            )
        task = replace(self, split=replace(split, is_refitted=True))
        second = Stage(
            "refit",
            Data.holding(dataset, task.split.learned),
            task,
            "Fitting again, with the validation rows.",
            test=(refitted := task.test_fold(names.users)),
            level=refitted,
            timed_as="refit",
        )
        return Plan([replace(first, test=None, level=test), second], tables)

    @property
    def is_measured(self) -> np.ndarray:
        return self.split.is_measured

    def valid_fold(self, users: Catalogue) -> Fold:
        """Validation knows nothing of the test rows."""
        return self._fold(self.split.train, self.split.valid, users, stream=0)

    def stored_fold(self, users: Catalogue) -> Fold | None:
        return None if self.split.is_refitted or not len(self.split.valid) else self.valid_fold(users)

    @abstractmethod
    def test_fold(self, users: Catalogue) -> Fold: ...

    def _fold(self, history: Events, outcomes: Events, users: Catalogue, stream: int) -> Fold:
        """`stream` is 0 at validation and 1 at test."""
        evaluation = self.settings.evaluation
        return Fold(
            history,
            outcomes,
            self,
            users.keys,
            (self.settings.run.seed, stream),
            evaluation.eval_args.mode.of_lists[stream],
            most_measured=evaluation.measured_users,
            fewest_outcomes=(evaluation.min_test_rows or 0) if stream else 0,
        )


def _tables(split: Split, names: Catalogues) -> dict[str, pd.DataFrame]:
    return {name: names.frame(part, is_compact=True) for name, part in split.parts.items()}


def _note_scored_users(test: Fold | None) -> None:
    """Say how many users `min_test_rows` leaves."""
    if not test or not test.fewest_outcomes:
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
