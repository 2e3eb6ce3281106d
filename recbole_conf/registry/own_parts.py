"""A user's own model, loss, metric and calibrator: found, and refused if they plainly break their contracts."""

from typing import Any

import torch

from recbole_conf.backend import patches
from recbole_conf.calibration.methods import check_methods
from recbole_conf.core.errors import UserError, suggest
from recbole_conf.core.own_code import is_source, named_class
from recbole_conf.metrics.catalogue import METRICS, OWN_METRICS, STAGED, Metric, Subject
from recbole_conf.settings.sections import Settings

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


def model_named(model: object) -> object:
    """The class, for `module:Class`; else what was given."""
    if not is_source(model):
        return model
    patches.patch_libraries()  # its module may use RecBole as it is imported
    return named_class(str(model))


def take_in_parts(settings: Settings) -> None:
    """Import the parts that these settings name, check them, and make the metrics known."""
    patches.patch_libraries()
    check_methods(settings.evaluation.calibration)
    for source in filter(is_source, settings.evaluation.metrics):
        metric = _metric(named_class(source))
        OWN_METRICS[metric.name] = metric
    if is_source(loss := settings.flat().get("pair_loss")):
        _check_loss(named_class(str(loss)))


def _metric(own: Any) -> Metric:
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


def _check_loss(own: type) -> None:
    scores = torch.linspace(-1, 1, 4, requires_grad=True)
    try:
        loss = own()
        value = loss(scores, -scores)
    except (TypeError, NotImplementedError) as error:
        raise UserError(
            f"As a pair_loss, {own.__name__} is built with no arguments and needs the method "
            f"forward(scores, rival_scores): {error}."
        ) from error
    if not (torch.is_tensor(value) and value.ndim == 0 and value.requires_grad):
        raise UserError(f"{own.__name__}.forward must give one number, as a tensor with a gradient.")
    if isinstance(loss, torch.nn.Module) and list(loss.parameters()):
        raise UserError(f"{own.__name__} has parameters, which would not be trained. Put them in a model.")
