"""Every metric. Settings, evaluation, RecBole's tables, the terminal and the pages all read this one list."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import numpy as np
import torch

from recbole_conf.evaluator import formulas


class Subject(Flag):
    """What a metric is measured on. That decides the arrays which it can name in `needs`."""

    # `confidence` and `hit` of the first k places of all lists, pooled.
    PLACES = auto()
    # Each user's list as a row: `gain` and `best_gain`, [users, k].
    LISTS = auto()
    # Each user's ranking of all candidates.
    RANKINGS = auto()
    # `confidence` and BPR `error` of each held-out row against a rival item.
    RIVALS = auto()
    # `rating`, `error`, `hit`, `confidence`, `distribution`, `std`, `lower` and `upper` of each rated row.
    RATINGS = auto()
    # `label`, `score` and the model's own `chance` of each rated row, which is liked or not.
    LABELS = auto()
    # The model's `sigma` at each place of the lists.
    SPREADS = auto()


# These differ before and after calibration, so a metric that needs one is measured at each stage.
STAGED = frozenset({"confidence", "distribution", "std", "lower", "upper"})


@dataclass(frozen=True)
class Metric:
    """`function` takes the arrays named in `needs`, and returns None where they leave the metric undefined.

    A metric with no function is RecBole's own, or a user's `own_class`.
    `greater_is_better` is None if neither end is best.
    """

    name: str
    subjects: Subject
    function: Callable[..., float | None] | None
    needs: tuple[str, ...]
    greater_is_better: bool | None
    meaning: str
    is_mean_over_users: bool = False
    own_class: Any = None

    @property
    def is_about_confidence(self) -> bool:
        return not STAGED.isdisjoint(self.needs)

    @property
    def has_length(self) -> bool:
        """Whether it is measured at each list length, as `name@k`."""
        return bool(self.subjects & (Subject.PLACES | Subject.LISTS))

    @property
    def needs_ratings(self) -> bool:
        """Whether only a rating model has it."""
        return self.subjects == Subject.RATINGS


def _accuracy(name: str, meaning: str) -> Metric:
    return Metric(name, Subject.LISTS, None, (), True, meaning, is_mean_over_users=True)


def _exposure(name: str, greater_is_better: bool, meaning: str) -> Metric:
    return Metric(name, Subject.LISTS, None, (), greater_is_better, meaning)


_ALL = (
    Metric(
        "rmse",
        Subject.RATINGS,
        lambda error: float(np.sqrt(np.mean(error**2))),
        ("error",),
        False,
        "The typical error of a predicted rating, with large ones weighing more. Lower is better.",
    ),
    Metric(
        "mae",
        Subject.RATINGS,
        np.mean,
        ("error",),
        False,
        "The mean error of a predicted rating. Lower is better.",
    ),
    _accuracy("recall", "The share of a user's held-out items that their list finds. Higher is better."),
    _accuracy("mrr", "One over the rank of the first hit. Higher is better."),
    _accuracy("ndcg", "Hits count for more near the top; 1 is a perfect list."),
    _accuracy("map", "The precision at each hit, averaged. Higher is better."),
    _accuracy("hit", "The share of lists with at least one hit."),
    _accuracy("precision", "The share of listed items that are hits."),
    Metric(
        "graded_ndcg",
        Subject.LISTS,
        formulas.graded_ndcg,
        ("gain", "best_gain"),
        True,
        "NDCG, with better rated items counting for more.",
    ),
    Metric(
        "gauc", Subject.RANKINGS, None, (), True, "The chance that a held-out item ranks above another item."
    ),
    Metric(
        "auc",
        Subject.LABELS,
        formulas.conf_auc,
        ("score", "label"),
        True,
        "The chance that a liked row scores above one that is not.",
    ),
    Metric(
        "logloss",
        Subject.LABELS,
        formulas.log_loss,
        ("chance", "label"),
        False,
        "How surprised the model is by which rows are liked. Lower is better.",
    ),
    _exposure("itemcoverage", True, "The share of all items that are in some list."),
    _exposure("averagepopularity", False, "The listed items' mean number of training rows."),
    _exposure("giniindex", False, "How unevenly items are recommended; 0 is even."),
    _exposure("shannonentropy", True, "How varied the listed items are."),
    _exposure("tailpercentage", True, "The share of listed items that are rare."),
    Metric(
        "nll",
        Subject.RATINGS,
        lambda distribution, rating: -distribution.log_prob(torch.from_numpy(rating)).mean().item(),
        ("distribution", "rating"),
        False,
        "How surprised the model is by the true rating. Lower is better.",
    ),
    Metric(
        "crps",
        Subject.RATINGS,
        lambda distribution, rating: distribution.crps(torch.from_numpy(rating)).mean().item(),
        ("distribution", "rating"),
        False,
        "The distance from the predicted distribution to the true rating. Lower is better.",
    ),
    Metric(
        "ece",
        Subject.PLACES | Subject.RATINGS,
        formulas.ece,
        ("confidence", "hit"),
        False,
        "The mean gap between the confidence and what happened. 0 is perfect.",
    ),
    Metric(
        "stated_ratio",
        Subject.PLACES,
        formulas.stated_ratio,
        ("confidence", "hit"),
        None,
        "The sum of the confidences over the number of hits. 1 is right; more overstates.",
    ),
    Metric(
        "brier",
        Subject.PLACES,
        formulas.brier,
        ("confidence", "hit"),
        False,
        "The mean squared gap between the confidence and what happened. Lower is better.",
    ),
    Metric(
        "brier_skill",
        Subject.PLACES,
        formulas.brier_skill,
        ("confidence", "hit"),
        True,
        "0 is no better than always stating the average; 1 is perfect; below 0 is worse.",
    ),
    Metric(
        "conf_auc",
        Subject.PLACES,
        formulas.conf_auc,
        ("confidence", "hit"),
        True,
        "The chance that a hit has a higher confidence than a miss. 0.5 is guessing.",
    ),
    Metric(
        "coverage",
        Subject.RATINGS,
        lambda lower, upper, rating: np.mean((lower <= rating) & (rating <= upper)),
        ("lower", "upper", "rating"),
        None,
        "The share of ratings inside their interval. It should match the interval's level.",
    ),
    Metric(
        "interval_width",
        Subject.RATINGS,
        lambda lower, upper: np.mean(upper - lower),
        ("lower", "upper"),
        False,
        "The intervals' mean width. Narrower is better at the same coverage.",
    ),
    Metric(
        "aurc",
        Subject.RATINGS,
        lambda confidence, error: formulas.risk_coverage(confidence, error).mean(),
        ("confidence", "error"),
        False,
        "The area under the risk-coverage curve. Lower is better.",
    ),
    Metric(
        "conf_error_pearson",
        Subject.RIVALS | Subject.RATINGS,
        formulas.pearson,
        ("confidence", "error"),
        False,
        "Negative when confident predictions have smaller errors.",
    ),
    Metric(
        "conf_error_spearman",
        Subject.RIVALS | Subject.RATINGS,
        formulas.spearman,
        ("confidence", "error"),
        False,
        "The same, by rank.",
    ),
    Metric(
        "std_error_pearson",
        Subject.RATINGS,
        formulas.pearson,
        ("std", "error"),
        True,
        "Positive when a wider spread goes with a larger error.",
    ),
)
METRICS = {metric.name: metric for metric in _ALL}
OWN_METRICS: dict[str, Metric] = {}  # users' own; a run has only those that its settings name
