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
RATING_ACCURACY = ("rmse", "mae")
RATING_CONFIDENCE = (
    "nll",
    "crps",
    "ece",
    "coverage",
    "interval_width",
    "aurc",
    *CORRELATION,
    "std_error_pearson",
)
RATING = (*RATING_ACCURACY, *(prefix + name for name in RATING_CONFIDENCE for prefix in PREFIXES[:2]))
GRADED = "graded_ndcg"
_AT_K = (*RANKING, GRADED, *EXPOSURE, *(prefix + name for name in LIST_CONFIDENCE for prefix in PREFIXES))
LISTS = (*RANKING, GRADED, *EXPOSURE, "gauc", *CONFIDENCE)
_ALL = (*LISTS, *RATING)
_SMALLER = (
    "ece",
    *CORRELATION,
    "averagepopularity",
    "giniindex",
    *RATING_ACCURACY,
    "nll",
    "crps",
    "interval_width",
    "aurc",
)


def keys(topk: list[int]) -> list[str]:
    """Every key that a result can have."""
    return [*(f"{name}@{k}" for name in _AT_K for k in topk), *(n for n in LISTS if n not in _AT_K), *RATING]


def stem(key: str) -> str:
    """`raw_ece@10` -> `ece`."""
    return key.partition("@")[0].removeprefix("raw_").removeprefix("baseline_")


def is_better_when_bigger(key: str) -> bool:
    return stem(key) not in _SMALLER


def is_about_confidence(key: str) -> bool:
    return stem(key) in (*LIST_CONFIDENCE, *RATING_CONFIDENCE)


def needs_calibrator(key: str) -> bool:
    return is_about_confidence(key) and not key.startswith("raw_")


def check_metrics(values: dict[str, Any], predicts_ratings: bool) -> None:
    """Refuse `metrics` or a `valid_metric` that the run could not compute."""
    key = values["valid_metric"].lower()
    name, at, k = key.partition("@")
    for metric in (*values["metrics"], name):
        if metric.lower() not in _ALL:
            hint = " Give list lengths in topk." if "@" in metric else ""
            raise UserError(
                f"There is no metric '{metric}'.{suggest(metric, _ALL)}{hint} docs/metrics.md lists them all."
            )
        if metric.lower() not in LISTS and not predicts_ratings:
            raise UserError(f"{metric} needs a rating model such as MF, and {values['model']} only ranks.")
    if stem(key) == "coverage":
        raise UserError("coverage is best at interval_level, so it cannot be the valid_metric. Try nll.")
    if name not in _AT_K and at:
        raise UserError(f"valid_metric {name} has no list length. Did you mean '{name}'?")
    if name in _AT_K and not (predicts_ratings and key in RATING) and k not in map(str, values["topk"]):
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
