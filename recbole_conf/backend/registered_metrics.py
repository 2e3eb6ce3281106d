"""The catalogue's metrics of lists, as RecBole metrics."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from recbole.config import Config
from recbole.evaluator import register as tables
from recbole.evaluator.base_metric import AbstractMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_conf.metrics import keys
from recbole_conf.metrics.catalogue import STAGED, Metric, Subject


class CatalogueMetric(AbstractMetric):
    """Gives nothing where an array that it needs is absent, or the metric is undefined."""

    metric_type = EvaluatorType.RANKING
    name: ClassVar[str]
    metric: ClassVar[Metric]
    metric_need: ClassVar[list[str]]

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.topk = config["topk"]

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        if not all(need in dataobject for need in self.metric_need):
            return {}
        arrays = [np.asarray(dataobject.get(need)) for need in self.metric_need]
        if self.metric.has_length:
            values = {f"{self.name}@{k}": self._value([array[:, :k] for array in arrays]) for k in self.topk}
        else:
            values = {self.name: self._value(arrays)}
        return {key: round(value, self.decimal_place) for key, value in values.items() if value is not None}

    def _value(self, arrays: list[np.ndarray]) -> float | None:
        assert self.metric.function is not None
        if Subject.LISTS not in self.metric.subjects:  # an empty place, or one with no confidence, is NaN
            stated = ~np.isnan(arrays).any(axis=0)
            arrays = [array[stated] for array in arrays]
        return self.metric.function(*arrays)


def register_metrics(names: Iterable[str]) -> None:
    """Enter these metrics in RecBole's four tables."""
    for name in names:
        metric = keys.metric_of(name)
        if name in tables.metrics_dict or metric.needs_ratings:
            continue
        source, prefix = "rec" if metric.has_length else "row", keys.prefix_in(name)
        needs = [f"{source}.{prefix if need in STAGED else ''}{need}" for need in metric.needs]
        smaller = metric.greater_is_better is False
        members = {"name": name, "metric": metric, "metric_need": needs, "smaller": smaller}
        tables.metrics_dict[name] = type(name, (CatalogueMetric,), members)
        tables.metric_information[name] = needs
        tables.metric_types[name] = CatalogueMetric.metric_type
        if smaller:
            tables.smaller_metrics.append(name)
