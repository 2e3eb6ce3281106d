"""RecBole's `Config`, filled from settings that are already checked."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from recbole.config import Config as StockConfig
from recbole.utils import InputType

from recbole_conf.core.errors import UserError
from recbole_conf.settings.files import recbole_defaults
from recbole_conf.settings.sections import Settings


class Config(StockConfig):
    """What RecBole's datasets, models and trainers read.

    The stock constructor is not called: it reads `sys.argv`, evaluates strings, sets environment
    variables and fails on numpy 2.
    """

    def __init__(self, settings: Settings, model_class: Any) -> None:
        self._init_parameters_category()
        self.model_class = model_class
        self.keys_read: set[str] = set()
        self.final_config_dict = recbole_defaults() | settings.flat()
        self.final_config_dict |= {
            "MODEL_TYPE": model_class.type,
            "MODEL_INPUT_TYPE": _input_type(model_class, self.final_config_dict),
            "device": _device(settings.run.use_gpu, settings.run.gpu_id),
            "single_spec": True,
            "local_rank": 0,
        }

    def replace(self, **values: Any) -> "Config":
        """A copy with some values changed."""
        changed = copy.copy(self)
        changed.final_config_dict = self.final_config_dict | values
        return changed

    def __getitem__(self, key: str) -> Any:
        self.keys_read.add(key)
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        value = super().__getattr__(key)
        self.keys_read.add(key)
        return value


def _input_type(model_class: Any, values: Mapping[str, Any]) -> InputType:
    """Most sequential models leave it to their `loss_type`."""
    by_loss = InputType.PAIRWISE if values.get("loss_type") == "BPR" else InputType.POINTWISE
    return getattr(model_class, "input_type", by_loss)


def _device(use_gpu: bool, gpu_id: int | None) -> torch.device:
    if not use_gpu or gpu_id is None or not torch.cuda.is_available():
        return torch.device("cpu")
    if gpu_id >= torch.cuda.device_count():
        raise UserError(f"gpu_id is {gpu_id}, but the GPUs here are 0 to {torch.cuda.device_count() - 1}.")
    return torch.device("cuda", gpu_id)
