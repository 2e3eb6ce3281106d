"""A model that RecBole trained, as a function from users to scores."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

from recbole_conf.core.errors import UserError
from recbole_conf.model.cache import clear_caches
from recbole_conf.pipeline.given.given_rows import stock_dataset

_PAIRS_AT_ONCE = 4096


class TrainedModel:
    """`items` names the columns of its scores. The model is left in the mode that it was in."""

    def __init__(self, model: Any, train: object) -> None:
        if (dataset := stock_dataset(train)) is None:
            raise UserError(
                "A RecBole model needs its own loader as train, which says how it numbers the ids."
            )
        if model.type == ModelType.SEQUENTIAL:
            raise UserError(
                "A sequential model scores a sequence, not a user. Give a function or a table of scores."
            )
        self.model, self.dataset = model, dataset
        self.items = dataset.field2id_token[dataset.iid_field][1:]
        clear_caches(model)

    @torch.no_grad()
    def __call__(self, ids: np.ndarray) -> torch.Tensor:
        dataset, was_training = self.dataset, self.model.training
        users = torch.as_tensor(dataset.token2id(dataset.uid_field, list(ids)))
        if was_training:
            self.model.eval()
        try:
            scores = self.model.full_sort_predict(self._interaction({dataset.uid_field: users}))
        except NotImplementedError:
            pairs = torch.cartesian_prod(users, torch.arange(dataset.item_num))
            batches = (
                {dataset.uid_field: part[:, 0], dataset.iid_field: part[:, 1]}
                for part in pairs.split(_PAIRS_AT_ONCE)
            )
            scores = torch.cat(
                [self.model.predict(self._interaction(batch)).reshape(-1) for batch in batches]
            )
        finally:
            if was_training:
                self.model.train()
        return scores.reshape(len(users), -1)[:, 1:]

    def _interaction(self, ids: dict[str, torch.Tensor]) -> Interaction:
        return self.dataset.join(Interaction(ids)).to(self.model.device)
