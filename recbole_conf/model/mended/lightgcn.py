"""Stock LightGCN with a faster propagation, and the same losses and gradients to rounding."""

from typing import Any

import torch
from recbole.model.general_recommender import lightgcn

from recbole_conf.model.base import Tables
from recbole_conf.model.cache import Caching
from recbole_conf.model.graph import Graph


class LightGCN(lightgcn.LightGCN, Caching):
    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.graph = Graph(dataset)

    def get_norm_adj_mat(self) -> torch.Tensor:
        return torch.zeros(0)  # the stock matrix takes seconds to build, and `graph` replaces it

    def forward(self) -> Tables:
        weights = self.user_embedding.weight, self.item_embedding.weight
        return self.once(lambda: self.graph.smooth(*weights, self.n_layers))

    def calculate_loss(self, interaction: Any) -> torch.Tensor:
        """Stock's, with each table read once: the gradient of every reading is as large as the table."""
        users = interaction[self.USER_ID]
        items = torch.cat([interaction[self.ITEM_ID], interaction[self.NEG_ITEM_ID]])

        def of_batch(user_table: torch.Tensor, item_table: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return user_table.index_select(0, users), *item_table.index_select(0, items).chunk(2)

        user, own, rival = of_batch(*self.forward())
        embeddings = of_batch(self.user_embedding.weight, self.item_embedding.weight)
        loss = self.mf_loss(torch.linalg.vecdot(user, own), torch.linalg.vecdot(user, rival))
        return loss + self.reg_weight * self.reg_loss(*embeddings, require_pow=self.require_pow)

    def full_sort_predict(self, interaction: Any) -> torch.Tensor:
        users, items = self.forward()
        return (users[interaction[self.USER_ID]] @ items.T).view(-1)
