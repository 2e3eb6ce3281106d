"""RecBole's general models, with their faults mended, or with the same weights found faster."""

import warnings
from typing import Any

import numpy as np
import sklearn
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import dgcf, ease, pop, ract, slimelastic
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from recbole_conf.model.history.matrices import gram_of, inverse_columns, times_dense

_WORST_FOR_SINGLE_PRECISION = 3e4  # of the bound on the condition number

_STOCK_SOLVER = {"fit_intercept": False, "copy_X": False, "selection": "random", "max_iter": 100, "tol": 1e-4}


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
