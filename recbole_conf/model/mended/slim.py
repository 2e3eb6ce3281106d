"""Stock SLIMElastic with the same regressions, on a matrix that is converted once and not for every item."""

import warnings
from typing import Any

import numpy as np
import sklearn
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import slimelastic
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

_STOCK_SOLVER = {"fit_intercept": False, "copy_X": False, "selection": "random", "max_iter": 100, "tol": 1e-4}


class SLIMElastic(slimelastic.SLIMElastic):
    def __init__(self, config: Any, dataset: Any) -> None:
        GeneralRecommender.__init__(self, config, dataset)  # the stock constructor would fit it the slow way
        self.dummy_param = torch.nn.Parameter(torch.zeros(1))
        self.interaction_matrix = dataset.inter_matrix(form="csr").astype(np.float32)
        solver = ElasticNet(
            config["alpha"], l1_ratio=config["l1_ratio"], positive=config["positive_only"], **_STOCK_SOLVER
        )
        by_item, columns = self.interaction_matrix.tocsc(), []
        with warnings.catch_warnings(), sklearn.config_context(assume_finite=True):
            warnings.simplefilter("ignore", ConvergenceWarning)
            for item in range(self.n_items):
                entries = slice(*by_item.indptr[item : item + 2])
                users, target = by_item.indices[entries], np.zeros(self.n_users, np.float32)
                target[users] = by_item.data[entries]
                if config["hide_item"]:
                    by_item.data[entries] = 0
                columns.append(solver.fit(by_item, target).sparse_coef_)
                by_item.data[entries] = target[users]
        self.item_similarity = sparse.csc_matrix(sparse.vstack(columns).T)
        self.other_parameter_name = ["interaction_matrix", "item_similarity"]
