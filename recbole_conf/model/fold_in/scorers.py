"""Which scorer folds a user into which model."""

from functools import partial
from typing import Any

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.events import Events
from recbole_conf.model.fold_in.ranking_scorer import RankingFoldInScorer, by_dot_product, by_item_weights
from recbole_conf.model.fold_in.rating_scorer import RatingFoldInScorer
from recbole_conf.model.rating import RatingModel


def fold_in_scorer(
    model: Any, dataset: Dataset, everyone: Events
) -> RankingFoldInScorer | RatingFoldInScorer:
    """A scorer that reads only the queries' histories, for a model whose row in the registry has `folds_in`.

    It prepares itself at its first call, so make a new one whenever the weights have changed. Its scores are
    on the CPU. Threads may share it: a call changes nothing, and two that both prepare it get the same.

    Args:
        dataset: The rows that the model was fitted on.
        everyone: All users' events, which say whether a low rating is a dislike.
    """
    if model.training:  # `eval` drops what the model has cached, so it is not called for nothing
        model.eval()
    if isinstance(model, RatingModel):
        return RatingFoldInScorer(model)
    if hasattr(model, "item_similarity"):  # EASE and SLIMElastic, whose import is slow
        return RankingFoldInScorer(model, partial(by_item_weights, model), everyone)
    return RankingFoldInScorer(model, partial(by_dot_product, model, dataset), everyone)
