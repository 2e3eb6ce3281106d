"""Multi-view item network (Tai, Wu, Chu, Chu and Ku, SIGIR 2020)."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from recbole.model.abstract_recommender import KnowledgeRecommender
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn import functional

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Count, Weight
from recbole_conf.model.base import Caching, l2_penalty, rows, training_pairs
from recbole_conf.model.gnn.neighbours import Neighbours, by_relation

_PAIRS_AT_ONCE = {"cpu": 4096, "cuda": 2**18}


class MVINSettings(Section):
    embedding_size: Count
    n_hops: Count
    n_memory: Count
    n_neighbors: Count
    depth: Annotated[Count, Field(le=4)]
    reg_weight: Weight


class MVIN(KnowledgeRecommender, Caching):
    """The user is a summary of their history's triples, and the item one of its neighbour tree.

    `paths` [users, hops + 1, M] holds M walks from each user's training items, and `path_relations`
    [users, hops, M] their steps. `neighbours` and `neighbour_relations` are [entities, K].
    """

    input_type = InputType.PAIRWISE
    paths: Tensor
    path_relations: Tensor
    neighbours: Tensor
    neighbour_relations: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        size, hops, self.depth = config["embedding_size"], config["n_hops"], config["depth"]
        self.reg_weight: float = config["reg_weight"]
        self.entity_embedding = nn.Parameter(0.1 * torch.randn(self.n_entities, size))
        self.relation_embedding = nn.Parameter(0.1 * torch.randn(self.n_relations, size))
        self.relation_matrices = nn.Parameter(torch.randn(self.n_relations, size, size) / size**0.5)
        self.head_attention = nn.Parameter(torch.zeros(size))
        self.to_user = nn.Linear((hops + 1) * size, size)
        self.at_depth = nn.ModuleList(nn.Linear(size, size) for _ in range(self.depth + 1))
        self.rounds = nn.ModuleList(nn.Linear(size, size) for _ in range(self.depth))
        self.mix = nn.Linear((self.depth + 1) * size, size)
        # So the model starts as history . item, and not behind three random maps that it must first undo.
        for layer in (self.to_user, self.mix, *self.at_depth):
            nn.init.eye_(layer.weight)
            nn.init.zeros_(layer.bias)

        graph = Neighbours(dataset)
        drawn = (*_walks(dataset, graph, hops, config["n_memory"]), *_fan_out(graph, config["n_neighbors"]))
        for name, values in zip(
            ("paths", "path_relations", "neighbour_relations", "neighbours"), drawn, strict=True
        ):
            self.register_buffer(name, torch.from_numpy(values))

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return (MVINSettings,)

    def user_vectors(self, users: Tensor, items: Tensor, hidden: Tensor | None = None) -> Tensor:
        """[n] and [n, c] -> [n, c, d]: a linear map of [o_0; ...; o_P]. Walks from `hidden` [n] are left out."""
        distinct, which = users.unique(return_inverse=True)
        nodes = rows(self.entity_embedding, self.paths[distinct])
        heads = nodes[:, :-1]
        keys = by_relation(
            heads.flatten(0, 2), self.path_relations[distinct].flatten(), self.relation_matrices
        )
        mask = 0.0 if hidden is None else (self.paths[users, :1] == hidden[:, None, None]) * -1e4
        first, *tails = (rows(part, which) for part in nodes.unbind(dim=1))
        candidates = rows(self.entity_embedding, items)
        parts = [
            (((first @ self.head_attention)[:, None] + mask).softmax(dim=2) @ first).expand_as(candidates)
        ]
        for key, tail in zip(keys.view_as(heads).unbind(dim=1), tails, strict=True):
            parts.append((candidates @ rows(key, which).mT + mask).softmax(dim=2) @ tail)
        return self.to_user(torch.cat(parts, dim=2))

    def item_vectors(self, users: Tensor, items: Tensor) -> Tensor:
        """[n, d] and [n] -> [n, d]: the root of the item's tree, as this user sees it."""
        count, width = len(items), self.neighbours.shape[1]
        liking, levels, attention = users @ self.relation_embedding.T, [items[:, None]], []
        for _ in range(self.depth):
            logits = liking.gather(1, rows(self.neighbour_relations, levels[-1]).flatten(1)).view(
                count, -1, width
            )
            # By hand, since torch's softmax is slow over so few columns.
            raised = (logits - logits.detach().amax(dim=2, keepdim=True)).exp()
            attention.append(raised / raised.sum(dim=2, keepdim=True))
            levels.append(rows(self.neighbours, levels[-1]).flatten(1))
        # The leaves are only ever summed and their map is linear, so they are summed first.
        bags, weights = levels.pop().view(-1, width), attention[-1].view(-1, width)
        leaves = functional.embedding_bag(bags, self.entity_embedding, mode="sum", per_sample_weights=weights)
        entities = [
            *(rows(self.entity_embedding, ids) for ids in levels),
            leaves.view(count, -1, users.shape[1]),
        ]
        *nodes, deepest = (
            layer(e + users[:, None]) for layer, e in zip(self.at_depth, entities, strict=True)
        )

        roots = [nodes[0]]
        for number, layer in enumerate(self.rounds):
            below = [
                (weight[..., None] * children.view(*weight.shape, -1)).sum(dim=2)
                for weight, children in zip(attention, nodes[1:], strict=False)
            ] + [deepest] * (number == 0)
            nodes = [layer(node + gathered).relu() for node, gathered in zip(nodes, below, strict=False)]
            roots.append(nodes[0])
        return self.mix(torch.cat(roots, dim=2)[:, 0])

    def forward(self, users: Tensor, items: Tensor, hidden: Tensor | None = None) -> Tensor:
        """[n] and [n, c] -> [n, c] scores."""
        vectors = self.user_vectors(users, items, hidden).flatten(0, 1)
        return torch.linalg.vecdot(vectors, self.item_vectors(vectors, items.flatten())).view_as(items)

    def calculate_loss(self, interaction: Any) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        both = torch.stack([items, interaction[self.NEG_ITEM_ID]], dim=1)
        # A walk from the row's own item would give its label away.
        own, rival = self.forward(users, both, hidden=items).unbind(dim=1)
        loss = (functional.softplus(-own) + functional.softplus(rival)).mean()
        return loss + self.reg_weight * l2_penalty(self.entity_embedding, both.flatten()) / len(users)

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        """[n] and [m] -> [n, m], in blocks of bounded size."""
        most = _PAIRS_AT_ONCE[users.device.type]
        scores = torch.empty(len(users), len(items), device=users.device)
        size = max(most // len(items), 1)
        for block, line in zip(users.split(size), scores.split(size), strict=True):
            line[:] = torch.cat(
                [self.forward(block, part.repeat(len(block), 1)) for part in items.split(most)], dim=1
            )
        return scores

    def predict(self, interaction: Any) -> Tensor:
        return self.forward(interaction[self.USER_ID], interaction[self.ITEM_ID][:, None])[:, 0]

    def full_sort_predict(self, interaction: Any) -> Tensor:
        users = interaction[self.USER_ID]
        return self.score_all(users, torch.arange(self.n_items, device=users.device)).view(-1)


def _walks(dataset: Any, graph: Neighbours, hops: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each user's items take turns to start a walk. A user with none starts from the padding."""
    pairs = training_pairs(dataset)
    shuffled = pairs.items[np.lexsort((np.random.random(len(pairs)), pairs.users))]
    places = pairs.starts[:, None] + np.arange(count) % np.maximum(pairs.counts, 1)[:, None]
    nodes, relations = [shuffled.take(places, mode="clip") * (pairs.counts > 0)[:, None]], []
    for _ in range(hops):
        relation, tail = graph.step(nodes[-1])
        nodes.append(tail)
        relations.append(relation)
    return np.stack(nodes, axis=1), np.stack(relations, axis=1)


def _fan_out(graph: Neighbours, width: int) -> tuple[np.ndarray, np.ndarray]:
    """`width` triples of each entity: distinct ones, and random repeats where it has too few."""
    size = len(graph.counts)
    relations, tails = graph.distinct(size, width)
    other_relations, other_tails = graph.step(np.repeat(np.arange(size)[:, None], width, axis=1))
    return np.where(tails > 0, relations, other_relations), np.where(tails > 0, tails, other_tails)
