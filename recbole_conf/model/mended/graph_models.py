"""Stock graph models with a faster propagation, and the same losses and gradients to rounding."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from recbole.model.general_recommender import gcmc, ncl, ngcf, sgl, spectralcf
from torch import Tensor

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
