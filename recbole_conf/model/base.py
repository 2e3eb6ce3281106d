"""A recommender made of a backbone, which scores pairs, and a head, which holds the loss."""

from typing import Any, ClassVar

import torch
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn

from recbole_conf.config.rules import WEIGHT, Rule, integer

Tables = tuple[Tensor, Tensor]


class Backbone(nn.Module):
    """A vector for each user and item, and a score for a pair of them: by default their dot product.

    A subclass overrides `encode` to refine the embeddings, and `score` with `score_all` to replace the
    dot product.
    """

    settings: ClassVar[dict[str, Rule]] = {
        "embedding_size": integer(1),
        "reg_weight": WEIGHT,
        "init_std": WEIGHT,
    }

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()
        self.reg_weight: float = config["reg_weight"]
        size, std = config["embedding_size"], config["init_std"]
        self.user_embedding = nn.Parameter(std * torch.randn(dataset.user_num, size))
        self.item_embedding = nn.Parameter(std * torch.randn(dataset.item_num, size))

    def encode(self) -> Tables:
        """The vectors of all users [users, d] and of all items [items, d]."""
        return self.user_embedding, self.item_embedding

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        """[n, d] and [n, d] -> [n]."""
        return torch.linalg.vecdot(users, items)

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        """[n, d] and [m, d] -> [n, m]."""
        return users @ items.T

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        """The L2 penalty on the embeddings in a batch, for each of its `len(users)` rows."""
        total = batch_norm2(self.user_embedding, users) + batch_norm2(self.item_embedding, items)
        return self.reg_weight * total / len(users)


def batch_norm2(table: Tensor, ids: Tensor) -> Tensor:
    """The sum of the squares of the rows `ids`, each as often as it occurs."""
    if len(ids) < len(table):
        return table.index_select(0, ids).square().sum()
    return table.square().view(len(table), -1).sum(dim=1) @ torch.bincount(ids, minlength=len(table)).to(
        table
    )


class Head(nn.Module):
    """What turns a backbone's scores into a loss and a confidence."""

    settings: ClassVar[dict[str, Rule]] = {}

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()


class Recommender(GeneralRecommender):
    """Joins `backbone_class` to `head_class`. A subclass for each kind of head supplies the loss."""

    backbone_class: ClassVar[type[Backbone]] = Backbone
    head_class: ClassVar[type[Head]]

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.backbone = self.backbone_class(config, dataset)
        self.head: Any = self.head_class(config, dataset)
        self._encoded: tuple[list[tuple[int, int]], Tables] | None = None

    @classmethod
    def setting_rules(cls) -> dict[str, Rule]:
        return cls.backbone_class.settings | cls.head_class.settings

    def tables(self) -> Tables:
        """The backbone's vectors. Evaluation computes them once for each state of the weights."""
        if self.training or torch.is_grad_enabled():
            self._encoded = None
            return self.backbone.encode()
        state = [(tensor.data_ptr(), tensor._version) for tensor in self.backbone.state_dict().values()]
        if self._encoded is None or self._encoded[0] != state:
            self._encoded = state, self.backbone.encode()
        return self._encoded[1]

    def backbone_score(self, users: Tensor, items: Tensor) -> Tensor:
        user_table, item_table = self.tables()
        return self.backbone.score(user_table.index_select(0, users), item_table.index_select(0, items))

    def backbone_score_all(self, users: Tensor) -> Tensor:
        user_table, item_table = self.tables()
        return self.backbone.score_all(user_table.index_select(0, users), item_table)
