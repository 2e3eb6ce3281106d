"""A confidence threshold that comes with a tested precision."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.promises import EVEN_STEPS, PROPORTIONAL_STEPS, PromiseLists, choose_threshold
from recbole_conf.calibration.samples import kept_depth, promise_depth
from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Level
from recbole_conf.recommender.request import Request

if TYPE_CHECKING:
    from recbole_conf.recommender.recommender import Recommender

FORECAST_REMEDY = "Train with --horizon for that, or add --held_out for this run's own figure."


@dataclass(frozen=True)
class Promise:
    """`served` is the share of the `users` tested who would get a list at `threshold`.

    `windows` is the number of past windows in which it passed; 0 if it was tested on validation rows.
    `is_refitted` says that the run was refitted or updated after that test.
    """

    threshold: float
    min_precision: float
    risk: float
    k: int
    users: int
    served: float
    exchangeable: bool
    windows: int = 0
    is_refitted: bool = False

    def __str__(self) -> str:
        start = f"Keeping items with confidence >= {self.threshold:g}."
        tested = f"{self.users} users whom the calibrator did not see, of whom {self.served:.1%} got a list"
        if self.windows:
            where = f"each of the last {self.windows} windows" if self.windows > 1 else "the audited events"
            return (
                f"{start} In {where}, lists of up to {self.k} cut there had a mean precision clearly above "
                f"{self.min_precision:g}, on {tested}. The next window can differ, so this is no guarantee."
            )
        if self.is_refitted:
            return (
                f"{start} Before the refit or update, lists of up to {self.k} cut there had a mean precision "
                f"clearly above {self.min_precision:g}, on {tested}. "
                "The run has changed since, so this is no guarantee."
            )
        caveat = (
            ""
            if self.exchangeable
            else " This split is not random or allows repeats, so it holds only if later rows are like those."
        )
        return (
            f"{start} With probability {100 - 100 * self.risk:g}%, the users who get a list of up to {self.k} have a "
            f"mean precision of at least {self.min_precision:g} on held-out rows. It was tested on {tested}.{caveat}"
        )


def promise(recommender: Recommender, request: Request, allowed: np.ndarray | None = None) -> Promise:
    """For the request's `min_precision`. `allowed` says of each item whether the lists that are tested may hold it."""
    level, k = checked(Level, request.min_precision, "min_precision"), request.k
    require_confidence(recommender, request.held_out)
    kept = recommender.calibration[recommender.own_case].kept_lists
    if kept and k > kept[0].k:
        raise UserError(
            f"This run kept past lists of {kept[0].k} items. To test longer ones, train with {k} in topk."
        )
    tested = [replace(lists if allowed is None else lists.only(allowed), k=k) for lists in kept]
    if not (tested := tested or validation_lists(recommender, recommender.scorer, k, k, allowed)):
        raise UserError(f"A precision of {level:g} cannot be promised: there are too few users to test it.")
    latest = tested[-1]
    steps = PROPORTIONAL_STEPS if latest.are_of_later_events else EVEN_STEPS
    if (threshold := choose_threshold(tested, level, request.risk, steps)) is None:
        raise UserError(
            f"A precision of {level:g} cannot be promised: no threshold reaches it clearly enough on "
            f"{len(latest.ratio)} users{' in every window' * (len(tested) > 1)}. "
            "Ask for less, or filter with min_confidence and no promise."
        )
    served, windows = float(latest.precision(threshold)[1].mean()), len(tested) * latest.are_of_later_events
    is_refitted = bool(kept) and not windows
    return Promise(
        threshold,
        level,
        request.risk,
        k,
        len(latest.ratio),
        served,
        latest.exchangeable,
        windows,
        is_refitted,
    )


def require_confidence(recommender: Recommender, held_out: bool) -> None:
    if not recommender.scorer.calibrators:
        raise UserError("This run has no calibrated confidence. Train with calibration and validation rows.")
    if recommender.task.misleads_about_the_future and not held_out:
        raise UserError(
            "This run's confidence is not the chance of what users do next, so it cannot filter new lists. "
            + FORECAST_REMEDY
        )


def lists_to_keep(recommender: Recommender, scorer: CalibratedScorer) -> list[PromiseLists]:
    """Before the model or the histories change: the spare users' lists, long enough for items to be left out."""
    topk = recommender.settings.evaluation.topk
    return validation_lists(recommender, scorer, promise_depth(topk), kept_depth(topk))


def validation_lists(
    recommender: Recommender, scorer: CalibratedScorer, k: int, length: int, allowed: np.ndarray | None = None
) -> list[PromiseLists]:
    """The spare users' lists, deep enough to hold `length` items beside their validation items."""
    users, task, split = recommender.calibration.spare_users, recommender.task, recommender.task.split
    if not (len(users) and scorer.calibrators):
        return []
    depth = min(length + int(split.valid.pairs.counts[users].max()), 20 * k, split.train.shape[1])
    hidden = split.train.disliked if task.allows_repeats else split.train.had
    found = scorer.recommend(split.train.queries(users), depth, hidden, allowed=allowed)
    pairs = users[found["row"]], found["item"]

    def matrix(values: np.ndarray, empty: object) -> np.ndarray:
        filled = np.full((len(users), depth), empty)
        filled[found["row"], found["rank"] - 1] = values
        return filled

    lists = PromiseLists(
        confidence=matrix(np.nan_to_num(found["confidence"], nan=-1), -1.0),
        is_valid=matrix(split.valid.had.contains(*pairs), False),
        is_hit=matrix(split.valid.relevant(task.settings.evaluation.lowest_hit).contains(*pairs), False),
        ratio=split.ratios[users],
        k=k,
        items=matrix(found["item"], 0),
        exchangeable=split.is_exchangeable and not task.allows_repeats,
    )
    return [lists]
