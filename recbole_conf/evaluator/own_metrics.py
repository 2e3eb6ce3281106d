"""Users' own metrics, which extend RecBole's `AbstractMetric`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.own_code import answer_of
from recbole_conf.config.sections import Settings
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.catalogue import METRICS, STAGED, Metric, Subject

if TYPE_CHECKING:
    from recbole.evaluator.collector import DataStruct


# What a metric can name in `metric_need`.
_OF_RANKINGS = (
    "rec.topk",
    "rec.items",
    "data.num_items",
    "data.num_users",
    "data.count_items",
    "data.count_users",
)
_OF_PLACES = ("rec.hit", "rec.list_score", "rec.raw_confidence", "rec.confidence")
_OF_RATINGS = ("rating", "mean", "error", "hit", "confidence", "distribution", "std", "lower", "upper")
_NEEDS = {
    **dict.fromkeys(_OF_RANKINGS, Subject.LISTS),
    **dict.fromkeys(_OF_PLACES, Subject.PLACES),
    "rec.sigma": Subject.PLACES | Subject.SPREADS,
    "rec.meanrank": Subject.RANKINGS,
    **dict.fromkeys(("data.label", *(f"row.{name}" for name in _OF_RATINGS)), Subject.RATINGS),
}


def own_metrics(names: Collection[str], data: "DataStruct", settings: Settings) -> dict[str, float]:
    """Those among `names` whose arrays are there. Each key is the class's name, with any list length."""
    config = defaultdict(lambda: None, settings.flat() | {"metric_decimal_place": 15})
    values: dict[str, float] = {}
    for metric in map(keys.metric_of, names):
        if metric.own_class and all(need in data for need in metric.own_class.metric_need):
            found = answer_of(metric.own_class(config), "calculate_metric", data)
            if not isinstance(found, Mapping) or len({keys.name_of(str(key)) for key in found}) > 1:
                raise UserError(
                    f"{metric.own_class.__name__}.calculate_metric must give a dictionary for one metric, "
                    f"such as {{'{metric.name}@10': 0.5}}."
                )
            values |= {
                metric.name + "".join(key.partition("@")[1:]): float(value) for key, value in found.items()
            }
    return values


def as_metric(own: Any) -> Metric:
    from recbole.evaluator.base_metric import AbstractMetric  # slow to import, and serving needs none

    name = own.__name__
    if not issubclass(own, AbstractMetric):
        raise UserError(f"{name} must extend RecBole's AbstractMetric to be a metric.")
    if own.calculate_metric is AbstractMetric.calculate_metric:
        raise UserError(f"{name} needs the method calculate_metric to be a metric.")
    if name.lower() in METRICS:
        raise UserError(f"There is a metric {name} already. Give your class another name.")
    needs = list(getattr(own, "metric_need", ()))
    if "data.label" in needs:  # RecBole's metrics of values, whose scores are the predicted ratings
        needs = [need for need in needs if need != "rec.score"]
    if unknown := [need for need in needs or ["nothing"] if need not in _NEEDS]:
        hint = suggest(unknown[0], _NEEDS) or f" It can name {', '.join(_NEEDS)}."
        raise UserError(f"{name}.metric_need names {unknown[0]}, which is not collected.{hint}")
    subjects = Subject(0)
    for need in needs:
        subjects |= _NEEDS[need]
    if Subject.RATINGS in subjects and subjects != Subject.RATINGS:
        raise UserError(f"{name}.metric_need names arrays of both lists and ratings. Make two metrics.")
    staged = tuple(STAGED.intersection(need.partition(".")[2] for need in needs))
    meaning = (own.__doc__ or "Your own metric.").strip().splitlines()[0]
    return Metric(name.lower(), subjects, None, staged, not own.smaller, meaning, own_class=own)
