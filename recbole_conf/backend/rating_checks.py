"""Whether the ratings, as they were written, make a scale on which a confidence means something.

`ratings` are indexed by where they stand, as (the start of a message, a line number), and have no gaps.
"""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.distributions.scale import MOST_LEVELS

logger = logging.getLogger(__name__)

_LONGEST_TAIL = 8  # the whole range, in widths of the middle 80%
_SLIPS, _LONE_SLIPS = (
    0.01,
    0.0002,
)  # the largest share of rows that can be slips: beyond a gap, and without one


def describe_scale(ratings: pd.Series) -> None:
    shares = ratings.value_counts(normalize=True).sort_index()
    if len(shares) > MOST_LEVELS:
        logger.info(
            "Ratings run from %g to %g, with the median at %g.",
            ratings.min(),
            ratings.max(),
            ratings.median(),
        )
    else:
        logger.info("Ratings: %s.", ", ".join(f"{level:g} ({share:.1%})" for level, share in shares.items()))


def require_stated_scale(ratings: pd.Series, scale: Sequence[float]) -> None:
    wrong = ~ratings.between(*scale[:2])
    if len(scale) == 3:
        wrong |= ((steps := (ratings - scale[0]) / scale[2]) - steps.round()).abs() > 1e-6
    if wrong.any():
        raise UserError(f"{_first(ratings[wrong])} is not on rating_scale {scale}.")


def require_plain_scale(ratings: pd.Series, model: str) -> None:
    """Refuse ratings whose range is set by a slip or by a long tail. Every rating would then count as near."""
    levels, counts = np.unique(ratings.to_numpy(float), return_counts=True)
    if len(levels) < 3:
        return
    for sign in (1, -1):
        if (bound := _last_before_slips(sign * levels[::sign], counts[::sign])) is not None:
            raise UserError(
                f"{_first(ratings[sign * ratings > bound])} lies far from the others, which end at {sign * bound:g}. "
                "Mend it, filter it out with val_interval or, if it is right, state the scale, as in "
                f"--rating_scale=[{levels[0]:g},{levels[-1]:g}]."
            )
    low, high = ratings.quantile([0.1, 0.9])
    if len(levels) > MOST_LEVELS and levels[-1] - levels[0] > _LONGEST_TAIL * max(
        high - low, np.diff(levels).min()
    ):
        raise UserError(
            f"The ratings look like counts: most lie from {low:g} to {high:g}, but they run from {levels[0]:g} to "
            f"{levels[-1]:g}. Take their logarithm first, state rating_scale if this is the scale, or use a ranking "
            f"model such as UAMF in place of {model}."
        )


def _last_before_slips(levels: np.ndarray, counts: np.ndarray) -> float | None:
    """The highest of the ascending levels that is no slip; None if none above it is."""
    gaps, total = np.diff(levels), counts.sum()
    above = total - np.cumsum(counts)[:-1]
    is_apart = (gaps > 1.5 * np.median(gaps[:-1])) & (gaps >= (levels[:-1] - levels[0]) / 2)
    is_slip = is_apart & (above <= max(1, _SLIPS * total)) & (total >= 20)
    if len(levels) <= MOST_LEVELS:  # one row alone, a step beyond a level that many rows have
        is_slip |= (above == 1) & (above <= _LONE_SLIPS * total) & (counts[:-1] > _SLIPS * total)
    # A last level that is very far off, such as 99 for "not rated", is none however many rows have it.
    is_slip[-1] |= len(levels) > 3 and gaps[-1] > 2 * (levels[-2] - levels[0])
    is_slip[0] = False
    has_long_tail = (
        len(levels) > MOST_LEVELS and is_slip.any() and _is_skewed(levels, counts, int(is_slip.argmax()))
    )
    return float(levels[is_slip.argmax()]) if is_slip.any() and not has_long_tail else None


def _is_skewed(levels: np.ndarray, counts: np.ndarray, last: int) -> bool:
    """Whether the levels up to `last` have a long tail even by themselves."""
    low, high = levels[np.searchsorted(np.cumsum(counts), [0.1 * counts.sum(), 0.9 * counts.sum()])]
    return levels[last] - levels[0] > _LONGEST_TAIL * (high - low)


def _first(ratings: pd.Series) -> str:
    place, line = ratings.index[0]
    return f"{place} {line}: the rating {ratings.iloc[0]:g}"
