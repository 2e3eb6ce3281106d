"""Histories as sparse matrices, and products with them."""

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from recbole_conf.config.errors import UserError
from recbole_conf.data.events import Events, Queries, are_dislikes

_ROWS_AT_ONCE = 256


def liked_entries(queries: Queries, everyone: Events) -> tuple[np.ndarray, np.ndarray]:
    """For every event of the histories but the dislikes: its query's row, and its position."""
    rows, positions = queries.history.entries()
    if not everyone.has_dislikes or queries.history.ratings is None:
        return rows, positions
    is_liked = ~are_dislikes(queries.history.ratings[positions], everyone.are_weights)
    return rows[is_liked], positions[is_liked]


def history_matrix(queries: Queries, everyone: Events, recent_items: float | None) -> sparse.csr_array:
    """[queries, items], with a 1 for each item that the user took, or the weight of its kind of event.

    With `recent_items`, an event weighs exp(-n / recent_items), where n events of the user came later.
    """
    rows, positions = liked_entries(queries, everyone)
    weights, n_items = queries.history.weights(positions), everyone.shape[1]
    if recent_items and queries.history.times is not None:
        later = _later_events(rows, np.nan_to_num(queries.history.times[positions], nan=-np.inf))
        weights *= np.exp(-np.minimum(later / recent_items, 30))
    pairs, which = np.unique(rows * n_items + queries.history.items[positions], return_inverse=True)
    highest = np.zeros(len(pairs), np.float32)
    np.maximum.at(highest, which, weights)
    return sparse.csr_array((highest, np.divmod(pairs, n_items)), (len(queries), n_items))


def _later_events(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each event, how many of its row came later. `rows` are ascending."""
    distinct, moments = np.unique(times, return_inverse=True)
    keys = rows * len(distinct) + moments
    return np.searchsorted(rows, rows, "right") - np.searchsorted(np.sort(keys), keys, "right")


def scaled(matrix: sparse.csr_array, of_rows: np.ndarray, of_columns: np.ndarray) -> sparse.csr_array:
    """diag(of_rows) matrix diag(of_columns)."""
    values = matrix.data * np.repeat(of_rows, np.diff(matrix.indptr)) * of_columns[matrix.indices]
    return sparse.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def degrees(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The entries in each row and in each column, but at least 1."""
    of_columns = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.maximum(np.diff(matrix.indptr), 1.0), np.maximum(of_columns, 1.0)


def normalised(matrix: sparse.csr_array) -> sparse.csr_array:
    """Du^-1/2 X Di^-1/2, whose largest singular value is 1."""
    of_users, of_items = degrees(matrix)
    return scaled(matrix, of_users**-0.5, of_items**-0.5)


def times_dense(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """The product, several times as fast as scipy's and on all cores."""
    columns, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return torch.nn.functional.embedding_bag(
        columns, dense.contiguous(), starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def right_singular_vectors(
    matrix: sparse.csr_array, rank: int, rounds: int = 8, but: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The `rank` largest singular values of a `normalised` matrix R, and their vectors [columns, rank].

    It is subspace iteration on P = R'R, from a fixed random start. `but` [columns, 1] is a known one to leave out.
    """
    transposed, size = matrix.T.tocsr(), min(rank + max(rank // 4, 32), matrix.shape[1])

    def times_p(vectors: Tensor) -> Tensor:
        if but is not None:
            vectors = vectors - but @ (but.T @ vectors)
        return times_dense(transposed, times_dense(matrix, vectors))

    basis = torch.randn(matrix.shape[1], size, generator=torch.Generator().manual_seed(0))
    for _ in range(rounds):
        basis = torch.linalg.qr(times_p(times_p(basis))).Q
    squares, turn = torch.linalg.eigh((basis.T @ times_p(basis)).double())
    squares, turn = squares.flip(0)[:rank], turn.flip(1)[:, :rank]
    is_real = squares > 1e-6  # beyond the matrix's own rank, a vector is rounding noise
    return squares[is_real].sqrt().float(), basis @ turn[:, is_real].float()


def gram_of(by_item: sparse.csr_array) -> np.ndarray:
    """A A', dense."""
    from recbole_conf.model.kernels import links  # serving needs no numba

    return links.product(links.rows_of(by_item), links.rows_of(by_item.T.tocsr()), by_item.shape[0])


def inverse_columns(matrix: np.ndarray, count: int) -> np.ndarray:
    """The first columns of a positive definite matrix's inverse, by Cholesky, which overwrites the matrix."""
    factorise, solve, invert = linalg.get_lapack_funcs(("potrf", "potrs", "potri"), (matrix,))
    factor, failure = factorise(matrix.T, lower=False, overwrite_a=True)
    if failure:
        raise UserError("The items' matrix cannot be inverted. Raise reg_weight.")
    if count < len(matrix):
        return solve(factor, np.eye(len(matrix), count, dtype=matrix.dtype, order="F"), overwrite_b=True)[0]
    inverse = invert(factor, overwrite_c=True)[0].T  # only its lower triangle is filled
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        inverse[rows, start:] += np.triu(inverse[start:, rows].T, 1)
    return inverse
