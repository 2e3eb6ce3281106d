"""Knowledge graph contrastive learning (Yang, Huang, Xia and Li, SIGIR 2022)."""

from typing import Any

import torch
from recbole.model.abstract_recommender import KnowledgeRecommender
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn import functional

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Count, Positive, Share, Weight, Whole
from recbole_conf.model.base import Caching, Tables, l2_penalty, rows
from recbole_conf.model.gnn.neighbours import Neighbours
from recbole_conf.model.graph import Graph


class KGCLSettings(Section):
    embedding_size: Count
    n_layers: Whole
    n_neighbors: Count
    link_keep: Share
    ssl_weight: Weight
    ssl_tau: Positive
    reg_weight: Weight


class KGCL(KnowledgeRecommender, Caching):
    """LightGCN over items that attend to their entities, with a contrast between two thinned views.

    `relations` and `entities` are [items, neighbours], with 0 where an item has fewer.
    """

    input_type = InputType.PAIRWISE
    relations: Tensor
    entities: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.settings = KGCLSettings(**{key: config[key] for key in KGCLSettings.model_fields})
        size = self.settings.embedding_size
        self.user_embedding, self.entity_embedding, self.relation_embedding = (
            nn.Parameter(0.1 * torch.randn(count, size))
            for count in (self.n_users, self.n_entities, self.n_relations)
        )
        self.attend = nn.Linear(size, 2 * size, bias=False)
        self.graph = Graph(dataset)
        drawn = Neighbours(dataset).distinct(self.n_items, config["n_neighbors"])
        for name, values in zip(("relations", "entities"), drawn, strict=True):
            self.register_buffer(name, torch.from_numpy(values))
        self.views: list[tuple[Tensor, Tensor]] = []

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return (KGCLSettings,)

    def item_vectors(self, links: Tensor) -> Tensor:
        """x_i + sum softmax(LeakyReLU(r' W [x_e; x_i])) x_e, over the item's entities where `links` holds."""
        own, entities = self.entity_embedding[: self.n_items], rows(self.entity_embedding, self.entities)
        for_entity, for_item = self.attend(self.relation_embedding).chunk(2, dim=1)
        logits = (rows(for_entity, self.relations) * entities).sum(dim=2) + (own @ for_item.T).gather(
            1, self.relations
        )
        weights = functional.leaky_relu(logits, 0.2).masked_fill(~links, -1e9).softmax(dim=1) * links
        return own + (weights[..., None] * entities).sum(dim=1)

    def encode(self, links: Tensor, weights: Tensor | None = None) -> Tables:
        return self.graph.smooth(
            self.user_embedding, self.item_vectors(links), self.settings.n_layers, weights
        )

    def forward(self) -> Tables:
        return self.once(lambda: self.encode(self.entities > 0))

    @torch.no_grad()
    def draw_views(self) -> None:
        """Two views of the links, and two of the interactions, in which stable items keep more of theirs."""
        chance = (self.entities > 0) * self.settings.link_keep
        links = [chance.bernoulli().bool() for _ in range(2)]
        stability = functional.cosine_similarity(self.item_vectors(links[0]), self.item_vectors(links[1]))
        graph, self.views = self.graph, []
        items = graph.columns[: len(graph.columns) // 2] - self.n_users  # the users' edges come first
        keep = functional.pad(keep_chances(stability[1:]), (1, 0))[items]
        for view in links:
            kept = functional.pad(keep.bernoulli(), (0, len(items)))
            self.views.append((view, graph.normalised(kept + kept[graph.t_order])))

    def calculate_loss(self, interaction: Any) -> Tensor:
        users, items, rivals = (
            interaction[field] for field in (self.USER_ID, self.ITEM_ID, self.NEG_ITEM_ID)
        )
        user_table, item_table = self.forward()
        gap = torch.linalg.vecdot(rows(user_table, users), rows(item_table, items) - rows(item_table, rivals))
        norm2 = l2_penalty(self.user_embedding, users) + l2_penalty(
            self.entity_embedding, torch.cat([items, rivals])
        )
        loss = functional.softplus(-gap).mean() + self.settings.reg_weight * norm2 / len(users)
        first, second = (self.encode(*view) for view in self.views)
        for side, ids in enumerate((users.unique(), items.unique())):
            contrast = info_nce(rows(first[side], ids), rows(second[side], ids), self.settings.ssl_tau)
            loss = loss + self.settings.ssl_weight * contrast
        return loss

    def calculate_kg_loss(self, interaction: Any) -> Tensor:
        """TransE: a true tail should lie nearer to head + relation than a false one."""
        fields = self.HEAD_ENTITY_ID, self.TAIL_ENTITY_ID, self.NEG_TAIL_ENTITY_ID
        ends = rows(self.entity_embedding, torch.stack([interaction[field] for field in fields]))
        target = ends[0] + rows(self.relation_embedding, interaction[self.RELATION_ID])
        true, false = (target - ends[1:]).square().sum(dim=2)
        penalty = self.settings.reg_weight * ends.square().sum() / len(true)
        return functional.softplus(true - false).mean() + penalty

    def predict(self, interaction: Any) -> Tensor:
        users, items = self.forward()
        return torch.linalg.vecdot(users[interaction[self.USER_ID]], items[interaction[self.ITEM_ID]])

    def full_sort_predict(self, interaction: Any) -> Tensor:
        users, items = self.forward()
        return (users[interaction[self.USER_ID]] @ items.T).view(-1)


def keep_chances(stability: Tensor) -> Tensor:
    """min(0.95, 0.9 w / mean w), where w = max(0.3, exp(stability) scaled to 0..1)."""
    raised = stability.exp()
    weights = ((raised - raised.min()) / (raised.max() - raised.min()).clamp(min=1e-12)).clamp(min=0.3)
    return (0.9 * weights / weights.mean()).clamp(max=0.95)


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """How badly each row of one view picks out its own row of the other, by cosine."""
    logits = functional.normalize(first) / temperature @ functional.normalize(second).T
    return (logits.logsumexp(dim=1) - logits.diagonal()).mean()
