"""A user's own metrics on made-up answers, so that a broken one shows before the training and not after it."""

import numpy as np
import torch

from recbole_conf.calibration.distributions import Gaussian
from recbole_conf.calibration.rating_predictor import RatingEstimate, RatingEstimates
from recbole_conf.config.own_code import is_source
from recbole_conf.config.sections import Settings
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.list_metrics import Ranking, list_metrics
from recbole_conf.evaluator.row_metrics import rating_metrics
from recbole_conf.task.folds import Fold


def try_own_metrics(fold: Fold, settings: Settings) -> None:
    """One that reads the distribution is not tried, since the kind of that follows from the model."""
    metrics = [keys.metric_of(name) for name in settings.evaluation.metrics if is_source(name)]
    of_lists = [metric.name for metric in metrics if not metric.needs_ratings]
    of_ratings = [
        metric.name for metric in metrics if metric.needs_ratings and "distribution" not in metric.needs
    ]
    if of_lists and len(fold.users):
        list_metrics(_made_up_ranking(fold, max(settings.evaluation.topk)), fold, of_lists, settings)
    if of_ratings and len(rated := fold.outcomes.rated):
        ratings = np.asarray(rated.ratings, float)
        rating_metrics(_made_up_estimates(ratings), ratings, 1.0, of_ratings, settings)


def _made_up_ranking(fold: Fold, k: int) -> Ranking:
    generator, asked, n_items = np.random.default_rng(0), fold.asked_users, fold.history.shape[1]
    users, ranks = np.repeat(asked, k), np.tile(np.arange(1, k + 1), len(asked))
    lists = {"user": users, "rank": ranks, "item": generator.integers(1, n_items, len(users))}
    lists["hit"] = (ranks == 1) & (fold.n_wanted[users] > 0)
    lists |= {
        name: generator.random(len(users)) for name in ("score", "sigma", "confidence", "raw_confidence")
    }
    candidates = np.full(len(asked), float(n_items))
    return Ranking(
        lists, {}, {"rank_sum": fold.relevant.counts[asked] * candidates / 2, "candidates": candidates}
    )


def _made_up_estimates(ratings: np.ndarray) -> RatingEstimates:
    generator = np.random.default_rng(0)
    mean, (std, confidence) = generator.permutation(ratings), generator.uniform(0.1, 0.9, (2, len(ratings)))
    distribution = Gaussian(torch.from_numpy(mean), torch.from_numpy(std), RatingScale.of(ratings))
    estimate = RatingEstimate(distribution, mean, std, confidence, mean - std, mean + std)
    return RatingEstimates(estimate, estimate)
