"""One step of a user's own model, so that a broken method shows before the training and not after it."""

from collections.abc import Iterable
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import ModelType

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import answer_of
from recbole_conf.model.sequential.fields import scoring_fields
from recbole_conf.model.sequential.sequences import Sequences


def try_methods(model: Any, dataset: Dataset, batches: Iterable[Interaction] | None) -> None:
    """The model is changed by this, so give one that is then thrown away. Without batches, no loss is tried."""
    name = type(model).__name__
    if batches is not None:
        model.train()  # in which a model such as SGL prepares its epoch
        loss = answer_of(model, "calculate_loss", next(iter(batches)))
        parts = loss if isinstance(loss, tuple) else (loss,)
        if not all(torch.is_tensor(part) and part.numel() == 1 for part in parts):
            raise UserError(f"{name}.calculate_loss must give one number as a tensor, or a tuple of such.")

    model.eval()
    ids = torch.ones(2, dtype=torch.long)
    scores_rows = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
    fields = {dataset.uid_field: ids} | ({} if scores_rows else {dataset.iid_field: ids})
    if model.type == ModelType.SEQUENTIAL:
        fields |= scoring_fields(dataset, model, Sequences.of(dataset.events()), ids.numpy())
    method, each = ("full_sort_predict", "user and item") if scores_rows else ("predict", "pair")
    with torch.no_grad():
        scores = answer_of(model, method, dataset.join(Interaction(fields)).to(dataset.config["device"]))
    if not torch.is_tensor(scores) or scores.numel() != len(ids) * (dataset.item_num if scores_rows else 1):
        raise UserError(f"{name}.{method} must give a tensor with one score for each {each}.")
