"""Auditing lists once the time that they were about has passed, and moving the level towards what came true."""

import logging
import math
from dataclasses import replace

import numpy as np

from recbole_conf.calibration.calibration import Calibration, PendingLists
from recbole_conf.data.clock import date_of
from recbole_conf.data.events import Events
from recbole_conf.evaluator.agreement import TOLERANCE
from recbole_conf.evaluator.audit import Audit, check_rows, own_lists
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.task.backtest import step_of, why_not_covered
from recbole_conf.task.base import Period, Task

logger = logging.getLogger(__name__)

_LENGTH, _MOST_USERS = 10, 20_000  # of the lists that are audited
_HORIZONS_KEPT = 3


def audited_if_due(old: Recommender, events: Events, title: str) -> tuple[Calibration, Audit | None]:
    """Lists wait in the run until `events` cover their period, and a while longer for events that come late."""
    calibration, period = old.calibration, old.task.period()
    if not (period and old.scorer.calibrators):
        return calibration, None
    waiting = list(calibration.pending)
    if not waiting or waiting[-1].step or period.start >= waiting[-1].as_of + period.length:
        waiting = [*waiting, _todays_lists(old, period.start)][-_HORIZONS_KEPT:]
    level, audit, kept = calibration.odds_factor / math.prod(lists.step or 1 for lists in waiting), None, []
    for lists in waiting:
        is_hit = _hits(lists, events, replace(period, start=lists.as_of), old.settings.evaluation.lowest_hit)
        if is_hit is not None:
            if lists.step is None:
                audit = _audit(old.task, lists, events, is_hit, title)
            lists = replace(lists, step=lists.step_for(is_hit.sum(), level))
        level *= lists.step or 1
        kept.append(lists)
    if not math.isclose(change := level / calibration.odds_factor, 1):
        logger.info("From now on the odds are multiplied by %.2f.", change)
    return replace(calibration, odds_factor=level, pending=kept), audit


def _hits(lists: PendingLists, events: Events, period: Period, lowest_hit: float | None) -> np.ndarray | None:
    """For each place, whether it came true; None while the period's events are not all there."""
    times = np.asarray(events.times)
    could_hit = events.is_hit(lowest_hit) & np.isin(events.users, lists.users)
    later = events.take(could_hit & (times > period.start) & (times <= period.end))
    if len(later) and not why_not_covered(times, period.start, period.length, step_of(times)):
        return later.pairs.contains(lists.users, lists.items)
    if times.max() <= period.end:
        logger.info("The next audit is due with the events up to %s.", date_of(period.end))
    else:
        logger.warning("Events are missing after %s, so that horizon is not audited.", date_of(period.start))
    return None


def _audit(task: Task, lists: PendingLists, events: Events, is_hit: np.ndarray, title: str) -> Audit:
    then = replace(events.take(np.asarray(events.times) <= lists.as_of), as_of=lists.as_of)
    check = check_rows(
        "lists", task.sentence(lists.as_of), then, lists.confidence, is_hit, lists.users, lists.users
    )
    audit = Audit(title, {"lists": check}, TOLERANCE)
    logger.info("Audit of the lists of %s. %s", date_of(lists.as_of), audit.conclusion(check))
    return audit


def _todays_lists(recommender: Recommender, now: float) -> PendingLists:
    users = np.random.default_rng(0).permutation(np.flatnonzero(recommender.task.history.pairs.counts))[
        :_MOST_USERS
    ]
    lists = own_lists(recommender, _LENGTH, np.sort(users)).dropna(subset="confidence")
    data = recommender.data
    places = data.users.numbers(lists.user_id), data.items.numbers(lists.item_id)
    return PendingLists(now, *places, lists.confidence.to_numpy(float), recommender.calibration.odds_factor)
