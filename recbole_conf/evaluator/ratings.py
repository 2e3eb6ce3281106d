"""A rating model's predictions, before and after calibration, and their metrics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.rating import RatingCalibrator, spread_about
from recbole_conf.data.split import Part, Split
from recbole_conf.distributions import Distribution
from recbole_conf.errors import UserError
from recbole_conf.evaluator import functions

_SMOOTHING = 5  # a histogram starts with this many ratings, spread like everyone's


@dataclass(frozen=True)
class Forecast:
    """What is said of some pairs. `mean` is always the model's own."""

    distribution: Distribution
    mean: Tensor
    std: Tensor
    confidence: Tensor
    lower: Tensor
    upper: Tensor

    def metrics(self, ratings: np.ndarray, delta: float) -> dict[str, float | None]:
        truth, confidence = torch.from_numpy(ratings), self.confidence.numpy()
        error = np.abs(ratings - self.mean.numpy())
        return {
            "nll": -self.distribution.log_prob(truth).mean().item(),
            "crps": self.distribution.crps(truth).mean().item(),
            "ece": functions.ece(confidence, error <= delta),
            "coverage": ((self.lower <= truth) & (truth <= self.upper)).double().mean().item(),
            "interval_width": (self.upper - self.lower).mean().item(),
            "aurc": float(functions.risk_coverage(confidence, error).mean()),
            "conf_error_pearson": functions.pearson(confidence, error),
            "conf_error_spearman": functions.spearman(confidence, error),
            "std_error_pearson": functions.pearson(self.std.numpy(), error),
        }


class RatingPredictor:
    def __init__(self, config: Any, split: Split, model: Any) -> None:
        self.config, self.split, self.model, self.scale = config, split, model, model.scale
        self.level: float = config["interval_level"]
        self.calibrator: RatingCalibrator | None = None

    def calibrate(self) -> None:
        part = self.split.valid.rated
        if len(part):
            inputs = self._inputs(self._raw(part.users, part.items), part.users, part.items)
            self.calibrator = RatingCalibrator.fit(*inputs, torch.from_numpy(_ratings(part)), self.level)

    def forecasts(self, users: np.ndarray, items: np.ndarray) -> dict[str, Forecast]:
        """By metric prefix: `raw_`, and the empty one once there is a calibrator."""
        raw = self._raw(users, items)
        mean, own = raw.mean, self.model.own_confidence(raw)
        found = {"raw_": Forecast(raw, mean, raw.std, own, *self._clip(*raw.interval(self.level)))}
        if self.calibrator:
            calibrated = self.calibrator.distribution(*self._inputs(raw, users, items))
            std = spread_about(calibrated, mean)
            reach = std * (torch.inf if self.calibrator.reach is None else self.calibrator.reach)
            confidence = calibrated.within(mean, self.model.delta)
            found[""] = Forecast(calibrated, mean, std, confidence, *self._clip(mean - reach, mean + reach))
        return found

    def columns(self, forecasts: dict[str, Forecast]) -> dict[str, np.ndarray]:
        """The columns of `predictions.tsv` from `mean` on."""
        raw, calibrated = forecasts["raw_"], forecasts.get("")
        columns = {"mean": raw.mean.numpy(), "std": raw.std.numpy(), "raw_confidence": raw.confidence.numpy()}
        for name in ("std", "confidence", "lower", "upper"):
            columns[name] = (
                getattr(calibrated, name).numpy() if calibrated else np.full(len(raw.mean), np.nan)
            )
        return columns

    def metrics(self, forecasts: dict[str, Forecast], part: Part) -> dict[str, float]:
        ratings = _ratings(part)
        values: dict[str, float | None] = {**_accuracy(forecasts["raw_"].mean, ratings)}
        for prefix, forecast in sorted(forecasts.items()):
            values |= {prefix + name: v for name, v in forecast.metrics(ratings, self.model.delta).items()}
        return {name: value for name, value in values.items() if value is not None}

    def valid_score(self, key: str) -> float | None:
        part = self.split.valid.rated
        if not len(part):
            return None
        if key in ("rmse", "mae"):
            return _accuracy(self._raw(part.users, part.items).mean, _ratings(part))[key]
        if not key.startswith("raw_"):
            self.calibrate()
        return self.metrics(self.forecasts(part.users, part.items), part).get(key)

    @torch.no_grad()
    def _raw(self, users: np.ndarray, items: np.ndarray) -> Distribution:
        pairs = (torch.as_tensor(ids, device=self.config["device"]) for ids in (users, items))
        raw = self.model.eval().rating_distribution(*pairs)
        if not ((raw.mean + raw.std).isfinite() & (raw.std > 0)).all():
            raise UserError(
                f"{self.config['model']} predicted a rating that is no number. Lower learning_rate."
            )
        return raw

    def _inputs(
        self, raw: Distribution, users: np.ndarray, items: np.ndarray
    ) -> tuple[Distribution, np.ndarray]:
        mean, std = raw.mean, raw.std.clamp(min=self.scale.span / 100)
        of_users, of_items = self._histories
        features = np.c_[(mean.numpy() - self.scale.low) / self.scale.span, std.log().numpy()]
        return raw, np.c_[features, of_users[users], of_items[items]]

    @cached_property
    def _histories(self) -> list[np.ndarray]:
        """For users and for items: the log of the smoothed histogram of training ratings, and of their count."""
        train, size = self.split.train.rated, len(self.scale.values)
        levels = self.scale.index(torch.from_numpy(_ratings(train))).numpy()
        prior, tables = _SMOOTHING * self.model.marginal.cpu().numpy(), []
        for ids, count in zip((train.users, train.items), train.shape, strict=True):
            counts = np.bincount(ids * size + levels, minlength=count * size).reshape(count, size)
            total = counts.sum(axis=1, keepdims=True)
            tables.append(np.log(np.c_[(counts + prior) / (total + _SMOOTHING), total + 1]))
        return tables

    def _clip(self, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
        return lower.clamp(min=self.scale.low), upper.clamp(max=self.scale.high)


def _ratings(part: Part) -> np.ndarray:
    return np.asarray(part.ratings, float)


def _accuracy(mean: Tensor, ratings: np.ndarray) -> dict[str, float]:
    error = np.abs(ratings - mean.numpy())
    return {"rmse": float(np.sqrt(np.mean(error**2))), "mae": float(error.mean())}
