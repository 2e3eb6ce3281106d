"""Stock EASE with a Cholesky factor in place of a general inverse, and the same weights to rounding."""

from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import ease

from recbole_conf.model.history.gram import gram_of, inverse_columns
from recbole_conf.model.history.matrices import times_dense

_WORST_FOR_SINGLE_PRECISION = 3e4  # of the bound on the condition number


class EASE(ease.EASE):
    def __init__(self, config: Any, dataset: Any) -> None:
        GeneralRecommender.__init__(self, config, dataset)  # the stock constructor would fit it the slow way
        self.dummy_param = torch.nn.Parameter(torch.zeros(1))
        self.interaction_matrix = dataset.inter_matrix(form="csr").astype(np.float32)
        gram = gram_of(self.interaction_matrix.T.tocsr())
        if gram.sum(axis=1).max() > _WORST_FOR_SINGLE_PRECISION * config["reg_weight"]:
            gram = gram.astype(np.float64)
        gram[np.diag_indices_from(gram)] += config["reg_weight"]
        weights = inverse_columns(gram, len(gram))
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        self.item_similarity = weights.astype(np.float32, copy=False)
        self.other_parameter_name = ["interaction_matrix", "item_similarity"]

    def predict(self, interaction: Any) -> torch.Tensor:
        users, items = (interaction[field].cpu().numpy() for field in (self.USER_ID, self.ITEM_ID))
        products = self.interaction_matrix[users].multiply(np.asarray(self.item_similarity)[:, items].T)
        return torch.from_numpy(np.asarray(products.sum(axis=1)).ravel()).to(self.device)

    def full_sort_predict(self, interaction: Any) -> torch.Tensor:
        histories = self.interaction_matrix[interaction[self.USER_ID].cpu().numpy()]
        return times_dense(histories, torch.from_numpy(np.asarray(self.item_similarity))).view(-1)
