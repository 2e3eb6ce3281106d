"""OrdRec's two stages."""

from typing import Any

import torch

from recbole_conf.core.errors import UserError
from recbole_conf.model.pairwise import PREFERENCE
from recbole_conf.trainer.batches import RatedPairBatches
from recbole_conf.trainer.gradient import Trainer, Validator

_PAIRS = 200_000


class OrdRecTrainer(Trainer):
    """Fits the distribution, then the ranking weights with all else frozen."""

    def fit(self, train_data: Any, valid_data: Validator | None = None) -> None:
        super().fit(train_data, valid_data)
        try:
            batches = RatedPairBatches(self.config.replace(train_batch_size=_PAIRS), train_data.dataset)
        except UserError:  # no user has two ratings that differ, so the weights stay the levels
            return
        batch, model = next(iter(batches)), self.model.eval()
        with torch.no_grad():
            own, rival = (
                model.rating_distribution(batch[model.USER_ID], batch[field]).masses.to(self.device)
                for field in (model.ITEM_ID, model.NEG_ITEM_ID)
            )
        sign = 2 * batch[PREFERENCE] - 1
        if sign.any():
            model.head.fit_ranking_weights((sign[:, None] * (own - rival))[sign != 0].float())
