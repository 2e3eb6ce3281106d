"""Features of users and of items that follow from who rated what, whatever the ratings were."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_conf.model.history import matrices
from recbole_conf.model.sparse import Sparse, multiply

EXTRA_FEATURES = 2  # the log count and the constant
_ROUNDS = 4  # of the subspace iteration


def projections(pattern: Sparse, count: int) -> tuple[Tensor, Tensor]:
    """Di^-1/2 V [items, count] and Du^-1/2 U [users, count], where Du^-1/2 X Di^-1/2 = U S V'.

    X is `pattern`, and Du and Di are its rows' and columns' counts. The first singular vector, which only repeats
    the counts, is left out. Columns beyond the rank of X are 0.
    """
    starts, columns = pattern.starts.cpu().numpy(), pattern.columns.cpu().numpy()
    rated = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), pattern.shape)
    normalised = matrices.normalised(rated)
    # Removed by its formula: where groups of users share no item, several vectors have its singular value of 1.
    first = (pattern.t_starts.cpu().diff() / len(columns)).sqrt()[:, None]
    singular_values, right = matrices.right_singular_vectors(normalised, count, _ROUNDS, but=first)
    left = matrices.times_dense(normalised, right) / singular_values

    def scaled(vectors: Tensor, counts: np.ndarray) -> Tensor:
        vectors = vectors * torch.from_numpy(counts).float().rsqrt()[:, None]
        return torch.nn.functional.pad(vectors, (0, count - vectors.shape[1])).to(pattern.starts.device)

    of_users, of_items = matrices.degrees(rated)
    return scaled(right, of_items), scaled(left, of_users)


def rater_features(rated: Tensor, projection: Tensor, usual_count: Tensor) -> Tensor:
    """For each row of the sparse 0/1 matrix `rated`: its projection at unit length, its log count, and 1.

    The count is taken relative to `usual_count`, which also stands in for that of a row with no rating.
    """
    counts = rated.crow_indices().diff()[:, None]
    direction = torch.nn.functional.normalize(multiply(rated, projection), dim=1, eps=1e-6)
    log_count = torch.where(counts > 0, counts / usual_count, 1.0).log()
    return torch.cat([direction, log_count, torch.ones_like(log_count)], dim=1)
