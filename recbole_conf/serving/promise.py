"""A confidence threshold that comes with a tested precision."""

from dataclasses import dataclass

import numpy as np

from recbole_conf.calibration.risk import Lists, choose_threshold
from recbole_conf.core.errors import UserError
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count, Level


@dataclass(frozen=True)
class Promise:
    """`served` is the share of the `users` tested who would get a list at `threshold`."""

    threshold: float
    min_precision: float
    risk: float
    k: int
    users: int
    served: float
    exchangeable: bool

    def __str__(self) -> str:
        caveat = " This split is not random, so it holds only if later rows are like those."
        return (
            f"Keeping items with confidence >= {self.threshold:g}. With probability {100 - 100 * self.risk:g}%, "
            f"the users who get a list of up to {self.k} have a mean precision of at least {self.min_precision:g} "
            f"on held-out interactions. It was tested on {self.users} validation users, "
            f"of whom {self.served:.0%} got a list.{'' if self.exchangeable else caveat}"
        )


def promise(fitted: Fitted, min_precision: float, k: int, risk: float) -> Promise:
    level, risk, k = (
        checked(Level, min_precision, "min_precision"),
        checked(Level, risk, "risk"),
        checked(Count, k, "k"),
    )
    require_confidence(fitted)
    if not (users := len(fitted.spare_users)):
        raise UserError(
            f"A precision of {level:g} cannot be promised: there are too few validation users to test it."
        )
    lists = _validation_lists(fitted, k)
    if (threshold := choose_threshold(lists, level, risk)) is None:
        raise UserError(
            f"A precision of {level:g} cannot be promised: no threshold reaches it clearly enough on "
            f"{users} validation users. Ask for less, or filter with min_confidence and no promise."
        )
    return Promise(
        threshold, level, risk, k, users, float(lists.precision(threshold)[1].mean()), lists.exchangeable
    )


def require_confidence(fitted: Fitted) -> None:
    if not fitted.recommender.calibrators:
        raise UserError(
            "This run has no calibrated confidence to filter by. Train with calibration and validation rows."
        )


def _validation_lists(fitted: Fitted, k: int) -> Lists:
    """The spare users' lists, deep enough to hold k items beside their validation items."""
    users, split = fitted.spare_users, fitted.split
    depth = min(k + int(split.valid.pairs.counts[users].max()), 20 * k, split.train.shape[1])
    found = fitted.recommender.recommend(split.train.queries(users), depth, split.train.pairs)
    pairs = users[found["row"]], found["item"]

    def matrix(values: np.ndarray, empty: object) -> np.ndarray:
        filled = np.full((len(users), depth), empty)
        filled[found["row"], found["rank"] - 1] = values
        return filled

    return Lists(
        confidence=matrix(np.nan_to_num(found["confidence"], nan=-1), -1.0),
        is_valid=matrix(split.valid.pairs.contains(*pairs), False),
        is_hit=matrix(split.valid.relevant(fitted.settings.evaluation.lowest_hit).contains(*pairs), False),
        ratio=split.ratios[users],
        k=k,
        exchangeable=split.is_exchangeable,
    )
