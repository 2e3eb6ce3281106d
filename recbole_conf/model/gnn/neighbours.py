"""What the knowledge-aware models share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class Neighbours:
    """Each entity's triples, in both directions."""

    def __init__(self, dataset: Any) -> None:
        heads, tails = dataset.head_entities, dataset.tail_entities
        triples = np.c_[np.r_[heads, tails], np.tile(dataset.relations, 2), np.r_[tails, heads]]
        self.heads, self.relations, self.tails = np.unique(triples, axis=0).T
        self.counts = np.bincount(self.heads, minlength=dataset.entity_num)
        self.starts = np.cumsum(self.counts) - self.counts

    def step(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The relation and the tail of one random triple of each. One with none leads to itself by relation 0."""
        counts = self.counts[entities]
        places = np.where(counts > 0, self.starts[entities] + np.random.randint(np.maximum(counts, 1)), 0)
        return np.where(counts > 0, self.relations[places], 0), np.where(
            counts > 0, self.tails[places], entities
        )

    def distinct(self, n_entities: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `most` distinct triples of each of the first entities, as relations and tails padded with 0."""
        order = np.lexsort((np.random.random(len(self.heads)), self.heads))
        places = np.arange(len(order)) - self.starts[self.heads]
        chosen = (places < most) & (self.heads < n_entities)
        relations, tails = np.zeros((2, n_entities, most), np.int64)
        where = self.heads[chosen], places[chosen]
        relations[where], tails[where] = self.relations[order[chosen]], self.tails[order[chosen]]
        return relations, tails


def by_relation(vectors: Tensor, relations: Tensor, matrices: Tensor) -> Tensor:
    """vectors[n] @ matrices[relations[n]], by one product for each relation."""
    order = relations.argsort(stable=True)
    groups = vectors.index_select(0, order).split(torch.bincount(relations, minlength=len(matrices)).tolist())
    products = torch.cat([group @ matrix for group, matrix in zip(groups, matrices.unbind(), strict=True)])
    return torch.empty_like(products).index_copy(0, order, products)
