"""A result's keys, such as `raw_ece@10`: a stage's prefix, a metric's name and a list length."""

from collections.abc import Sequence
from functools import cache

from recbole_conf.calibration.hit_calibrators import CALIBRATORS, prefix_of
from recbole_conf.core.errors import UserError, suggest
from recbole_conf.metrics.catalogue import METRICS, Metric, Subject

# Whose confidence a metric measures, and its prefix: the main calibrator's, the model's own, or another's.
STAGES = {"calibrated": "", "raw": "raw_"} | {name: prefix_of(name) for name in CALIBRATORS if name != "main"}


def staged_names(metric: Metric) -> list[str]:
    """Its name at each stage at which it is measured."""
    prefixes = ["", "raw_"] if metric.needs_ratings else list(STAGES.values())
    return [prefix + metric.name for prefix in prefixes] if metric.is_about_confidence else [metric.name]


@cache
def every_name() -> dict[str, Metric]:
    return {name: metric for metric in METRICS.values() for name in staged_names(metric)}


def every_key(topk: Sequence[int]) -> list[str]:
    """Every key that a result can have."""
    keys = []
    for name, metric in every_name().items():
        keys += [f"{name}@{k}" for k in topk if metric.has_length]
        keys += [name] if not metric.has_length or Subject.RATINGS in metric.subjects else []
    return keys


def name_of(key: str) -> str:
    """`raw_ece@10` -> `raw_ece`."""
    return key.lower().partition("@")[0]


def metric_of(key: str) -> Metric:
    return every_name()[name_of(key)]


def prefix_in(key: str) -> str:
    """`raw_ece@10` -> `raw_`."""
    return name_of(key).removesuffix(metric_of(key).name)


def unstaged(key: str) -> str:
    """`raw_ece@10` -> `ece@10`."""
    return key.removeprefix(prefix_in(key))


def is_of_ratings(key: str) -> bool:
    """Whether a rating model measures it on ratings, and not on lists."""
    return Subject.RATINGS in metric_of(key).subjects and "@" not in key


def needs_calibrator(key: str) -> bool:
    return metric_of(key).is_about_confidence and prefix_in(key) != "raw_"


def check_metric(name: str, model: str, predicts_ratings: bool) -> None:
    """Refuse a metric that the model's run could not compute."""
    known = every_name()
    if name.lower() not in known:
        hint = " Give list lengths in topk." if "@" in name else ""
        raise UserError(
            f"There is no metric '{name}'.{suggest(name, known)}{hint} docs/metrics.md lists them all."
        )
    if metric_of(name).needs_ratings and not predicts_ratings:
        raise UserError(f"{name} needs a rating model such as MF, and {model} only ranks.")


def check_valid_metric(key: str, topk: Sequence[int], predicts_ratings: bool) -> None:
    """Refuse a key that early stopping cannot follow."""
    metric, (name, at, k) = metric_of(key), key.partition("@")
    if metric.greater_is_better is None:
        raise UserError(
            f"{metric.name} is best at neither end, so it cannot be the valid_metric. Try nll or ece."
        )
    if at and not metric.has_length:
        raise UserError(f"valid_metric {name} has no list length. Did you mean '{name}'?")
    if metric.has_length and not (predicts_ratings and is_of_ratings(key)) and k not in map(str, topk):
        nearest = min(topk, key=lambda size: abs(size - int(k)) if k.isdecimal() else 0)
        raise UserError(
            f"valid_metric is {key}, but topk is {topk}. Did you mean '{name}@{nearest}'? Or add its length to topk."
        )
    if prefix_in(key) not in ("", "raw_"):
        raise UserError(f"valid_metric {key} measures a baseline. Did you mean '{unstaged(key.lower())}'?")
