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

    def full_sort_predict(self, interaction: Any) -> torch.Tensor:
        users, items = self.forward()
        return (users[interaction[self.USER_ID]] @ items.T).view(-1)
