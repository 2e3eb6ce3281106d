"""A trained model as plain arrays, and back."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from recbole_conf.assembly import build_model, members_with_rows
from recbole_conf.backend.dataset import Dataset
from recbole_conf.configure import Setup
from recbole_conf.core.events import Events
from recbole_conf.stack_members import member_setups


def model_state(model: Any, setup: Setup) -> dict[str, Any]:
    """The weights, and the arrays that a model keeps beside them."""
    if setup.spec.abilities.has_members:
        return {"members": list(map(model_state, model.members, member_setups(setup)))}
    if setup.spec.abilities.is_fitted_when_built:
        plain = {k: v for k, v in vars(model).items() if not k.startswith("_") and k != "training"}
        others = {k: v for k, v in plain.items() if _is_array(v) or isinstance(v, str | int | float | list)}
    else:
        others = {
            k: v for k, v in model.other_parameter().items() if _is_array(v) and not k.startswith("restore_")
        }
    return {"weights": dict(model.state_dict()), "others": others}


def restore_model(state: dict[str, Any], setup: Setup, dataset: Dataset, history: Events) -> Any:
    device = dataset.config["device"]
    if setup.spec.abilities.is_fitted_when_built:
        model = _unbuilt(setup.spec.load(), state["weights"], device)
    else:
        model = build_model(setup, dataset, history)
    if setup.spec.abilities.has_members:
        for own, (member, rows) in zip(state["members"], members_with_rows(setup, dataset), strict=True):
            model.members.append(restore_model(own, member, rows, history))
        return model
    model.load_state_dict(state["weights"])
    model.load_other_parameter(
        {k: v.to(device) if torch.is_tensor(v) else v for k, v in state["others"].items()}
    )
    return model


def _is_array(value: object) -> bool:
    is_dense = (isinstance(value, torch.Tensor) and not value.is_sparse) or isinstance(value, np.ndarray)
    return is_dense or sparse.issparse(value)


def _unbuilt(model_class: Any, weights: dict[str, torch.Tensor], device: torch.device) -> Any:
    """The model without its constructor, which would fit it again."""
    model = model_class.__new__(model_class)
    torch.nn.Module.__init__(model)
    model.device = device
    for name, values in weights.items():
        model.register_parameter(name, torch.nn.Parameter(values.to(device)))
    return model
