"""Every change that is made to RecBole.

They are made to classes and to `sys.modules`, never to a function's name, so the order of imports does not matter.
"""

from functools import cache

from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.evaluator import Collector
from recbole.trainer import PretrainTrainer, Trainer

from recbole_conf.backend.dataset import fill_gaps
from recbole_conf.plugin import adapted_config, adapted_dataset, adapted_trainer, stock_data, stock_training
from recbole_conf.plugin.model_names import publish_models
from recbole_conf.plugin.wrapping import wrap_method


@cache
def install() -> None:
    """A second call does nothing."""
    _mend_stock_classes()
    publish_models()
    wrap_method(Config, "_set_default_parameters", adapted_config.adapt_if_needed)
    Dataset.__new__ = staticmethod(adapted_dataset.new_dataset)
    Trainer.__new__ = staticmethod(adapted_trainer.new_trainer)


def _mend_stock_classes() -> None:
    stock_data.restore_numpy_names()
    Config.compatibility_settings = lambda config: None  # it asks for names that numpy 2 has dropped
    Dataset._fill_nan = fill_gaps
    wrap_method(Dataset, "_from_scratch", stock_data.as_on_pandas_2)
    wrap_method(SequentialDataset, "_benchmark_presets", stock_data.as_on_pandas_2)
    Collector.get_data_struct = stock_training.collected
    wrap_method(Trainer, "_save_checkpoint", stock_training.remember_weights)
    wrap_method(PretrainTrainer, "save_pretrained_model", stock_training.remember_weights)
    wrap_method(Trainer, "evaluate", stock_training.evaluate_remembered)
