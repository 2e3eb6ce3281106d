"""Holding a forecast's earlier lists against the events of an update: the level follows them, and some are audited."""

import logging
import math
from dataclasses import replace

import numpy as np

from recbole_conf.calibration.calibration import Calibration, PendingLists
from recbole_conf.calibration.level import LENGTH, Tally, with_odds_times
from recbole_conf.config.types import DAY
from recbole_conf.data.arrays import Columns, rows_where
from recbole_conf.data.clock import date_of
from recbole_conf.data.events import Events
from recbole_conf.evaluator.agreement import TOLERANCE
from recbole_conf.evaluator.audit import Audit, Check, check_rows, own_lists
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.task.backtest import step_of, why_interrupted, why_not_covered
from recbole_conf.task.base import Period, Task

logger = logging.getLogger(__name__)

_MOST_USERS = 20_000
_IN_A_HORIZON = 4  # the most lists that are put aside
_HORIZONS_KEPT = 2  # so that events which come late still count


def followed(old: Recommender, later: Task, title: str) -> tuple[Calibration, Audit | None]:
    """The calibration for `later`, which is the run's task with the new events; and the latest audit that fell due."""
    if not (old.task.period() and old.scorer.calibrators):
        return old.calibration, None
    calibration, check = _followed(old, later.history)
    if old.calibration.of_visits:
        of_visits, _ = _followed(old.at_visit, later.history)
        calibration = replace(calibration, of_visits=replace(of_visits, reranker=None))
    calibration = calibration.levelled_for(later)
    if not math.isclose(change := calibration.odds_factor / old.calibration.odds_factor, 1):
        logger.info("From now on the odds are multiplied by %.2f.", change)
    if check is None:
        return calibration, None
    audit = Audit(title, {"lists": check}, TOLERANCE)
    logger.info("Audit of earlier lists. %s %s", check.sentence, audit.conclusion(check))
    return calibration, audit


def _followed(old: Recommender, events: Events) -> tuple[Calibration, Check | None]:
    task, level, check, period = old.task, old.calibration.level, None, old.task.period()
    assert period is not None and events.as_of is not None
    waiting, times = _with_todays(old, period), np.asarray(events.times)
    step = step_of(times)
    for lists in waiting:
        end = lists.as_of + period.length
        is_whole = not why_not_covered(times, lists.as_of, period.length, step)
        is_whole &= events.as_of >= end or step < DAY  # with dates alone, the last day is all or nothing
        share = 1.0 if is_whole else level.share_due((events.as_of - lists.as_of) / period.length)
        is_overdue = not is_whole and events.as_of > end
        if is_overdue or why_interrupted(times, lists.as_of, min(events.as_of, end), period.length, step):
            if lists.is_test and task.subject == "lists" and events.as_of > lists.as_of:
                logger.warning(
                    "Events are missing after %s, so those lists are not counted yet.", date_of(lists.as_of)
                )
            continue
        later = events.take((times > lists.as_of) & (times <= end))
        if not (share and len(later) and len((places := _judged(task, lists, later))["hit"])):
            continue
        before_factor = with_odds_times(places["confidence"], 1 / lists.odds_factor)
        tally = Tally.of(lists.as_of, places | {"confidence": before_factor}, share)
        level = level.following(tally, period.length)
        if is_whole and lists.is_test:
            if all(one.start != lists.as_of for one in level.tested):
                then = replace(events.take(times <= lists.as_of), as_of=lists.as_of)
                check = check_rows("lists", task.sentence(lists.as_of), then, places, level)
            level = level.tested_on(Tally.of(lists.as_of, places))
    kept = [lists for lists in waiting if lists.as_of > events.as_of - _HORIZONS_KEPT * period.length]
    return replace(old.calibration, level=level, pending=kept), check


def _judged(task: Task, lists: PendingLists, later: Events) -> Columns:
    """The places that the event is about, each with its `hit` so far."""
    outcomes = later.take(task.is_outcome(later.users, np.asarray(later.times)))
    places = {"user": lists.users, "item": lists.items, "confidence": lists.confidence.astype(float)}
    places = rows_where(places, task.is_asked(lists.users, later.users))
    hits = outcomes.relevant(task.settings.evaluation.lowest_hit)
    return places | {"hit": hits.contains(places["user"], places["item"])}


def _with_todays(old: Recommender, period: Period) -> list[PendingLists]:
    """The waiting lists, and the run's own unless the latest of those are nearly as new."""
    waiting, calibration = list(old.calibration.pending), old.calibration
    tests = [*(one.as_of for one in waiting if one.is_test), *(one.start for one in calibration.level.tested)]
    slack = min(period.length / 10, DAY / 2)  # as one night's last event is earlier than another's
    is_test = period.start >= max(tests, default=-np.inf) + period.length - slack
    if waiting and not is_test and period.start < waiting[-1].as_of + period.length / _IN_A_HORIZON:
        return waiting
    users = np.random.default_rng(0).permutation(np.flatnonzero(old.task.history.pairs.counts))[:_MOST_USERS]
    lists = own_lists(old, LENGTH, np.sort(users)).dropna(subset="confidence")
    users, items = old.data.users.numbers(lists.user_id), old.data.items.numbers(lists.item_id)
    places = users.astype(np.int32), items.astype(np.int32), lists.confidence.to_numpy(np.float32)
    return [*waiting, PendingLists(period.start, *places, calibration.odds_factor, is_test)]
