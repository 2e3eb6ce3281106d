"""Metric names, and the checks on the settings that use them."""

from typing import Any

from recbole_conf.errors import UserError, suggest

RANKING = ("recall", "mrr", "ndcg", "map", "hit", "precision")
EXPOSURE = ("itemcoverage", "averagepopularity", "giniindex", "shannonentropy", "tailpercentage")
LIST_CONFIDENCE = ("ece", "brier_skill", "conf_auc")
CORRELATION = ("conf_error_pearson", "conf_error_spearman")
# What a confidence metric measures: the calibrated confidence, the model's own, or activity and rank alone.
PREFIXES = ("", "raw_", "baseline_")

CONFIDENCE = tuple(prefix + name for name in LIST_CONFIDENCE + CORRELATION for prefix in PREFIXES)
_AT_K = (*RANKING, *EXPOSURE, *(prefix + name for name in LIST_CONFIDENCE for prefix in PREFIXES))
_ALL = (*RANKING, *EXPOSURE, "gauc", *CONFIDENCE)
_SMALLER = ("ece", *CORRELATION, "averagepopularity", "giniindex")


def stem(key: str) -> str:
    """`raw_ece@10` -> `ece`."""
    return key.partition("@")[0].removeprefix("raw_").removeprefix("baseline_")


def is_better_when_bigger(key: str) -> bool:
    return stem(key) not in _SMALLER


def needs_calibrator(key: str) -> bool:
    return key.partition("@")[0] in CONFIDENCE and not key.startswith("raw_")


def check_metrics(values: dict[str, Any]) -> None:
    """Refuse `metrics` or a `valid_metric` that the run could not compute."""
    key = values["valid_metric"].lower()
    name, at, k = key.partition("@")
    for metric in (*values["metrics"], name):
        if metric.lower() not in _ALL:
            hint = " Give list lengths in topk." if "@" in metric else ""
            raise UserError(
                f"There is no metric '{metric}'.{suggest(metric, _ALL)}{hint} docs/metrics.md lists them all."
            )
    if name not in _AT_K and at:
        raise UserError(f"valid_metric {name} has no list length. Did you mean '{name}'?")
    if name in _AT_K and k not in map(str, values["topk"]):
        nearest = min(values["topk"], key=lambda size: abs(size - int(k)) if k.isdecimal() else 0)
        raise UserError(
            f"valid_metric is {values['valid_metric']}, but topk is {values['topk']}. "
            f"Did you mean '{values['valid_metric'].partition('@')[0]}@{nearest}'? Or add its length to topk."
        )
    if needs_calibrator(key) and not values["calibration"]:
        raise UserError(f"valid_metric {key} needs calibration=True; raw_{key} does not.")
    if values["valid_metric_bigger"] not in (None, is_better_when_bigger(key)):
        raise UserError(f"valid_metric_bigger contradicts {key}. Leave it out: it follows from the metric.")
    if name.startswith("baseline_"):
        raise UserError(
            f"valid_metric {key} measures a baseline. Did you mean '{key.removeprefix('baseline_')}'?"
        )
