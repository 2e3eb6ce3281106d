"""A confidence threshold that comes with a tested precision."""

from dataclasses import dataclass, replace

import numpy as np

from recbole_conf.calibration.risk import EVEN_STEPS, PROPORTIONAL_STEPS, Lists, choose_threshold
from recbole_conf.core.errors import UserError
from recbole_conf.evaluation.samples import kept_depth
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count, Level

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


def promise(
    fitted: Fitted,
    min_precision: float,
    k: int,
    risk: float,
    held_out: bool,
    allowed: np.ndarray | None = None,
) -> Promise:
    """`allowed` says of each item whether a list may hold it. The promise is tested on lists of those."""
    level, risk, k = (
        checked(Level, min_precision, "min_precision"),
        checked(Level, risk, "risk"),
        checked(Count, k, "k"),
    )
    require_confidence(fitted, held_out)
    is_from_windows = fitted.past_lists is not None
    are_kept = is_from_windows or fitted.lists_before_refit is not None
    if not (tested := _kept_lists(fitted, k, allowed) if are_kept else validation_lists(fitted, k, allowed)):
        raise UserError(f"A precision of {level:g} cannot be promised: there are too few users to test it.")
    latest, steps = tested[-1], PROPORTIONAL_STEPS if is_from_windows else EVEN_STEPS
    if (threshold := choose_threshold(tested, level, risk, steps)) is None:
        raise UserError(
            f"A precision of {level:g} cannot be promised: no threshold reaches it clearly enough on "
            f"{len(latest.ratio)} users{' in every window' * (len(tested) > 1)}. "
            "Ask for less, or filter with min_confidence and no promise."
        )
    served = float(latest.precision(threshold)[1].mean())
    return Promise(
        threshold,
        level,
        risk,
        k,
        len(latest.ratio),
        served,
        latest.exchangeable,
        len(tested) * is_from_windows,
        are_kept and not is_from_windows,
    )


def require_confidence(fitted: Fitted, held_out: bool) -> None:
    if not fitted.recommender.calibrators:
        raise UserError(
            "This run has no calibrated confidence to filter by. Train with calibration and validation rows."
        )
    if fitted.is_held_out_of_timed_data and not held_out:
        raise UserError(
            "This run's confidence is not the chance of what users do next, so it cannot filter new lists. "
            + FORECAST_REMEDY
        )


def _kept_lists(fitted: Fitted, k: int, allowed: np.ndarray | None) -> list[Lists]:
    windows = fitted.past_lists or []
    if fitted.past_lists is None and fitted.lists_before_refit:
        windows = [fitted.lists_before_refit]
    if windows and k > windows[0].k:
        raise UserError(
            f"This run kept past lists of {windows[0].k} items. To test longer ones, train with {k} in topk."
        )
    return [replace(lists if allowed is None else lists.only(allowed), k=k) for lists in windows]


def validation_lists(
    fitted: Fitted, k: int, allowed: np.ndarray | None = None, are_kept: bool = False
) -> list[Lists]:
    """The spare users' lists, deep enough to hold k items beside their validation items; deeper if `are_kept`."""
    users, split, allows_repeats = fitted.spare_users, fitted.split, fitted.recommender.event.allows_repeats
    if not len(users):
        return []
    length = kept_depth([k]) if are_kept else k
    depth = min(length + int(split.valid.pairs.counts[users].max()), 20 * k, split.train.shape[1])
    hidden = split.train.disliked if allows_repeats else split.train.had
    found = fitted.recommender.recommend(split.train.queries(users), depth, hidden, allowed=allowed)
    pairs = users[found["row"]], found["item"]

    def matrix(values: np.ndarray, empty: object) -> np.ndarray:
        filled = np.full((len(users), depth), empty)
        filled[found["row"], found["rank"] - 1] = values
        return filled

    lists = Lists(
        confidence=matrix(np.nan_to_num(found["confidence"], nan=-1), -1.0),
        is_valid=matrix(split.valid.had.contains(*pairs), False),
        is_hit=matrix(split.valid.relevant(fitted.settings.evaluation.lowest_hit).contains(*pairs), False),
        ratio=split.ratios[users],
        k=k,
        items=matrix(found["item"], 0),
        exchangeable=split.is_exchangeable and not allows_repeats,
    )
    return [lists]
