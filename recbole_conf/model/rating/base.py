"""The recommender that predicts a rating's distribution, and what its heads share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_conf.calibration.distributions import Distribution, Gaussian, Masses
from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Weight
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.model.base import BackboneRecommender, Head, known_or_mean, l2_penalty, rows

_PAIRS_AT_ONCE = 32_768  # few enough to stay in the processor's cache


class TrainingRatings:
    """`users`, `items` and `values` are tensors over those rows."""

    def __init__(self, config: Any, dataset: Any) -> None:
        rows, field = dataset.inter_feat, config["RATING_FIELD"]
        if field not in rows or rows[field].isnan().all():
            raise UserError(
                f"{config['model']} needs ratings here, but the data has none in a column '{field}'. "
                "Name the column with RATING_FIELD, or use a ranking model such as UAMF."
            )
        known = ~rows[field].isnan()
        self.users, self.items, self.values = (
            rows[name][known] for name in (dataset.uid_field, dataset.iid_field, field)
        )
        if (self.values == self.values[0]).all():
            raise UserError(
                f"Every training rating is {self.values[0]:g}, so there is nothing for {config['model']} to "
                "predict. Use a ranking model such as UAMF, or name another column with RATING_FIELD."
            )
        self.scale: RatingScale = config["fixed_scale"] or RatingScale.of(
            self.values.numpy(), config["rating_scale"]
        )
        self.mean, self.std = self.values.double().mean().item(), self.values.double().std().item()
        self.user_counts = torch.bincount(self.users, minlength=dataset.user_num)
        self.item_counts = torch.bincount(self.items, minlength=dataset.item_num)

    def marginal(self, smoothing: float = 0.5) -> torch.Tensor:
        """The share of each level or bin, with `smoothing` added to its count."""
        counts = torch.bincount(self.scale.index(self.values), minlength=len(self.scale.values)) + smoothing
        return counts / counts.sum()

    def require_bins(self, model: str) -> None:
        """Refuse continuous ratings that equal bins cannot describe."""
        if not self.scale.has_levels and self.std < self.scale.step * 2 and self.marginal().max() > 0.5:
            raise UserError(
                f"{model} cuts continuous ratings into equal bins, and most of these fall into one. "
                "Take their logarithm first, or use CPMF or CBPMF."
            )

    def within_variance(self, ids: torch.Tensor) -> float:
        """The ratings' variance about their users' or their items' means."""
        means = torch.bincount(ids, self.values.double()) / torch.bincount(ids)
        return (self.values - means[ids]).square().mean().item()

    def between_variance(self, ids: torch.Tensor) -> float:
        """The variance of the users' or the items' mean ratings."""
        counts, sums = torch.bincount(ids), torch.bincount(ids, self.values.double() - self.mean)
        return (sums / counts)[counts > 0].square().mean().item()


class Offsets(nn.Module):
    """A global value plus a user's and an item's deviation from it, which a Gaussian prior draws to 0."""

    user_share: Tensor
    item_share: Tensor

    def __init__(self, ratings: TrainingRatings, start: Tensor, prior: float, per_item: bool = True) -> None:
        super().__init__()
        self.prior, self.common = prior, nn.Parameter(start.clone())
        self.user = nn.Parameter(torch.zeros(len(ratings.user_counts), *start.shape))
        self.item = nn.Parameter(torch.zeros(len(ratings.item_counts), *start.shape)) if per_item else None
        # Each of a user's rows carries an equal share of the user's prior.
        self.register_buffer("user_share", 1 / ratings.user_counts.clamp(min=1), persistent=False)
        self.register_buffer("item_share", 1 / ratings.item_counts.clamp(min=1), persistent=False)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        value = self.common + rows(self.user, users)
        return value if self.item is None else value + rows(self.item, items)

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        total = l2_penalty(self.user, users, self.user_share)
        if self.item is not None:
            total = total + l2_penalty(self.item, items, self.item_share)
        return self.prior * total / len(users)


class BiasSettings(Section):
    bias_prior: Weight


class RatingSettings(BiasSettings):
    factor_prior: Weight


class RatingHead(Head):
    """Turns a backbone's score into a distribution. `users` and `items` broadcast against each other."""

    settings: ClassVar[type[Section]] = RatingSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.ratings = TrainingRatings(config, dataset)
        self.scale = self.ratings.scale

    def distribution(self, users: Tensor, items: Tensor, score: Tensor) -> Distribution:
        raise NotImplementedError

    def loss(self, users: Tensor, items: Tensor, score: Tensor, ratings: Tensor) -> Tensor:
        """The mean over the batch, with the penalties on the head's own weights."""
        raise NotImplementedError

    def ranking_score(self, distribution: Distribution) -> Tensor:
        return distribution.mean


