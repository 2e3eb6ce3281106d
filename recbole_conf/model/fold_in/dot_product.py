"""Folding a user into a ranking model whose score is a dot product."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize, pad

from recbole_conf.core.events import Events
from recbole_conf.model.fold_in.padding import blocks_of_like_length, padded_rows
from recbole_conf.model.fold_in.regression import Posterior
from recbole_conf.model.history.matrices import history_matrix

# Chosen on the validation rows of ml-100k and ml-1m.
EXTRA_WEIGHT = 1.0  # of an item in the history, beyond the 1 that every item has
RIDGE = 0.1  # as a share of the items' mean eigenvalue
MAP_RIDGE = 2.0  # of the map from tastes to users' vectors
HALF_TRUST = 4.0  # the length at which a history counts as much as popularity
_EXAMPLE_USERS = 2000


class DotProductFoldIn:
    """Scores for weighted histories w [queries, items], from the trained vectors of users and of items Q.

    1. A taste z minimises sum_i (z . q_i)^2 + EXTRA_WEIGHT w_i (1 - z . q_i)^2 + ridge |z|^2 (after Hu et al. 2008).
    2. A linear map takes the direction of z to a user's vector p. It is fitted on the trained users.
    3. With n = sum_i w_i, the scores are Q p and popularity, mixed as n to HALF_TRUST.
    """

    def __init__(self, users: Tensor, items: Tensor, training_rows: Events) -> None:
        self.items, self.inputs = items, _whitened(items)
        trained = np.flatnonzero(training_rows.pairs.counts)
        examples = trained[:: -(-len(trained) // _EXAMPLE_USERS)]
        features = self._features(
            history_matrix(training_rows.queries(examples), training_rows, None)
        ).double()
        average = users[examples].mean(dim=0)
        gram = features.T @ features + MAP_RIDGE * torch.eye(features.shape[1])
        self.to_vector = torch.linalg.solve(gram, features.T @ (users[examples] - average).double()).float()
        self.to_vector[-1] += average
        self.popular = _popular_scores(training_rows.pairs.item_counts, items @ average)

    def __call__(self, histories: sparse.csr_array) -> Tensor:
        lengths = torch.from_numpy(histories @ np.ones(histories.shape[1], np.float32))[:, None]
        trust = lengths / (lengths + HALF_TRUST)
        vectors = self._features(histories) @ self.to_vector
        return ((trust * vectors) @ self.items.T).addcmul_(1 - trust, self.popular)

    def tastes(self, histories: sparse.csr_array) -> Tensor:
        """z, in the coordinates of `inputs`."""
        tastes = torch.empty(histories.shape[0], self.inputs.shape[1])
        for block in blocks_of_like_length(np.diff(histories.indptr), tastes.shape[1]):
            items, weights, _ = padded_rows(histories, block)
            tastes[block] = Posterior.given(
                self.inputs[items], torch.ones_like(weights), EXTRA_WEIGHT * weights
            ).mean
        return tastes

    def _features(self, histories: sparse.csr_array) -> Tensor:
        return pad(normalize(self.tastes(histories), dim=1), (0, 1), value=1)


def _whitened(items: Tensor) -> Tensor:
    """The items' vectors with a constant, in coordinates where Q'Q + ridge is the identity."""
    size = items[1:].double().square().mean().sqrt().clamp(min=1e-12)
    inputs = pad(items.double() / size, (0, 1), value=1)
    gram = inputs[1:].T @ inputs[1:]
    root = torch.linalg.cholesky(gram + RIDGE * gram.diagonal().mean() * torch.eye(len(gram)))
    return torch.linalg.solve_triangular(root, inputs.T, upper=False).T.float().contiguous()


def _popular_scores(counts: np.ndarray, average_scores: Tensor) -> Tensor:
    """The items' log counts, with the mean and the spread of the average user's scores."""
    logs = torch.from_numpy(np.log1p(counts)).float()
    standard = (logs - logs[1:].mean()) / logs[1:].std(correction=0).clamp(min=1e-6)
    return average_scores[1:].mean() + average_scores[1:].std(correction=0) * standard
