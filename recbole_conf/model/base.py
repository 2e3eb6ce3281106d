"""A recommender made of a backbone, which scores pairs, and a head, which holds the loss."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count, Weight
from recbole_conf.data.pairs import PairSet

_SPARSE_GRADIENT = WeakIdKeyDictionary()  # the tables that an optimiser has marked

Value = TypeVar("Value")

Tables = tuple[Tensor, Tensor]  # the users' vectors and the items'
Pairs = tuple[Tensor, Tensor]  # users and items, by internal id


def rows(table: Tensor, ids: Tensor) -> Tensor:
    """table[ids]. If an optimiser has marked the table, its gradient holds those rows alone."""
    flat = ids.reshape(-1)
    found = _SparseRows.apply(table, flat) if table in _SPARSE_GRADIENT else table.index_select(0, flat)
    return found.view((*ids.shape, *table.shape[1:]))


def mark(table: Tensor) -> None:
    _SPARSE_GRADIENT[table] = True


def l2_penalty(table: Tensor, ids: Tensor, weights: Tensor | None = None) -> Tensor:
    """The sum of the squares of the rows `ids`, each as often as it occurs, and times its weight."""
    if len(ids) < len(table) or table in _SPARSE_GRADIENT:
        squares = rows(table, ids).square().unsqueeze(-1).flatten(1).sum(dim=1)
        return squares.sum() if weights is None else squares @ weights.index_select(0, ids)
    counts = torch.bincount(ids, minlength=len(table)).to(table)
    return table.square().unsqueeze(-1).flatten(1).sum(dim=1) @ (
        counts if weights is None else counts * weights
    )


class _SparseRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor) -> Tensor:
        context.ids, context.shape = ids, table.shape
        return table.index_select(0, ids)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values = gradient.contiguous()
        return torch.sparse_coo_tensor(context.ids[None], values, context.shape, check_invariants=False), None


class Caching(torch.nn.Module):
    _cached: tuple[list[tuple[int, int]], Any] | None = None

    if TYPE_CHECKING:  # the attributes that RecBole's untyped base classes set

        def __getattr__(self, name: str) -> Any: ...

    def once(self, compute: Callable[[], Value], owner: torch.nn.Module | None = None) -> Value:
        """`compute()`. In evaluation it runs again only when a weight of `owner`, or our own, has changed."""
        if self.training or torch.is_grad_enabled():
            self._cached = None
            return compute()
        owner = owner or self
        state = [(tensor.data_ptr(), tensor._version) for tensor in (*owner.parameters(), *owner.buffers())]
        if self._cached is None or self._cached[0] != state:
            self._cached = state, compute()
        return self._cached[1]

    def train(self, mode: bool = True) -> Any:
        self._cached = None  # a compiled step, or a write to `.data`, leaves no mark on a weight
        return super().train(mode)


def clear_caches(model: torch.nn.Module) -> None:
    """Forget the embeddings that a stock model computed from earlier weights."""
    for name in list(vars(model)):
        if name.startswith("restore_") or name == "i_embedding":
            setattr(model, name, None)


class BackboneSettings(Section):
    embedding_size: Count
    reg_weight: Weight
    init_std: Weight


class Backbone(nn.Module):
    """A vector for each user and item, and a score for a pair of them: by default their dot product.

    A subclass overrides `encode` to refine the embeddings, and `score` to replace the dot product.
    """

    settings: ClassVar[type[Section]] = BackboneSettings
    user_decay: Tensor
    item_decay: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()
        self.reg_weight: float = config["reg_weight"]
        size, std = config["embedding_size"], config["init_std"]
        self.user_embedding = nn.Parameter(std * torch.randn(dataset.user_num, size))
        self.item_embedding = nn.Parameter(std * torch.randn(dataset.item_num, size))
        # A row's penalty: reg_weight, and for rating models its share of a prior that counts once for each id.
        for side, field, count in (
            ("user", dataset.uid_field, dataset.user_num),
            ("item", dataset.iid_field, dataset.item_num),
        ):
            counts = torch.bincount(dataset.inter_feat[field], minlength=count).clamp(min=1)
            decay = self.reg_weight + (config["factor_prior"] or 0) / counts
            self.register_buffer(f"{side}_decay", decay, persistent=False)

    def encode(self, batch: Pairs | None = None) -> Tables:
        """The vectors of all users [users, d] and items [items, d]. In training, `batch` is the step's pairs."""
        return self.user_embedding, self.item_embedding

    def user_side(self, users: Tensor) -> Tensor:
        """The users' vectors as they enter the dot product."""
        return users

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        """[n, d] and [n, d] -> [n]."""
        return torch.linalg.vecdot(self.user_side(users), items)

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        """[n, d] and [m, d] -> [n, m]."""
        if type(self).score is Backbone.score:
            return self.user_side(users) @ items.T
        return torch.stack([self.score(user.expand_as(items), items) for user in users])

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        """The L2 penalty on the embeddings in a batch, for each of its `len(users)` rows."""
        total = l2_penalty(self.user_embedding, users, self.user_decay)
        return (total + l2_penalty(self.item_embedding, items, self.item_decay)) / len(users)


class NoFactors(Backbone):
    """Scores every pair 0."""

    settings = Section

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config.replace(embedding_size=0, reg_weight=0.0, init_std=0.0), dataset)


def known_or_mean(table: Tensor, cold: Tensor) -> Tensor:
    """The table, with the mean of the trained rows in place of those that no training row reached."""
    return torch.where(cold[:, None], table[~cold].mean(dim=0), table)


def training_pairs(dataset: Any) -> PairSet:
    users, items = (dataset.inter_feat[field].numpy() for field in (dataset.uid_field, dataset.iid_field))
    return PairSet(users, items, (dataset.user_num, dataset.item_num))


class Head(nn.Module):
    """What turns a backbone's scores into a loss and a confidence."""

    settings: ClassVar[type[Section]] = Section

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()


class BackboneRecommender(GeneralRecommender, Caching):
    """Joins `backbone_class` to `head_class`. A subclass for each kind of head supplies the loss."""

    backbone_class: ClassVar[type[Backbone]] = Backbone
    head_class: ClassVar[type[Head]]

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if missing := [key for key in self.backbone_class.settings.model_fields if key not in config]:
            raise UserError(f"{self.backbone_class.__name__} needs the settings {', '.join(missing)}.")
        self.backbone = self.backbone_class(config, dataset)
        self.head: Any = self.head_class(config, dataset)

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return cls.backbone_class.settings, cls.head_class.settings

    def tables(self, batch: Pairs | None = None) -> Tables:
        """The backbone's vectors. Evaluation computes them once for each state of the weights."""
        if self.training:
            return self.backbone.encode(batch)
        return self.once(lambda: self.with_priors(*self.backbone.encode()))

    def with_priors(self, users: Tensor, items: Tensor) -> Tables:
        """The tables for evaluation, in which no vector is untrained."""
        raise NotImplementedError

    def vectors(self, users: Tensor, items: Tensor) -> Tables:
        user_table, item_table = self.tables((users, items))
        return rows(user_table, users), rows(item_table, items)

    def backbone_score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.backbone.score(*self.vectors(users, items))

    def backbone_score_all(self, users: Tensor) -> Tensor:
        user_table, item_table = self.tables()
        return self.backbone.score_all(rows(user_table, users), item_table)
