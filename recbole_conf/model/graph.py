"""The training rows as a graph, and LightGCN's propagation over it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from recbole_conf.config.types import Whole
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.base import Backbone, BackboneSettings, Pairs, Tables, training_pairs
from recbole_conf.model.sparse import Sparse


class Graph(Sparse):
    """Users, then items, with an edge each way for each training row."""

    keys: Tensor
    weights: Tensor

    def __init__(self, dataset: Any, self_loops: bool = False) -> None:
        pairs = training_pairs(dataset)
        size, items = sum(pairs.shape), pairs.items + pairs.shape[0]
        loops = np.arange(size * self_loops)
        edges = PairSet(np.r_[pairs.users, items, loops], np.r_[items, pairs.users, loops], (size, size))
        super().__init__(edges.users, edges.items, edges.shape)
        self.sizes = pairs.shape
        self.register_buffer("keys", torch.from_numpy(edges.keys), persistent=False)
        self.register_buffer("weights", self.normalised(torch.ones(len(edges))), persistent=False)

    def positions(self, pairs: Pairs) -> Tensor:
        """Where both edges of each pair stand among the entries. The pairs must be training rows."""
        keys = pairs[0] * self.shape[0] + pairs[1] + self.sizes[0]
        forward = torch.searchsorted(self.keys, keys)
        return torch.cat([forward, self.t_order[forward]])

    def normalised(self, kept: Tensor) -> Tensor:
        """1 / sqrt(d_i d_j) for each edge whose `kept` is 1, in the graph of those edges; 0 for the rest."""
        scale = self(kept, kept.new_ones(self.shape[0], 1))[:, 0].clamp(min=1).rsqrt()
        return kept * scale.index_select(0, self.rows) * scale.index_select(0, self.columns)

    def smooth(self, users: Tensor, items: Tensor, layers: int, weights: Tensor | None = None) -> Tables:
        """The mean of E, A E, ... A^layers E (He et al. 2020). `weights` are A's, and must be symmetric."""
        weights = self.weights if weights is None else weights
        is_learning = torch.is_grad_enabled() and users.requires_grad and not weights.requires_grad
        if is_learning and layers and self._suits_the_kernel(users, items, weights):
            return _Smoothing.apply(users, items, self, layers, weights)
        total = start = torch.cat([users, items]) / (layers + 1)
        for _ in range(layers):
            total = start + self(weights, total, symmetric=True)
        return total.split(self.sizes)

    def _suits_the_kernel(self, users: Tensor, items: Tensor, weights: Tensor) -> bool:
        """It checks no bounds, so tables that do not fit the graph are left for torch to refuse."""
        width = users.shape[1]
        shapes = (self.sizes[0], width), (self.sizes[1], width), self.columns.shape
        return all(
            part.is_cpu and part.dtype == torch.float32 and part.shape == shape
            for part, shape in zip((users, items, weights), shapes, strict=True)
        )


class _Smoothing(torch.autograd.Function):
    """`Graph.smooth` by its kernel. The map is linear and symmetric, so it also gives its own gradient."""

    @staticmethod
    def forward(
        context: Any, users: Tensor, items: Tensor, graph: Graph, layers: int, weights: Tensor
    ) -> Tables:
        from recbole_conf.model.kernels.graphs import (
            SLAB,  # serving needs no numba
            smooth,
        )

        def smoothed(*tables: Tensor) -> Tables:
            width = tables[0].shape[1]
            if width % SLAB:
                tables = tuple(pad(table, (0, -width % SLAB)) for table in tables)
            matrix = graph.starts.numpy(), graph.columns.numpy(), weights.contiguous().numpy()
            upper, lower = (table.detach().contiguous().numpy() for table in tables)
            found = torch.from_numpy(smooth(*matrix, upper, lower, layers))
            return found[: len(tables[0]), :width], found[len(tables[0]) :, :width]

        context.smoothed = smoothed
        return smoothed(users, items)

    @staticmethod
    def backward(context: Any, of_users: Tensor, of_items: Tensor) -> tuple[Tensor | None, ...]:
        return *context.smoothed(of_users, of_items), None, None, None


class LightGCNSettings(BackboneSettings):
    n_layers: Whole
    hold_out_edges: bool


class LightGCNBackbone(Backbone):
    """The dot product of embeddings that are smoothed over the training graph."""

    settings = LightGCNSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.graph = Graph(dataset)
        self.n_layers = config["n_layers"]
        self.holds_out = config["hold_out_edges"]

    def encode(self, batch: Pairs | None = None) -> Tables:
        weights = None
        if batch is not None and self.holds_out:
            held = held_out(self.graph, batch)
            weights = self.graph.weights.index_fill(0, held, 0) / (1 - len(held) / len(self.graph.weights))
        return self.graph.smooth(self.user_embedding, self.item_embedding, self.n_layers, weights)


def held_out(graph: Graph, batch: Pairs) -> Tensor:
    """The edges to hide in a step: the batch's, since a pair that is scored later has no edge either.

    At most a quarter of the graph is hidden, or on small data one batch would leave nothing of it.
    """
    most = len(graph.keys) // 8
    return graph.positions((batch[0][:most], batch[1][:most]))
