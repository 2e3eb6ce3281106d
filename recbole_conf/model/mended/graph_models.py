"""Stock graph models with a faster propagation, and the same losses and gradients to rounding."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from recbole.model.general_recommender import gcmc, lightgcn, ncl, ngcf, sgl, spectralcf
from torch import Tensor

from recbole_conf.model.base import Caching, Tables
from recbole_conf.model.graph import Graph
from recbole_conf.model.sparse import Sparse


class FixedMatrix:
    """Stands in for a sparse tensor with no gradient, of which a stock model only calls `torch.sparse.mm`."""

    def __init__(self, matrix: Tensor) -> None:
        matrix = matrix.coalesce()
        rows, columns = matrix.indices().cpu().numpy()
        self.values = matrix.values()
        self.pattern = Sparse(rows, columns, (matrix.shape[0], matrix.shape[1])).to(matrix.device)
        self.is_symmetric = all(
            torch.equal(*pair)
            for pair in (
                (self.pattern.starts, self.pattern.t_starts),
                (self.pattern.columns, self.pattern.t_columns),
                (self.values, self.values[self.pattern.t_order]),
            )
        )

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[Any],
        keywords: Mapping[str, object] | None = None,
    ) -> Tensor:
        if function is not torch._C._sparse._sparse_mm:  # type: ignore[attr-defined]
            return NotImplemented
        matrix, dense = arguments
        return matrix.pattern(matrix.values, dense, matrix.is_symmetric)


class NGCF(ngcf.NGCF):
    """It also has no dropout at evaluation, which RecBole 1.2.0 leaves on."""

    norm_adj_matrix: Any

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self._training_dropout = config["message_dropout"]
        if not self.node_dropout:  # which makes a new matrix in each step
            self.norm_adj_matrix = FixedMatrix(self.norm_adj_matrix)

    def train(self, mode: bool = True) -> "NGCF":
        self.message_dropout = self._training_dropout if mode else 0.0
        return super().train(mode)


class SpectralCF(spectralcf.SpectralCF):
    A_hat: Any

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.A_hat = FixedMatrix(self.A_hat)


class NCL(ncl.NCL):
    norm_adj_mat: Any

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.norm_adj_mat = FixedMatrix(self.norm_adj_mat)


class GCMC(gcmc.GCMC):
    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.support[:] = map(FixedMatrix, self.support)  # in place, as its encoder holds the same list


class SGL(sgl.SGL):
    def csr2tensor(self, matrix: Any) -> FixedMatrix:
        return FixedMatrix(super().csr2tensor(matrix))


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
