"""A config for RecBole's classes, filled from settings that are already checked."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from recbole.utils import InputType

from recbole_conf.config.errors import UserError
from recbole_conf.config.files import recbole_defaults
from recbole_conf.config.sections import Settings


class Config:
    """What RecBole's datasets, models and trainers read.

    It is read as RecBole's own is, but does not extend that. The stock class reads `sys.argv`, evaluates strings,
    sets environment variables, and imports scikit-learn, which takes a third of the time of a short command.
    """

    def __init__(self, settings: Settings, model_class: Any) -> None:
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
        """None for an unknown key, as stock models expect."""
        self.keys_read.add(key)
        return self.final_config_dict.get(key)

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("final_config_dict", ()):
            raise AttributeError(f"There is no setting '{key}'.")
        return self[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.final_config_dict[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self.final_config_dict

    def __str__(self) -> str:
        return "\n".join(f"{key} = {value}" for key, value in self.final_config_dict.items())


def _input_type(model_class: Any, values: Mapping[str, object]) -> InputType:
    """Most sequential models leave it to their `loss_type`."""
    by_loss = InputType.PAIRWISE if values.get("loss_type") == "BPR" else InputType.POINTWISE
    return getattr(model_class, "input_type", by_loss)


def _device(use_gpu: bool, gpu_id: int | None) -> torch.device:
    if not use_gpu or gpu_id is None or not torch.cuda.is_available():
        return torch.device("cpu")
    if gpu_id >= torch.cuda.device_count():
        raise UserError(f"gpu_id is {gpu_id}, but the GPUs here are 0 to {torch.cuda.device_count() - 1}.")
    return torch.device("cuda", gpu_id)
