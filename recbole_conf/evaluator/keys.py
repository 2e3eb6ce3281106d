"""A result's keys, such as `raw_ece@10`: a stage's prefix, a metric's name and a list length."""

from collections.abc import Iterable, Sequence
from functools import cache

from recbole_conf.calibration.methods import OURS, methods_by_name, prefix_of
from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.own_code import class_name, is_source
from recbole_conf.evaluator.catalogue import METRICS, OWN_METRICS, Metric, Subject

VISIT = "visit_"  # the prefix of what is measured at a visit


def staged_names(metric: Metric, methods: Sequence[str] = OURS) -> list[str]:
    """Its name at each stage: for the main calibrator, the model's own confidence and each other calibrator."""
    main, *others = map(prefix_of, methods_by_name(methods))
    prefixes = [main, "raw_", *(() if metric.needs_ratings else others)]
    return [prefix + metric.name for prefix in prefixes] if metric.is_about_confidence else [metric.name]


def every_name(asked: Iterable[str] = (), methods: Sequence[str] = OURS) -> dict[str, Metric]:
    """Those of a run with these settings of `metrics` and `calibration`."""
    own = {name_of(source): metric_of(source) for source in asked if is_source(source)}
    return {name: metric for metric in METRICS.values() for name in staged_names(metric, methods)} | own


def every_key(topk: Sequence[int], asked: Iterable[str], methods: Sequence[str]) -> list[str]:
    """Every key that such a run's result can have."""
    keys = []
    for name, metric in every_name(asked, methods).items():
        keys += [f"{name}@{k}" for k in topk if metric.has_length]
        keys += (
            [name] if not metric.has_length or Subject.RATINGS in metric.subjects or metric.own_class else []
        )
    return keys + [VISIT + key for key in keys if "@" in key and not prefix_in(key)]


def name_of(key: str) -> str:
    """`raw_ece@10` -> `raw_ece`, and `my_module:MyMetric` -> `mymetric`."""
    name = key.partition("@")[0]
    return class_name(name).lower()


def respelt(key: str) -> str:
    """`ConfErrorPearson` -> `conf_error_pearson`. Any other spelling stays."""
    name, at, k = key.partition("@")
    known = {known.replace("_", ""): known for known in every_name() if "_" in known}
    return known[name.lower()] + at + k if name.lower() in known else key


def metric_of(key: str) -> Metric:
    """A stored run may have a metric or a calibrator of the user's own, of which only the name is left."""
    name = name_of(key)
    for known in (name, name.removeprefix(VISIT)):
        if found := METRICS.get(known) or OWN_METRICS.get(known):
            return found
    return _staged_metric(name)


@cache
def _staged_metric(name: str) -> Metric:
    staged = [one for one in METRICS.values() if one.is_about_confidence and name.endswith(f"_{one.name}")]
    unknown = Metric(name, Subject.LISTS, None, (), None, "Your own metric.")
    return max(staged, key=lambda one: len(one.name), default=unknown)


def prefix_in(key: str) -> str:
    """`raw_ece@10` -> `raw_`."""
    return name_of(key).removesuffix(metric_of(key).name)


def unstaged(key: str) -> str:
    """`raw_ece@10` -> `ece@10`."""
    return key.removeprefix(prefix_in(key))


def is_of_ratings(key: str) -> bool:
    """Whether a rating model measures it on ratings, and not on lists."""
    return Subject.RATINGS in metric_of(key).subjects and "@" not in key


def is_of_labels(key: str) -> bool:
    return Subject.LABELS in metric_of(key).subjects


def needs_calibrator(key: str) -> bool:
    return metric_of(key).is_about_confidence and prefix_in(key) != "raw_"


def check_metric(
    name: str, model: str, predicts_ratings: bool, asked: Iterable[str], methods: Sequence[str]
) -> None:
    """Refuse a metric that the model's run could not compute."""
    known = every_name(asked, methods)
    if class_name(name).lower() not in known:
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
    if metric.own_class and not at:
        return
    if metric.has_length and not (predicts_ratings and is_of_ratings(key)) and k not in map(str, topk):
        nearest = min(topk, key=lambda size: abs(size - int(k)) if k.isdecimal() else 0)
        raise UserError(
            f"valid_metric is {key}, but topk is {topk}. Did you mean '{name}@{nearest}'? Or add its length to topk."
        )
    if prefix_in(key) not in ("", "raw_"):
        raise UserError(
            f"valid_metric {key} measures another calibrator than the first. Did you mean '{unstaged(key.lower())}'?"
        )
