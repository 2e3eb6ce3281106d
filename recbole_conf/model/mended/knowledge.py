"""RecBole's KGAT without DGL, and its KGIN without torch_scatter or dropout at evaluation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from types import ModuleType
from typing import Any

import numpy as np
import torch
from recbole.model.knowledge_aware_recommender import kgat, kgin
from torch import Tensor

from recbole_conf.model.gnn.neighbours import by_relation
from recbole_conf.model.sparse import Sparse


class KGAT(kgat.KGAT):
    """A head gathers from its tails, by a softmax over its triples (Wang et al. 2019, equations 3 to 5)."""

    attention: Tensor
    all_hs: Tensor
    all_ts: Tensor
    all_rs: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        without_dgl, graph = copy(dataset), dataset.ckg_graph(form="coo", value_field="relation_id")
        without_dgl.ckg_graph = lambda form, value_field: graph
        super().__init__(config, without_dgl)
        order = torch.from_numpy(np.lexsort((graph.col, graph.row))).to(self.device)
        self.all_hs, self.all_ts, self.all_rs = self.all_hs[order], self.all_ts[order], self.all_rs[order]
        self.triples = Sparse(self.all_hs.cpu().numpy(), self.all_ts.cpu().numpy(), graph.shape)
        self.register_buffer("attention", self.triples.softmax(torch.zeros(len(order))))
        self.edges, self.edge_of = torch.unique_consecutive(
            self.all_hs * graph.shape[0] + self.all_ts, return_inverse=True
        )

    def init_graph(self) -> None:
        return None

    def forward(self) -> tuple[Tensor, Tensor]:
        # Two entities may be joined by several relations, whose attention adds up.
        weights = self.attention.new_zeros(len(self.edges)).index_add_(0, self.edge_of, self.attention)
        ends = torch.stack([self.edges // self.matrix_size[0], self.edges % self.matrix_size[0]])
        self.A_in = torch.sparse_coo_tensor(
            ends, weights, self.matrix_size, is_coalesced=True, check_invariants=False
        )
        return super().forward()

    def _projection(self, relations: Tensor) -> Callable[[Tensor], Tensor]:
        matrices = self.trans_w.weight.view(-1, self.embedding_size, self.kg_embedding_size)
        return lambda vectors: by_relation(vectors, relations, matrices)

    def _get_kg_embedding(self, h: Tensor, r: Tensor, pos_t: Tensor, neg_t: Tensor) -> tuple[Tensor, ...]:
        """As in RecBole, but without a copy of the relation's matrix for each triple."""
        projected = self._projection(r)(self.entity_embedding(torch.stack([h, pos_t, neg_t], dim=1)))
        head, tail, other = projected.unbind(dim=1)
        return head, self.relation_embedding(r), tail, other

    def update_attentive_A(self) -> None:
        ends = self._get_ego_embeddings()[torch.stack([self.all_hs, self.all_ts], dim=1)]
        head, tail = self._projection(self.all_rs)(ends).unbind(dim=1)
        logits = torch.linalg.vecdot(tail, torch.tanh(head + self.relation_embedding(self.all_rs)))
        self.attention = self.triples.softmax(logits)


def scatter_mean(src: Tensor, index: Tensor, dim_size: int, dim: int) -> Tensor:
    totals = src.new_zeros(dim_size, src.shape[1]).index_add(dim, index, src)
    return totals / torch.bincount(index, minlength=dim_size).clamp(min=1)[:, None]


@contextmanager
def _our_scatter() -> Iterator[None]:
    """The stock layer imports its one function at each call, so it gets ours for that long."""
    stand_in, real = ModuleType("torch_scatter"), sys.modules.get("torch_scatter")
    vars(stand_in)["scatter_mean"] = scatter_mean
    sys.modules["torch_scatter"] = stand_in
    try:
        yield
    finally:
        del sys.modules["torch_scatter"]
        if real is not None:
            sys.modules["torch_scatter"] = real


class KGIN(kgin.KGIN):
    def forward(self) -> Any:
        self.gcn.node_dropout_rate = self.node_dropout_rate if self.training else 0.0
        with _our_scatter():
            return super().forward()
