"""Conf-GNNRec (Yan et al. 2025): compressed scores, and a penalty on confident negatives."""

from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Positive, Text, Weight
from recbole_conf.model.base import (
    Backbone,
    BackboneRecommender,
    Caching,
    Pairs,
    Tables,
    rows,
    training_pairs,
)
from recbole_conf.model.gnn.kgcl import KGCL
from recbole_conf.model.gnn.mvin import MVIN

_SAMPLE = 128  # items behind a user's mean score, where the score is no dot product

if TYPE_CHECKING:
    _Backbone = Any
else:
    _Backbone = object


def compress(scores: Tensor, mean: Tensor, tau: float) -> Tensor:
    """Equation 5 in a form that is continuous and keeps order: mean + tau log(1 + (r - mean) / tau) above the mean."""
    return torch.where(scores > mean, mean + tau * torch.log1p((scores - mean).clamp(min=0) / tau), scores)


class ConfGNNRecSettings(Section):
    backbone: Text
    tau: Positive
    compress_scores: bool
    conf_weight: Weight


class _Confident(_Backbone):
    """What is mixed into the backbone's class. A subclass says how that kind of model gives its scores."""

    negative_weights: Tensor
    sample: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.tau = config["tau"] if config["compress_scores"] else None
        self.penalty_weight: float = config["conf_weight"]
        negatives = config["train_neg_sample_args"] or {}
        plain = negatives.get("distribution") == "uniform" and not negatives["dynamic"]
        if self.penalty_weight and (not plain or config["pair_loss"] == "ranknet"):
            raise UserError(
                "ConfGNNRec's penalty needs uniform negatives and pair_loss=bpr, or conf_weight=0."
            )
        # A user gets a negative for each of their rows, while equation 6 counts each item that they lack.
        pairs = training_pairs(dataset)
        lacking = pairs.unseen_counts * (pairs.counts > 0)
        weights = lacking / pairs.counts.clip(1) * pairs.counts[lacking > 0].sum() / max(lacking.sum(), 1)
        self.register_buffer("negative_weights", torch.from_numpy(weights).float(), persistent=False)
        sample = 1 + torch.randperm(self.n_items - 1, generator=torch.Generator().manual_seed(0))[:_SAMPLE]
        self.register_buffer("sample", sample, persistent=False)
        self.means, self.seen_in_step = Caching(), None

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        of_backbone = super().settings_classes() if issubclass(cls, BackboneRecommender | MVIN | KGCL) else ()
        return (*of_backbone, ConfGNNRecSettings)

    def all_means(self) -> Tensor:
        """Every user's mean raw score, for the weights as they are."""
        raise NotImplementedError

    def step_scores(self, users: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        """The negatives' scores and their users' means, from what the backbone's loss has just computed."""
        raise NotImplementedError

    def calculate_loss(self, interaction: Any) -> Tensor:
        loss = super().calculate_loss(interaction)
        if self.penalty_weight:
            loss = loss + self.penalty_weight * self.penalty(
                interaction[self.USER_ID], interaction[self.NEG_ITEM_ID]
            )
        self.seen_in_step = None
        return loss

    def penalty(self, users: Tensor, rivals: Tensor) -> Tensor:
        """An unbiased estimate of equation 6 over its number of terms: the mean of p softplus(p)."""
        scores, means = self.step_scores(users, rivals)
        confidence = (compress(scores, means.detach(), self.tau) if self.tau else scores).sigmoid()
        return (self.negative_weights[users] * confidence * softplus(confidence)).mean()

    def _means(self) -> Tensor:
        return self.means.once(self.all_means, self)

    def predict(self, interaction: Any) -> Tensor:
        scores = super().predict(interaction)
        return compress(scores, self._means()[interaction[self.USER_ID]], self.tau) if self.tau else scores

    def full_sort_predict(self, interaction: Any) -> Tensor:
        scores = super().full_sort_predict(interaction).view(-1, self.n_items)
        if self.tau:
            scores = compress(scores, self._means()[interaction[self.USER_ID], None], self.tau)
        return scores.view(-1)

    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return scores.double().sigmoid()

    @torch.no_grad()
    def uncompressed_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        """What the backbone itself says of the pairs that have these compressed scores."""
        if self.tau:
            mean, scores = self._means()[users], scores.double()
            scores = torch.where(
                scores > mean, mean + self.tau * torch.expm1((scores - mean) / self.tau), scores
            )
        return self.backbone_confidence(users, items, scores)

    def backbone_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return scores.double().sigmoid()


class _OnForward(_Confident):
    """For a dot product of the tables that `forward` returns."""

    def forward(self) -> Tables:
        tables = super().forward()
        self.seen_in_step = tables if self.training else None
        return tables

    def _mean_scores(self, users: Tensor, items: Tensor) -> Tensor:
        return users @ items[1 : self.n_items].mean(dim=0)

    def all_means(self) -> Tensor:
        return self._mean_scores(*self.forward())

    def step_scores(self, users: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        user_table, item_table = self.seen_in_step or self.forward()
        vectors = rows(user_table, users)
        return torch.linalg.vecdot(vectors, rows(item_table, rivals)), self._mean_scores(vectors, item_table)


class _OnBackbone(_Confident):
    """For our models of a backbone and a head."""

    def backbone_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return self.head.raw_confidence(users, items, scores)

    def tables(self, batch: Pairs | None = None) -> Tables:
        tables = super().tables(batch)
        self.seen_in_step = tables if self.training else None
        return tables

    @torch.no_grad()
    def _mean_scores(self, users: Tensor, items: Tensor) -> Tensor:
        if type(self.backbone).score is Backbone.score:
            return users @ items[1:].mean(dim=0)
        return self.backbone.score_all(users, items[self.sample]).mean(dim=1)

    def all_means(self) -> Tensor:
        return self._mean_scores(*self.tables())

    def step_scores(self, users: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        user_table, item_table = self.seen_in_step or self.tables()
        scores = self.backbone.score(rows(user_table, users), rows(item_table, rivals))
        return scores, self._mean_scores(user_table, item_table)[users]


class _OnMVIN(_Confident):
    """MVIN's scores are costly, so in training the means are those at the start of the epoch."""

    def forward(self, users: Tensor, items: Tensor, hidden: Tensor | None = None) -> Tensor:
        scores = super().forward(users, items, hidden)
        self.seen_in_step = scores if hidden is not None else self.seen_in_step
        return scores

    @torch.no_grad()
    def all_means(self) -> Tensor:
        return self.score_all(torch.arange(self.n_users, device=self.sample.device), self.sample).mean(dim=1)

    def train(self, mode: bool = True) -> Any:
        if mode and self.penalty_weight:
            self.epoch_means = self.all_means()
        return super().train(mode)

    def step_scores(self, users: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.forward(users, rivals[:, None]) if self.seen_in_step is None else self.seen_in_step
        return scores[:, -1], self.epoch_means[users]


@cache
def wrap(backbone: type) -> type:
    """ConfGNNRec as a subclass of the backbone, so that it trains as the backbone does."""
    mixin: type = _OnForward
    if issubclass(backbone, MVIN):
        mixin = _OnMVIN
    elif issubclass(backbone, BackboneRecommender):
        mixin = _OnBackbone
    return type("ConfGNNRec", (mixin, backbone), {})
