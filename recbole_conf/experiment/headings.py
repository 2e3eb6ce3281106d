"""Metrics as papers name them, and where their best values lie."""

from recbole_conf.metrics.keys import metric_of, prefix_in
from recbole_conf.report.paper_table import ColumnHead

_ACRONYMS = {"rmse", "mae", "mrr", "ndcg", "map", "gauc", "auc", "nll", "crps", "ece", "aurc"}
_TITLES = {
    "graded_ndcg": "Graded NDCG",
    "logloss": "Log loss",
    "itemcoverage": "Item coverage",
    "averagepopularity": "Average popularity",
    "giniindex": "Gini index",
    "shannonentropy": "Shannon entropy",
    "tailpercentage": "Tail share",
    "stated_ratio": "Stated/observed",
    "conf_auc": "Confidence AUC",
    "coverage": "Interval coverage",
    "conf_error_pearson": "Pearson (conf., error)",
    "conf_error_spearman": "Spearman (conf., error)",
    "std_error_pearson": "Pearson (SD, error)",
}


def metric_title(key: str) -> str:
    """`raw_ece@10` -> `Raw ECE@10`."""
    metric, (_, at, k) = metric_of(key), key.partition("@")
    if metric.own_class:
        title = metric.own_class.__name__
    elif metric.name in _ACRONYMS:
        title = metric.name.upper()
    else:
        title = _TITLES.get(metric.name, _in_words(metric.name))
    return f"{_in_words(prefix_in(key))}{title}{at}{k}"


def ideal_value(key: str, interval_level: float) -> float | None:
    """That of a metric which is best at neither end."""
    return {"stated_ratio": 1.0, "coverage": interval_level}.get(metric_of(key).name)


def metric_head(key: str, interval_level: float) -> ColumnHead:
    if (ideal := ideal_value(key, interval_level)) is not None:
        return ColumnHead(metric_title(key), f"→ {ideal:g}")
    return ColumnHead(metric_title(key), {True: "↑", False: "↓", None: ""}[metric_of(key).greater_is_better])


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()
