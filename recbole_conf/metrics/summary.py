"""A result's metrics in rows, as the terminal and the report both show them."""

from collections.abc import Mapping

from recbole_conf.metrics import keys

Rows = dict[str, list[float | None]]


def accuracy_rows(valid: Mapping[str, float], test: Mapping[str, float]) -> Rows:
    """Each key that is not about confidence, with its validation and its test value."""
    accuracy = [key for key in test or valid if not keys.metric_of(key).is_about_confidence]
    return {key: [valid.get(key), test.get(key)] for key in accuracy}


def confidence_rows(metrics: Mapping[str, float]) -> Rows:
    """Each key that is about confidence, with its value at each of `keys.STAGES`."""
    unstaged = [keys.unstaged(key) for key in metrics if keys.metric_of(key).is_about_confidence]
    return {key: [metrics.get(prefix + key) for prefix in keys.STAGES.values()] for key in unstaged}
