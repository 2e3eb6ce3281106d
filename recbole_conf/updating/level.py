"""Auditing a forecast once its horizon has passed, and moving its level towards what came true."""

import logging
import math
from dataclasses import replace

import numpy as np

from recbole_conf.auditing import checks
from recbole_conf.auditing.audit import Audit
from recbole_conf.auditing.later_rows import why_not_covered
from recbole_conf.core.clock import date_of
from recbole_conf.core.events import Events
from recbole_conf.metrics.agreement import TOLERANCE
from recbole_conf.serving.fitted import Fitted, PendingLists
from recbole_conf.splitting.backtest import step_of
from recbole_conf.updating.more_events import MoreEvents

logger = logging.getLogger(__name__)

_LENGTH, _MOST_USERS = 10, 20_000  # of the lists that are audited
_PRIOR_HITS = 20  # which came as stated, so that a thin window moves little
_STEP = 0.5  # one window is a noisy guide to the next, so the level goes only part of the way
_LARGEST_STEP, _HORIZONS_KEPT = 2, 3


def audited_if_due(fitted: Fitted, more: MoreEvents, title: str) -> tuple[Fitted, Audit | None]:
    """Lists wait in the run until the events cover their horizon, and a while longer for events that come late."""
    horizon, events = fitted.recommender.event.horizon, more.split.history
    if not horizon or not fitted.recommender.calibrators:
        return fitted, None
    waiting, now = list(fitted.pending), fitted.split.history.as_of or 0
    if not waiting or waiting[-1].step or now >= waiting[-1].as_of + horizon:
        waiting = [*waiting, _todays_lists(fitted)][-_HORIZONS_KEPT:]

    level, audit, kept = fitted.split.odds_factor / math.prod(lists.step or 1 for lists in waiting), None, []
    for lists in waiting:
        if (is_hit := _hits(lists, events, horizon, fitted.settings.evaluation.lowest_hit)) is not None:
            stated = lists.confidence.sum() * level / lists.odds_factor
            step = ((is_hit.sum() + _PRIOR_HITS) / (stated + _PRIOR_HITS)) ** _STEP
            if lists.step is None:
                audit = _audit(fitted, lists, events, is_hit, title)
            lists = replace(lists, step=float(np.clip(step, 1 / _LARGEST_STEP, _LARGEST_STEP)))
        level *= lists.step or 1
        kept.append(lists)
    if not math.isclose(change := level / fitted.split.odds_factor, 1):
        logger.info("From now on the odds are multiplied by %.2f.", change)
    return replace(fitted, split=replace(fitted.split, odds_factor=level), pending=kept), audit


def _hits(lists: PendingLists, events: Events, horizon: float, lowest_hit: float | None) -> np.ndarray | None:
    """For each place, whether it came true; None while the horizon's events are not all there."""
    times, end = np.asarray(events.times), lists.as_of + horizon
    could_hit = events.is_hit(lowest_hit) & np.isin(events.users, lists.users)
    later = events.take(could_hit & (times > lists.as_of) & (times <= end))
    if len(later) and not why_not_covered(times, lists.as_of, horizon, step_of(times)):
        return later.pairs.contains(lists.users, lists.items)
    if times.max() <= end:
        logger.info("The next audit is due with the events up to %s.", date_of(end))
    else:
        logger.warning("Events are missing after %s, so that horizon is not audited.", date_of(lists.as_of))
    return None


def _audit(fitted: Fitted, lists: PendingLists, events: Events, is_hit: np.ndarray, title: str) -> Audit:
    then = replace(events.take(np.asarray(events.times) <= lists.as_of), as_of=lists.as_of)
    check = checks.check_places(fitted, then, lists.confidence, is_hit, lists.users, lists.users)
    audit = Audit(title, {"lists": check}, TOLERANCE)
    logger.info("Audit of the lists of %s. %s", date_of(lists.as_of), audit.conclusion(check))
    return audit


def _todays_lists(fitted: Fitted) -> PendingLists:
    users = np.random.default_rng(0).permutation(np.flatnonzero(fitted.split.history.pairs.counts))[
        :_MOST_USERS
    ]
    lists, names = checks.own_lists(fitted, _LENGTH, np.sort(users)).dropna(subset="confidence"), fitted.names
    return PendingLists(
        fitted.split.history.as_of or 0,
        names.users.numbers(lists.user_id),
        names.items.numbers(lists.item_id),
        lists.confidence.to_numpy(float),
        fitted.split.odds_factor,
    )