class RatingModel(GeneralRecommender):
    """What the evaluation asks of any rating model. A subclass supplies `distribution` and its scores."""

    input_type = InputType.POINTWISE
    cold_users: Tensor
    cold_items: Tensor
    marginal: Tensor

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        ratings = TrainingRatings(config, dataset)
        self.RATING, self.scale = config["RATING_FIELD"], ratings.scale
        # With two levels, neither is within a quarter of a mean in the middle; within half, the rounded mean is right.
        self.delta: float = config["confidence_delta"] or self.scale.span / (
            2 if len(self.scale.values) == 2 else 4
        )
        self.cold_variances = [ratings.between_variance(ids) for ids in (ratings.users, ratings.items)]
        self.cold_floors = [ratings.within_variance(ids) for ids in (ratings.items, ratings.users)]
        self.register_buffer("cold_users", ratings.user_counts == 0, persistent=False)
        self.register_buffer("cold_items", ratings.item_counts == 0, persistent=False)
        self.register_buffer("marginal", ratings.marginal(), persistent=False)

    def distribution(self, users: Tensor, items: Tensor) -> Distribution:
        raise NotImplementedError

    def rating_distribution(self, users: Tensor, items: Tensor) -> Distribution:
        """The distribution in double precision on the CPU, with its mean inside the scale."""
        blocks = zip(users.split(_PAIRS_AT_ONCE // 8), items.split(_PAIRS_AT_ONCE // 8), strict=True)
        parts: list[Any] = [self.distribution(*block) for block in blocks]

        def joined(tensors: Iterable[Tensor]) -> Tensor:
            return torch.cat(list(tensors)).double().cpu()

        if isinstance(parts[0], Masses):
            return Masses(nn.functional.normalize(joined(p.masses for p in parts), p=1, dim=-1), self.scale)
        mean = joined(part.mean for part in parts).clamp(self.scale.low, self.scale.high)
        return Gaussian(mean, joined(part.std for part in parts), self.scale)

    def widen(self, distribution: Distribution, users: Tensor, items: Tensor) -> Distribution:
        """Add what is unknown about a user or an item that has no training rating."""
        if isinstance(distribution, Masses):
            share = (self.cold_users[users] | self.cold_items[items])[..., None] * 0.5
            return replace(distribution, masses=distribution.masses.lerp(self.marginal, share))
        return replace(distribution, std=self.widen_variance(distribution.std.square(), users, items).sqrt())

    def widen_variance(self, variance: Tensor, users: Tensor, items: Tensor) -> Tensor:
        user, item = self.cold_users[users], self.cold_items[items]
        # Nothing predicts an unknown user's ratings much better than the item's mean does, and vice versa.
        floor = torch.maximum(user * self.cold_floors[0], item * self.cold_floors[1])
        extra = user * self.cold_variances[0] + item * self.cold_variances[1]
        return (variance + extra).maximum(floor)

    def score_sigma(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rating_distribution(users, items).std

    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        return self.own_confidence(self.rating_distribution(users, items))

    def own_confidence(self, distribution: Distribution) -> Tensor:
        return distribution.within(distribution.mean, self.delta)


class RatingRecommender(RatingModel, BackboneRecommender):
    """A backbone and a rating head, trained by gradient descent."""

    def calculate_loss(self, interaction: Any) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        score = self.backbone.score(*self.vectors(users, items))
        loss = self.head.loss(users, items, score, interaction[self.RATING])
        return loss + self.backbone.penalty(users, items)

    def with_priors(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return known_or_mean(users, self.cold_users), known_or_mean(items, self.cold_items)

    def distribution(self, users: Tensor, items: Tensor) -> Distribution:
        return self.widen(
            self.head.distribution(users, items, self.backbone_score(users, items)), users, items
        )

    def predict(self, interaction: Any) -> Tensor:
        return self.head.ranking_score(
            self.distribution(interaction[self.USER_ID], interaction[self.ITEM_ID])
        )

    def full_sort_predict(self, interaction: Any) -> Tensor:
        users = interaction[self.USER_ID]
        items, size = torch.arange(self.n_items, device=users.device)[None], self._rows_at_once(users)
        blocks = zip(users[:, None].split(size), self.backbone_score_all(users).split(size), strict=True)
        scores = [
            self.head.ranking_score(self.widen(self.head.distribution(block, items, score), block, items))
            for block, score in blocks
        ]
        return torch.cat(scores).view(-1)

    def _rows_at_once(self, users: Tensor) -> int:
        return max(_PAIRS_AT_ONCE // self.n_items if users.is_cpu else len(users), 1)
