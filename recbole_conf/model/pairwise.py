"""The pairwise family: heads that learn from pairs of items, and the recommender that trains them."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, ClassVar

import torch
from pydantic import BeforeValidator
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from recbole_conf.config.checking import Section
from recbole_conf.config.own_code import as_source, is_source, named_class
from recbole_conf.config.types import Weight, one_of
from recbole_conf.model.base import (
    Backbone,
    BackboneRecommender,
    BackboneSettings,
    Head,
    Tables,
    known_or_mean,
    l2_penalty,
    rows,
)

PREFERENCE = (
    "preference"  # the field of a batch that says how far the item is preferred to its rival: 1, 0.5 or 0
)


class Precision(nn.Module):
    """1 / sigma^2 = alpha g_u g_i (Pires 2026, equations 6.2 and 6.7).

    Each factor is learned as a logarithm, so it stays positive, and a penalty draws it towards 1.
    """

    def __init__(self, n_users: int, n_items: int, reg_weight: float) -> None:
        super().__init__()
        self.reg_weight = reg_weight
        self.log_alpha = nn.Parameter(torch.zeros(()))
        self.log_user = nn.Parameter(torch.zeros(n_users))
        self.log_item = nn.Parameter(torch.zeros(n_items))

    def variance(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.exp(-self.log_alpha - rows(self.log_user, users) - rows(self.log_item, items))

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        total = l2_penalty(self.log_user, users) + l2_penalty(self.log_item, items)
        return self.reg_weight * total / len(users)


class ItemBiasSettings(BackboneSettings):
    item_bias: bool


class ItemBiasBackbone(Backbone):
    """s = p_u . q_i + b_i. A user's bias would cancel in a pairwise loss, so there is none.

    The bias is the last column of `item_embedding` [items, d + 1], and has the vectors' penalty.
    """

    settings = ItemBiasSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.has_bias: bool = config["item_bias"]
        if self.has_bias:
            self.item_embedding = nn.Parameter(pad(self.item_embedding.detach(), (0, 1)))

    def user_side(self, users: Tensor) -> Tensor:
        return pad(users, (0, 1), value=1) if self.has_bias else users


def _loss_name(typed: object) -> object:
    return name if is_source(name := as_source(typed)) else one_of(typed, ("bpr", "ranknet"))


class PairwiseSettings(Section):
    pair_loss: Annotated[str, BeforeValidator(_loss_name)]


class GaussianScoreSettings(PairwiseSettings):
    precision_reg_weight: Weight


class LogisticHead(Head):
    """P(item beats rival) = sigmoid(s+ - s-) (Rendle et al. 2009)."""

    settings: ClassVar[type[Section]] = PairwiseSettings

    def margin(self, users: Tensor, items: Tensor, rivals: Tensor, difference: Tensor) -> Tensor:
        return difference

    def log_cdf(self, margin: Tensor) -> Tensor:
        return logsigmoid(margin)

    def penalty(self, users: Tensor, items: Tensor) -> Tensor | float:
        return 0.0

    def sigma(self, users: Tensor, items: Tensor) -> Tensor | None:
        return None

    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return scores.double().sigmoid()


class GaussianHead(LogisticHead):
    """The score is Normal(mu, sigma^2), so P(item beats rival) = Phi((mu+ - mu-) / sqrt(var+ + var-)).

    Pires 2026, equations 6.5 to 6.13. The raw confidence is Phi(mu / sigma).
    """

    settings = GaussianScoreSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.precision = Precision(dataset.user_num, dataset.item_num, config["precision_reg_weight"])

    def margin(self, users: Tensor, items: Tensor, rivals: Tensor, difference: Tensor) -> Tensor:
        variance = self.precision.variance(users, items) + self.precision.variance(users, rivals)
        return difference * variance.rsqrt()

    def log_cdf(self, margin: Tensor) -> Tensor:
        return torch.special.log_ndtr(margin)

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        # With alpha free, the model could escape its L2 penalty by shrinking scores and sigma together.
        scale = self.precision.reg_weight * self.precision.log_alpha.square()
        return self.precision.penalty(users, items) + scale

    def sigma(self, users: Tensor, items: Tensor) -> Tensor:
        return self.precision.variance(users, items).sqrt()

    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return torch.special.ndtr(scores.double() / self.sigma(users, items))


class PairwiseRecommender(BackboneRecommender):
    """Minimises -log P(item beats rival), where the rival is an item that the user lacks (equation 6.12).

    With `pair_loss: ranknet` the rival is another item that the user rated, and the loss is the
    cross-entropy between that probability and the order of the two ratings (equation 6.14).
    """

    input_type = InputType.PAIRWISE
    head_class: ClassVar[type[Head]] = LogisticHead

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.trains_on_rated_pairs = config["pair_loss"] == "ranknet"
        self.pair_loss: str = config["pair_loss"]
        counts = torch.bincount(dataset.inter_feat[self.USER_ID], minlength=self.n_users)
        self.register_buffer("cold_users", counts == 0, persistent=False)

    @cached_property
    def own_loss(self) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The user's. Only training imports it, so opening a run never does."""
        return named_class(self.pair_loss)() if is_source(self.pair_loss) else None

    def with_priors(self, users: Tensor, items: Tensor) -> Tables:
        return known_or_mean(users, self.cold_users), items  # every item is trained, as a rival at least

    def calculate_loss(self, interaction: Any) -> Tensor:
        users, items, rivals = (
            interaction[field] for field in (self.USER_ID, self.ITEM_ID, self.NEG_ITEM_ID)
        )
        user_table, item_table = self.tables((users, items))
        vectors = rows(user_table, users)
        own, rival = (self.backbone.score(vectors, rows(item_table, ids)) for ids in (items, rivals))
        if self.own_loss is None:
            margin = self.head.margin(users, items, rivals, own - rival)
            loss = -self.head.log_cdf(margin)
            if self.trains_on_rated_pairs:
                loss = torch.lerp(-self.head.log_cdf(-margin), loss, interaction[PREFERENCE])
        else:
            loss = self.own_loss(*self.head.margin(users, items, rivals, torch.stack([own, rival])))
        both = torch.cat([items, rivals])
        return loss.mean() + self.backbone.penalty(users, both) + self.head.penalty(users, both)

    def predict(self, interaction: Any) -> Tensor:
        return self.backbone_score(interaction[self.USER_ID], interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction: Any) -> Tensor:
        return self.backbone_score_all(interaction[self.USER_ID]).view(-1)

    def score_sigma(self, users: Tensor, items: Tensor) -> Tensor | None:
        return self.head.sigma(users, items)

    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return self.head.raw_confidence(users, items, scores)
