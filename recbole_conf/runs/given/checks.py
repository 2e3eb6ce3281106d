"""Refusing scores from which a calibrator would learn something false."""

import logging

import numpy as np

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.clock import date_of
from recbole_conf.data.pairs import PairSet
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.catalogue import Subject
from recbole_conf.task.folds import Fold

logger = logging.getLogger(__name__)

_FEWEST_COVERED = 0.5  # as a share of the users
_SUSPICIOUS_HITS = 100


def require_coverage(scored: PairSet, users: np.ndarray, as_of: float | None, example: str) -> None:
    """`example` is the id of one of the `users`."""
    whom = "validation users" if as_of is None else f"users known at {date_of(as_of)}"
    covered = int((scored.counts[users] > 0).sum())
    if covered < _FEWEST_COVERED * len(users):
        raise UserError(
            f"The scores cover only {covered:,} of the {len(users):,} {whom}. Score them all, and spell the ids "
            f"of users and items as the rows do, such as user '{example}'."
        )
    if covered < len(users):
        logger.warning(
            "%d of the %d %s have no score, and get no list.", len(users) - covered, len(users), whom
        )


def require_hits_and_misses(scored: PairSet, fold: Fold, taken: PairSet) -> None:
    """`taken` are all the pairs that any table has. A file of those alone has no misses."""
    as_of, relevant = fold.history.as_of, fold.relevant
    rows = "validation rows" if as_of is None else f"events after {date_of(as_of)}"
    is_asked = np.isin(scored.users, fold.asked_users)
    n_misses = int((is_asked & ~taken.contains(scored.users, scored.items)).sum())
    n_hits = int(scored.contains(relevant.users, relevant.items).sum())
    if not n_misses:
        raise UserError(
            "The scores leave out every miss: each scored pair is one that its user took. "
            "Score all items, or each user's best ones, and not only the held-out pairs."
        )
    if not n_hits and (as_of is None or len(relevant)):
        raise UserError(
            f"The scores leave out every hit: none of the {len(relevant):,} relevant {rows} has one. The model "
            "must not have seen those rows, and its lists must not filter them out."
        )
    unseen = fold.had.unseen_counts[fold.asked_users].sum()
    if n_hits == len(relevant) >= _SUSPICIOUS_HITS and n_misses < unseen / 2:
        logger.warning(
            "All of the %s have a score, and only %.0f%% of the other pairs. If the pairs to score were chosen "
            "with those rows in view, as sampled negatives are, the confidence is too high for any other list.",
            rows,
            100 * n_misses / unseen,
        )


def require_test_hits(scored: PairSet, test: Fold) -> None:
    if (
        len(test.relevant) >= _SUSPICIOUS_HITS
        and not scored.contains(test.relevant.users, test.relevant.items).any()
    ):
        raise UserError(
            f"None of the {len(test.relevant):,} relevant test rows has a score. The lists must not filter them out."
        )


def require_whole_rankings(scored: PairSet, fold: Fold, settings: Settings) -> None:
    """A metric such as GAUC needs the rank of every item."""
    n_open = (
        ~fold.history.pairs.contains(scored.users, scored.items) & np.isin(scored.users, fold.users)
    ).sum()
    if n_open < fold.history.pairs.unseen_counts[fold.users].sum():
        for name in settings.evaluation.metrics:
            if Subject.RANKINGS in keys.metric_of(name).subjects:
                raise UserError(
                    f"{name} needs a score for every pair. Give them all, raise depth, or leave it out."
                )
