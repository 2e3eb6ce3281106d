"""The items' Gram matrix, and columns of its inverse."""

import numpy as np
from scipy import linalg, sparse

from recbole_conf.core.errors import UserError
from recbole_conf.model.history import link_kernel

_ROWS_AT_ONCE = 256


def gram_of(by_item: sparse.csr_array) -> np.ndarray:
    """A A', dense."""
    return link_kernel.product(
        link_kernel.rows_of(by_item), link_kernel.rows_of(by_item.T.tocsr()), by_item.shape[0]
    )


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
