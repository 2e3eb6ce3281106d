"""The general models whose faults take a few lines to mend."""

from typing import Any

import torch
from recbole.model.general_recommender import dgcf, pop, ract


class Pop(pop.Pop):
    """Counts every training row. The stock model counts an item once a batch, negatives included."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)
        self.item_cnt = counts[:, None].to(self.device)
        self.max_cnt = self.item_cnt.max(dim=0).values

    def calculate_loss(self, interaction: Any) -> torch.Tensor:
        return self.fake_loss.sum() * 0


class DGCF(dgcf.DGCF):
    """Samples no more users or items than there are, which the stock model does on small data."""

    cor_batch_size: int

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.cor_batch_size = min(self.cor_batch_size, self.n_users, self.n_items)


class RaCT(ract.RaCT):
    """Starts at its first stage whatever `train_stage` says, since the later ones would load a pickle."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config.replace(train_stage="actor_pretrain"), dataset)
