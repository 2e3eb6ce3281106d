"""Features of users and of items that follow from who rated what, whatever the ratings were."""

import torch
from torch import Tensor

from recbole_conf.model.sparse import Sparse, multiply

EXTRA_FEATURES = 2  # the log count and the constant
_ROUNDS, _SPARE_VECTORS = 8, 32  # of the subspace iteration


def projections(pattern: Sparse, count: int) -> tuple[Tensor, Tensor]:
    """Di^-1/2 V [items, count] and Du^-1/2 U [users, count], where Du^-1/2 X Di^-1/2 = U S V'.

    X is `pattern`, and Du and Di are its rows' and columns' counts. The first singular vector, which only repeats
    the counts, is left out. Columns beyond the rank of X are 0.
    """
    user_scale, item_scale = (
        starts.diff().clamp(min=1).rsqrt() for starts in (pattern.starts, pattern.t_starts)
    )
    values = user_scale.index_select(0, pattern.rows) * item_scale.index_select(0, pattern.columns)
    matrix, transposed = pattern.matrix(values), pattern.transposed(values)
    # Removed by its formula: where groups of users share no item, several vectors have its singular value of 1.
    first = (pattern.t_starts.diff() / len(values)).sqrt()[:, None]

    def to_users(vectors: Tensor) -> Tensor:
        return multiply(matrix, vectors - first @ (first.T @ vectors))

    width = min(count + _SPARE_VECTORS, *pattern.shape)
    basis = torch.randn(pattern.shape[1], width, device=values.device)
    for _ in range(_ROUNDS):
        basis = torch.linalg.qr(multiply(transposed, to_users(basis))).Q
    left, singular_values, _ = torch.linalg.svd(to_users(basis), full_matrices=False)
    left = left * (singular_values > 1e-3)
    right = multiply(transposed, left) / singular_values.clamp(min=1e-3)
    padding = (0, count - width)  # a negative one cuts
    return (
        torch.nn.functional.pad(item_scale[:, None] * right, padding),
        torch.nn.functional.pad(user_scale[:, None] * left, padding),
    )


def rater_features(rated: Tensor, projection: Tensor, usual_count: Tensor) -> Tensor:
    """For each row of the sparse 0/1 matrix `rated`: its projection at unit length, its log count, and 1.

    The count is taken relative to `usual_count`, which also stands in for that of a row with no rating.
    """
    counts = rated.crow_indices().diff()[:, None]
    direction = torch.nn.functional.normalize(multiply(rated, projection), dim=1, eps=1e-6)
    log_count = torch.where(counts > 0, counts / usual_count, 1.0).log()
    return torch.cat([direction, log_count, torch.ones_like(log_count)], dim=1)
