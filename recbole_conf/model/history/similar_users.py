"""What users with a like history took."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from recbole_conf.core.events import Events
from recbole_conf.core.queries import Queries
from recbole_conf.model.history import matrices
from recbole_conf.model.history.history_model import HistoryModel, Scoring
from recbole_conf.settings.checking import Section
from recbole_conf.settings.types import Count, Maybe, Positive, Share


class SimilarUsersSettings(Section):
    sharpness: Annotated[Count, Field(le=16)]
    item_exponent: Share
    recent_items: Maybe[Positive]


class SimilarUsers(HistoryModel):
    """Every training user votes for their items with weight cosine^sharpness.

    The cosine is between the two histories, in which an item counts n^-a for its n users.
    """

    settings = SimilarUsersSettings

    def scoring(self, everyone: Events) -> Scoring:
        matrix = self.training_matrix
        rarity, by_item = matrices.degrees(matrix)[1] ** -self.own.item_exponent, matrix.T.tocsr()

        def at_unit_length(histories: sparse.csr_array) -> sparse.csr_array:
            lengths = np.sqrt(histories.power(2) @ rarity**2)
            return matrices.scaled(histories, 1 / np.maximum(lengths, 1e-12), rarity)

        voters = at_unit_length(matrix)

        def score(queries: Queries) -> Tensor:
            histories = at_unit_length(matrices.history_matrix(queries, everyone, self.own.recent_items))
            cosines = matrices.times_dense(voters, torch.from_numpy(histories.T.toarray(order="C")))
            cosines[queries.users, np.arange(len(queries))] = 0  # a user is not their own neighbour
            votes = cosines.clone()
            for _ in range(self.own.sharpness - 1):  # several times as fast as `pow`
                votes *= cosines
            return matrices.times_dense(by_item, votes).T.contiguous()

        return score
