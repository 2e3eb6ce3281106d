"""A user's own model, loss, metric and calibrator: found, and tried so that a broken one shows before the training."""

import numpy as np
import torch

from recbole_conf.calibration.distributions import Gaussian
from recbole_conf.calibration.methods import check_methods
from recbole_conf.calibration.rating_predictor import RatingEstimate, RatingEstimates
from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.own_code import is_source, named_class
from recbole_conf.config.sections import Settings
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.catalogue import OWN_METRICS
from recbole_conf.evaluator.list_metrics import Ranking, list_metrics
from recbole_conf.evaluator.own_metrics import as_metric
from recbole_conf.evaluator.row_metrics import rating_metrics
from recbole_conf.task.folds import Fold


def model_named(model: object) -> object:
    """The class, for `module:Class`; else what was given."""
    if not is_source(model):
        return model
    patches.patch_libraries()  # its module may use RecBole as it is imported
    return named_class(str(model))


def take_in_parts(settings: Settings) -> None:
    """Import the parts that these settings name, check them, and make the metrics known."""
    patches.patch_libraries()
    check_methods(settings.evaluation.calibration)
    for source in filter(is_source, settings.evaluation.metrics):
        metric = as_metric(named_class(source))
        OWN_METRICS[metric.name] = metric
    if is_source(loss := settings.flat().get("pair_loss")):
        _check_loss(named_class(str(loss)))


def _check_loss(own: type) -> None:
    scores = torch.linspace(-1, 1, 4, requires_grad=True)
    try:
        loss = own()
        value = loss(scores, -scores)
    except (TypeError, NotImplementedError) as error:
        raise UserError(
            f"As a pair_loss, {own.__name__} is built with no arguments and needs the method "
            f"forward(scores, rival_scores): {error}."
        ) from error
    if not (torch.is_tensor(value) and value.ndim == 0 and value.requires_grad):
        raise UserError(f"{own.__name__}.forward must give one number, as a tensor with a gradient.")
    if isinstance(loss, torch.nn.Module) and list(loss.parameters()):
        raise UserError(f"{own.__name__} has parameters, which would not be trained. Put them in a model.")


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
