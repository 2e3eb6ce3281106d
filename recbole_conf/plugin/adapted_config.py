"""What RecBole's `Config` becomes for one of our models, or when one of our metrics is asked for."""

import os
from collections.abc import Callable
from typing import Any

from recbole.config import Config as StockConfig
from recbole.evaluator import metrics as stock_metrics
from recbole.utils import EvaluatorType, ModelType

from recbole_conf.config.errors import UserError
from recbole_conf.config.own_code import as_source, is_source
from recbole_conf.config.recbole_config import Config
from recbole_conf.evaluator import keys
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.models import MODELS
from recbole_conf.runs.configure import resolve

# RecBole unpickles whatever lies at these two paths, so they name a place where nothing can.
_NO_CACHES = dict.fromkeys(("dataset_save_path", "dataloaders_save_path"), f"{os.devnull}/nothing")
_MEASURABLE = (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.KNOWLEDGE)


class AdaptedConfig(Config, StockConfig):
    """Our checked settings, with the further keys that RecBole's loaders read.

    Attributes:
        given: What the user has set, from which the rest follows.
    """

    given: dict[str, object]

    def setup(self) -> Setup:
        """For the settings as they are now."""
        values = dict(self.given)
        if str(values.pop("horizon", None)).lower() not in ("none", "auto"):
            raise UserError("RecBole's steps make no forecast. Leave horizon out, or use recbole_conf.run.")
        setup = resolve((), values, {"horizon": None})
        if setup.settings.run.refit or setup.spec.abilities.has_members:
            what = "refit" if setup.settings.run.refit else setup.spec.name
            raise UserError(
                f"RecBole's steps fit one model once, and {what} needs more. Use recbole_conf.run."
            )
        return setup

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self.given or key in self.setup().settings.flat():
            self.given = self.given | {key: value}
        super().__setitem__(key, value)

    def _init_device(self) -> None:
        """Nothing to do: the device is chosen, and the environment stays as it is."""


def adapt_if_needed(stock: Callable[[Any], None], config: Any) -> None:
    """In place of the step of RecBole's constructor that completes and checks the settings."""
    values, model = config.final_config_dict, config.model_class
    is_ours = any(base.__module__.startswith("recbole_conf.") for base in model.__mro__)
    asked = [name for name in (*_listed(values["metrics"]), values["valid_metric"]) if _is_ours_alone(name)]
    if not is_ours and not asked:
        return stock(config)
    if is_ours and model.type == ModelType.SEQUENTIAL:
        raise UserError(
            f"RecBole's steps cannot train {config.model}, which is sequential. Use recbole_conf.run."
        )
    if model.type not in _MEASURABLE:
        raise UserError(
            f"{asked[0]} needs a general or knowledge-aware model, and {config.model} is neither. Leave it out."
        )

    is_registered = config.model in MODELS and model.__module__.split(".")[0] in ("recbole", "recbole_conf")
    # Asking for one more metric must not change where a stock model's training stops.
    given = {} if is_ours else {key: values[key] for key in ("metrics", "valid_metric")}
    given |= {key: value for key, value in config.external_config_dict.items() if key != "config_files"}
    given |= {"model": config.model if is_registered else model, "dataset": config.dataset}
    config.__class__, config.given = AdaptedConfig, given
    setup = config.setup()
    vars(config).update(vars(setup.config()))
    config.final_config_dict |= _NO_CACHES | {
        "eval_type": EvaluatorType.RANKING,
        "valid_metric_bigger": keys.metric_of(setup.settings.evaluation.valid_metric).greater_is_better,
    }


def _is_ours_alone(metric: object) -> bool:
    """Whether we can measure it and RecBole cannot."""
    name = keys.name_of(keys.respelt(str(metric)))
    is_of_recbole = name in map(str.lower, vars(stock_metrics))
    return is_source(as_source(metric)) or (name in keys.every_name() and not is_of_recbole)


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
