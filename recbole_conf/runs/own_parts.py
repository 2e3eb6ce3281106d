"""A user's own model, loss, metric and calibrator: found, and refused if they plainly break their contracts."""

import torch

from recbole_conf.calibration.methods import check_methods
from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.own_code import is_source, named_class
from recbole_conf.config.sections import Settings
from recbole_conf.evaluator.catalogue import OWN_METRICS
from recbole_conf.evaluator.own_metrics import as_metric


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
        metric = as_metric(named_class(source))
        OWN_METRICS[metric.name] = metric
    if is_source(loss := settings.flat().get("pair_loss")):
        _check_loss(named_class(str(loss)))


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
