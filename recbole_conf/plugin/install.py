"""Every change that is made to RecBole.

They are made to classes and to `sys.modules`, never to a function's name, so the order of imports does not matter.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.evaluator import Collector
from recbole.model import general_recommender
from recbole.trainer import PretrainTrainer, Trainer
from recbole.utils import ModelType

from recbole_conf.data.dataset import fill_gaps
from recbole_conf.model.table.models import MODELS
from recbole_conf.plugin import adapted, stock

# The stock classes need DGL and torch_scatter.
_MENDED = ("KGAT", "KGIN")


@cache
def install() -> None:
    """A second call does nothing."""
    _mend_stock_classes()
    publish_models()
    wrap_method(Config, "_set_default_parameters", adapted.adapt_if_needed)
    Dataset.__new__ = staticmethod(adapted.new_dataset)
    Trainer.__new__ = staticmethod(adapted.new_trainer)


def _mend_stock_classes() -> None:
    stock.restore_numpy_names()
    Config.compatibility_settings = lambda config: None  # it asks for names that numpy 2 has dropped
    Dataset._fill_nan = fill_gaps
    wrap_method(Dataset, "_from_scratch", stock.as_on_pandas_2)
    wrap_method(SequentialDataset, "_benchmark_presets", stock.as_on_pandas_2)
    Collector.get_data_struct = stock.collected
    wrap_method(Trainer, "_save_checkpoint", stock.remember_weights)
    wrap_method(PretrainTrainer, "save_pretrained_model", stock.remember_weights)
    wrap_method(Trainer, "evaluate", stock.evaluate_remembered)


class AnyBackbone:
    """Stands for ConfGNNRec, whose class follows from the setting `backbone`."""

    type = ModelType.GENERAL

    def __new__(cls, config: Any, dataset: Any) -> Any:
        return config.model_class(config, dataset)


def publish_models() -> None:
    """`get_model` looks among the general models first, whatever a model's kind."""
    for name, spec in MODELS.items():
        if spec.origin == "ours" or name in _MENDED:
            model = AnyBackbone if spec.backbone else spec.load()
            module = module_from_spec(ModuleSpec(f"{general_recommender.__name__}.{name.lower()}", None))
            sys.modules[module.__name__] = module
            setattr(module, name, model)
            setattr(general_recommender, name, model)


def wrap_method(owner: type, name: str, around: Callable[..., Any]) -> None:
    """Make `instance.name(...)` call `around(stock_method, instance, ...)`."""
    stock = getattr(owner, name)

    @wraps(stock)
    def method(*args: Any, **kwargs: Any) -> Any:
        return around(stock, *args, **kwargs)

    setattr(owner, name, method)
