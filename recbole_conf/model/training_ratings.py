"""The training rows that have a rating, and what they say of the scale."""

from typing import Any

import torch

from recbole_conf.core.errors import UserError
from recbole_conf.distributions import RatingScale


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
