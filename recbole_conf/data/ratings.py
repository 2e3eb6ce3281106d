"""What a column of ratings means: its scale, its dislikes, and the filter by a share of the highest.

`ratings` are indexed by where they stand, as (the start of a message, a line number), and have no gaps.
"""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import are_likes_and_dislikes
from recbole_conf.data.files.values import as_likes
from recbole_conf.data.rating_scale import MOST_LEVELS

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


def require_plain_scale(ratings: pd.Series, field: str, model: str) -> None:
    """Refuse ratings whose range is set by a slip or by a long tail. Every rating would then count as near."""
    levels, counts = np.unique(ratings.to_numpy(float), return_counts=True)
    if len(levels) < 3:
        return
    if (code := _unrated_code(levels, counts)) is not None:
        raise UserError(
            f"{counts[0] / counts.sum():.0%} of the ratings are {code:g}, far more than the levels next to it have, so "
            f"it looks like a code for 'not rated'. Add --val_interval=\"{{{field}: '({code:g},inf)'}}\" to leave "
            f"those out, or --rating_scale=[{code:g},{levels[-1]:g}] if it is a rating."
        )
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


def _unrated_code(levels: np.ndarray, counts: np.ndarray) -> float | None:
    """The lowest of the ascending levels, if it is 0 or -1 and does not belong to the others' shape."""
    if len(levels) < 5 or levels[0] not in (0, -1) or levels[1] <= 0 or counts[0] < 2 * _SLIPS * counts.sum():
        return None
    is_apart = levels[1] - levels[0] > 2 * np.median(np.diff(levels[1:]))
    is_a_spike = counts[0] > 3 * counts[1] and counts[1] < counts[2:].max() and len(levels) <= MOST_LEVELS
    return float(levels[0]) if is_apart or is_a_spike else None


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


def as_interval(source: Dataset, settings: Settings) -> Settings:
    """The settings with the interval in place of the share, so that later events meet the same filter."""
    data, field = settings.data, settings.data.RATING_FIELD
    if data.min_rating_share is None:
        return settings
    if data.event_kinds or field not in source.inter_feat or source.inter_feat[field].isna().all():
        raise UserError("min_rating_share needs ratings, and none are read. Add --min_rating_share=None.")
    if data.benchmark_filename:
        raise UserError("min_rating_share does not apply to a ready-made split. Filter the rows beforehand.")
    if field in (data.val_interval or {}):
        raise UserError(f"min_rating_share and val_interval both filter by {field}. Set one of them to None.")
    highest = data.rating_scale[1] if data.rating_scale else float(source.inter_feat[field].max())
    if highest <= 0:
        raise UserError(
            f"min_rating_share needs a highest rating above 0, not {highest:g}. Use val_interval."
        )

    lowest = f"{data.min_rating_share * highest:.12g}"  # or 0.78 x 10 would lie just above 7.8
    logger.info("Keeping the ratings of %s or more, where the highest is %g.", lowest, highest)
    intervals = {**(data.val_interval or {}), field: f"[{lowest},inf)"}
    source.config["val_interval"] = intervals
    return settings.with_data(val_interval=intervals, min_rating_share=None)


def judge_ratings(source: Dataset, settings: Settings, predicts_ratings: bool) -> Settings:
    """Refuse ratings that make no scale. Returns the settings, in which a dislike is no hit."""
    settings = as_interval(source, settings)
    if settings.data.day_first is None:  # so that later files are read alike
        settings = settings.with_data(day_first=source.day_first)
    field = settings.data.RATING_FIELD
    if settings.data.event_kinds:
        return _with_kinds(source, settings, predicts_ratings)
    if any(map(len, written := list(source.written_ratings.values()))):
        may_refuse = settings.data.rating_scale or predicts_ratings  # only then is each rating's place needed
        ratings = pd.concat(source.written_ratings) if may_refuse else pd.concat(written, ignore_index=True)
        if field in (settings.data.val_interval or {}):
            ratings = ratings[source.passes(field, ratings)]
        describe_scale(ratings)
        if settings.data.rating_scale:
            require_stated_scale(ratings, settings.data.rating_scale)
        elif predicts_ratings:
            require_plain_scale(ratings, field, settings.model)
        settings = _with_signs(source, ratings, settings, predicts_ratings)
    source.has_dislikes = field in source.inter_feat and are_likes_and_dislikes(
        source.inter_feat[field].to_numpy()
    )
    if not source.has_dislikes:
        return settings
    logger.info(
        "A row rated below 1 is a dislike: no hit, nothing that a ranking model learns to like, and never listed."
    )
    return settings if settings.evaluation.threshold else settings.with_threshold(1.0)


def _with_signs(source: Dataset, ratings: pd.Series, settings: Settings, predicts_ratings: bool) -> Settings:
    """In a user's own file, negative feedback is no hit. A ranking model gets the signs, as likes and dislikes."""
    data, field = settings.data, settings.data.RATING_FIELD
    if data.signed_ratings and predicts_ratings:
        raise UserError(
            f"With signed_ratings only the ratings' signs are read, and {settings.model} needs them whole."
        )
    is_published = source.location.is_named or data.layout == "jester"
    is_decided = data.signed_ratings is not None or settings.evaluation.threshold or is_published
    if is_decided or not ratings.min() < 0 < ratings.max() or are_likes_and_dislikes(ratings.to_numpy()):
        return settings
    if _unrated_code(*np.unique(ratings.to_numpy(float), return_counts=True)) is not None:
        return settings
    if (
        predicts_ratings
        or field in (data.val_interval or {})
        or settings.flat().get("pair_loss") == "ranknet"
    ):
        logger.info("A row with a negative rating is no hit. --signed_ratings=False would count it.")
        return settings.with_threshold(0.0)
    logger.info("Negative ratings are read as -1, and all others as 1. --signed_ratings=False keeps them.")
    source.inter_feat[field] = as_likes(source.inter_feat[field])
    return settings.with_data(signed_ratings=True)


def _with_kinds(source: Dataset, settings: Settings, predicts_ratings: bool) -> Settings:
    """The reader has put the weights of the kinds of event in place of the ratings."""
    if predicts_ratings or settings.evaluation.lowest_hit not in (None, 1):
        cause = settings.model if predicts_ratings else "threshold"
        raise UserError(
            f"With event_kinds no ratings are read, and {cause} needs them. Leave one of the two out."
        )
    if settings.data.RATING_FIELD not in source.inter_feat:
        raise UserError(
            f"event_kinds takes the place of {settings.data.RATING_FIELD}, so that must be in load_col."
        )
    if not (source.inter_feat[settings.data.RATING_FIELD] >= 1).any():
        raise UserError("No event is of a kind that event_kinds names as a hit.")
    source.has_dislikes = bool((source.inter_feat[settings.data.RATING_FIELD] < 0).any())
    return settings.with_threshold(1.0)
