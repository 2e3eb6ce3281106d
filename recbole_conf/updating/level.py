"""Auditing a forecast once its horizon has passed, and moving its level towards what came true."""

import logging
from dataclasses import replace

import numpy as np

from recbole_conf.auditing import checks
from recbole_conf.auditing.audit import TOLERANCE, Audit
from recbole_conf.auditing.later_rows import why_not_covered
from recbole_conf.core.clock import date_of
from recbole_conf.serving.fitted import Fitted, PendingLists
from recbole_conf.splitting.backtest import step_of
from recbole_conf.updating.more_events import MoreEvents

logger = logging.getLogger(__name__)

_LENGTH, _MOST_USERS = 10, 20_000  # of the lists that are audited
_PRIOR_HITS = 20  # which came as stated, so that a thin window moves little
_STEP = 0.5  # one window is a noisy guide to the next, so the level goes only part of the way


def audited_if_due(fitted: Fitted, more: MoreEvents, title: str) -> tuple[Fitted, Audit | None]:
    """Until the events cover a horizon, the lists of its start wait in the run."""
    horizon, events = fitted.recommender.event.horizon, more.split.history
    if not horizon or not fitted.recommender.calibrators:
        return fitted, None
    pending, times = fitted.pending or _todays_lists(fitted), np.asarray(events.times)
    if why_not_covered(times, pending.as_of, horizon, step_of(times)):
        if times.max() <= pending.as_of + horizon:
            logger.info("The next audit is due with the events up to %s.", date_of(pending.as_of + horizon))
            return replace(fitted, pending=pending), None
        logger.warning(
            "The events after %s have a gap, so that horizon is not audited.", date_of(pending.as_of)
        )
        return replace(fitted, pending=None), None

    later = events.take((times > pending.as_of) & (times <= pending.as_of + horizon))
    is_hit = later.relevant(fitted.settings.evaluation.lowest_hit).contains(pending.users, pending.items)
    then = replace(events.take(times <= pending.as_of), as_of=pending.as_of)
    check = checks.check_places(fitted, then, pending.confidence, is_hit, pending.users, pending.users)
    audit = Audit(title, {"lists": check}, TOLERANCE)
    factor = float((is_hit.sum() + _PRIOR_HITS) / (pending.confidence.sum() + _PRIOR_HITS)) ** _STEP
    logger.info(
        "Audit of the lists of %s. %s From now on the odds are multiplied by %.2f.",
        date_of(pending.as_of),
        audit.conclusion(check),
        factor,
    )
    split = replace(fitted.split, odds_factor=fitted.split.odds_factor * factor)
    return replace(fitted, split=split, pending=None), audit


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
    )
