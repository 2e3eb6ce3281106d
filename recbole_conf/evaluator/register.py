"""The confidence metrics as RecBole metrics."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from recbole.evaluator import register as tables
from recbole.evaluator.base_metric import AbstractMetric
from recbole.utils import EvaluatorType

from recbole_conf.evaluator import functions, names

_FUNCTIONS = {
    names.GRADED: functions.graded_ndcg,
    "ece": functions.ece,
    "brier_skill": functions.brier_skill,
    "conf_auc": functions.conf_auc,
    "conf_error_pearson": functions.pearson,
    "conf_error_spearman": functions.spearman,
}


class ConfidenceMetric(AbstractMetric):
    """Gives nothing where the confidence that it needs is absent or the metric is undefined."""

    metric_type = EvaluatorType.RANKING
    name: ClassVar[str]
    metric_need: ClassVar[list[str]]

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.topk = config["topk"]
        self.function: Callable[..., float | None] = _FUNCTIONS[names.stem(self.name)]

    def calculate_metric(self, dataobject: Any) -> dict[str, float]:
        if not all(need in dataobject for need in self.metric_need):
            return {}
        values = self.values(*(np.asarray(dataobject.get(need)) for need in self.metric_need))
        return {key: round(value, self.decimal_place) for key, value in values.items() if value is not None}

    def values(self, confidence: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
        stated = ~np.isnan(confidence)
        return {self.name: self.function(confidence[stated], truth[stated])}


class ListMetric(ConfidenceMetric):
    """Pools the first k places of all lists. An empty place has the confidence NaN."""

    def values(self, confidence: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
        filled = {k: ~np.isnan(confidence[:, :k]) for k in self.topk}
        return {
            f"{self.name}@{k}": self.function(confidence[:, :k][mask], truth[:, :k][mask].astype(float))
            for k, mask in filled.items()
        }


class GradedMetric(ConfidenceMetric):
    """Compares the gains in each list with the best that it could hold."""

    def values(self, gains: np.ndarray, best: np.ndarray) -> dict[str, float | None]:
        return {f"{self.name}@{k}": self.function(gains[:, :k], best[:, :k]) for k in self.topk}


def register_metrics() -> None:
    """Enter the metrics in RecBole's four tables."""
    for name in {names.GRADED, *names.CONFIDENCE} - set(tables.metrics_dict):
        prefix = name.removesuffix(names.stem(name))
        base: type[ConfidenceMetric]
        if name == names.GRADED:
            base, need = GradedMetric, ["rec.gain", "rec.best_gain"]
        elif names.stem(name) in names.LIST_CONFIDENCE:
            base, need = ListMetric, [f"rec.{prefix}confidence", "rec.topk"]
        else:
            base, need = ConfidenceMetric, [f"row.{prefix}confidence", "row.error"]
        smaller = not names.is_better_when_bigger(name)
        tables.metrics_dict[name] = type(
            name, (base,), {"name": name, "metric_need": need, "smaller": smaller}
        )
        tables.metric_information[name] = need
        tables.metric_types[name] = base.metric_type
        if smaller:
            tables.smaller_metrics.append(name)
