"""The graph attention backbone (Velickovic et al. 2018; Pires 2026, section 6.1)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu

from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Dropout
from recbole_conf.model.base import Backbone, BackboneSettings, Pairs, Tables
from recbole_conf.model.graph import Graph, held_out

_SLOPE = 0.2


class AttentionLayer(nn.Module):
    """For each head, x'_i = sum_j softmax_j(LeakyReLU(a . W x_i + b . W x_j)) W x_j over i's neighbours.

    [nodes, d] -> [nodes, d]: each head has d / heads columns, and they are concatenated.
    """

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(size, size, bias=False)
        self.attention = nn.Parameter(torch.randn(heads, 2, size // heads) / (size // heads) ** 0.5)

    def forward(self, graph: Graph, nodes: Tensor, hidden_edges: Tensor | None = None) -> Tensor:
        outputs = []
        for values, vectors in zip(
            self.project(nodes).chunk(len(self.attention), 1), self.attention, strict=True
        ):
            own, other = vectors @ values.T
            logits = leaky_relu(
                own.index_select(0, graph.rows) + other.index_select(0, graph.columns), _SLOPE
            )
            if hidden_edges is not None:
                logits = logits.index_fill(0, hidden_edges, -torch.inf)
            outputs.append(graph(graph.softmax(logits), values))
        return torch.cat(outputs, dim=1)


class GATSettings(BackboneSettings):
    n_layers: Count
    n_heads: Count
    dropout: Dropout
    residual: bool
    hold_out_edges: bool


class GATBackbone(Backbone):
    """score = w . Dropout(LeakyReLU(W [e'_u; e'_i] + b)), where e' comes from attention over the graph.

    W [e'_u; e'_i] = W_u e'_u + W_i e'_i, so `encode` projects each user and item once, and a pair adds them.
    """

    settings = GATSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        size, heads = config["embedding_size"], config["n_heads"]
        if size % heads:
            raise UserError(f"embedding_size ({size}) must be a multiple of n_heads ({heads}).")
        self.graph = Graph(dataset, self_loops=True)
        self.residual, self.holds_out = config["residual"], config["hold_out_edges"]
        self.layers = nn.ModuleList(AttentionLayer(size, heads) for _ in range(config["n_layers"]))
        self.for_users, self.for_items = nn.Linear(size, size), nn.Linear(size, size, bias=False)
        # Each unit then starts at its bend, where users and items interact.
        nn.init.zeros_(self.for_users.bias)
        self.dropout: float = config["dropout"]
        self.output = nn.Parameter(torch.randn(size) / size**0.5)

    def encode(self, batch: Pairs | None = None) -> Tables:
        hidden = held_out(self.graph, batch) if batch is not None and self.holds_out else None
        nodes = torch.cat([self.user_embedding, self.item_embedding])
        for depth, layer in enumerate(self.layers):
            update = layer(self.graph, elu(nodes) if depth else nodes, hidden)
            nodes = nodes + update if self.residual else update
        users, items = nodes.split(self.graph.sizes)
        return self.for_users(users), self.for_items(items)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (
            nn.functional.dropout(leaky_relu(users + items, _SLOPE), self.dropout, self.training)
            @ self.output
        )

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        if users.is_cpu and not torch.is_grad_enabled():
            from recbole_conf.model.kernels.graphs import score_all  # other models need no numba to serve

            left, right, weights = (
                part.detach().contiguous().numpy() for part in (users, items.T, self.output)
            )
            return torch.from_numpy(score_all(left, right, weights, _SLOPE))
        size = max(2**26 // items.numel(), 1)
        return torch.cat([self.score(block[:, None], items) for block in users.split(size)])
