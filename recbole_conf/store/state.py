"""The data, the model and the calibrators as plain arrays, and back."""

import hashlib
import logging
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType
from scipy import sparse

from recbole_conf.calibration.network import Network
from recbole_conf.compat.dataset import Dataset
from recbole_conf.compat.knowledge import KnowledgeDataset
from recbole_conf.data.split import Part, Split, is_per_user

_PARTS = ("train", "valid", "test")


def split_state(split: Split) -> dict[str, Any]:
    dataset = split.dataset
    sides = {name: getattr(dataset, name).interaction for name in dataset.feat_name_list}
    core = dataset.uid_field, dataset.iid_field, dataset.rating_field, dataset.time_field
    sides["inter_feat"] = {
        field: values for field, values in sides["inter_feat"].items() if field not in core
    }
    parts = {name: getattr(split, name) for name in _PARTS}
    return {
        "parts": {name: [part.users, part.items, part.ratings, part.times] for name, part in parts.items()},
        "columns": sides,
        "ids": dataset.field2id_token,
        "fields": {
            field: [
                kind.value,
                getattr(source := dataset.field2source[field], "value", source),
                dataset.field2seqlen[field],
            ]
            for field, kind in dataset.field2type.items()
        },
    }


def split_digest(split: Split) -> str:
    total = hashlib.sha256()

    def add(value: Any) -> None:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                add(part)
        elif torch.is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype != object):
            total.update(np.ascontiguousarray(value).data)
        else:
            total.update(repr(np.asarray(value).tolist()).encode())

    add(split_state(split))
    return total.hexdigest()


def restore_split(state: dict[str, Any], config: Any) -> Split:
    kind = KnowledgeDataset if config["linked_items_only"] else Dataset
    dataset = kind.__new__(kind)  # its constructor would read the files
    dataset.config, dataset.dataset_name, dataset.logger = (
        config,
        config["dataset"],
        logging.getLogger(__name__),
    )
    dataset.rating_field, dataset.user_feat, dataset.item_feat = config["RATING_FIELD"], None, None
    dataset._get_preset()
    dataset._get_field_from_config()
    sources = {source.value: source for source in FeatureSource}
    for field, (type_name, source, length) in state["fields"].items():
        dataset.set_field_property(field, FeatureType(type_name), sources.get(source, source), length)
    dataset.field2id_token = state["ids"]
    dataset.field2token_id = {field: {t: n for n, t in enumerate(ids)} for field, ids in state["ids"].items()}

    core = dataset.uid_field, dataset.iid_field, dataset.rating_field, dataset.time_field
    for field, values in zip(core, state["parts"]["train"], strict=True):
        if values is not None:
            column = torch.from_numpy(values)
            state["columns"]["inter_feat"][field] = (
                column.float() if field == dataset.rating_field else column
            )
    dataset.feat_name_list = list(state["columns"])
    for name, columns in state["columns"].items():
        setattr(dataset, name, Interaction(columns))
    shape = dataset.user_num, dataset.item_num
    train, valid, test = (Part(*state["parts"][name], shape=shape) for name in _PARTS)  # type: ignore[misc]
    return Split(
        dataset, train, valid, test, *(state["ids"][field] for field in core[:2]), is_per_user(config)
    )  # type: ignore[call-arg]


def is_fitted_when_built(model_class: Any) -> bool:
    """Whether it is a stock model such as EASE, whose constructor does all the work."""
    return model_class.type == ModelType.TRADITIONAL and model_class.__module__.startswith("recbole")


def model_state(model: Any) -> dict[str, Any]:
    """The weights, and the arrays that stock models keep beside them."""

    def is_array(value: Any) -> bool:
        dense = (torch.is_tensor(value) and not value.is_sparse) or isinstance(value, np.ndarray)
        return dense or sparse.issparse(value)

    if is_fitted_when_built(type(model)):
        plain = {k: v for k, v in vars(model).items() if not k.startswith("_") and k != "training"}
        others = {k: v for k, v in plain.items() if is_array(v) or isinstance(v, str | int | float | list)}
    else:
        others = {
            k: v for k, v in model.other_parameter().items() if is_array(v) and not k.startswith("restore_")
        }
    return {"weights": dict(model.state_dict()), "others": others}


def empty_model(model_class: Any, state: dict[str, Any], device: torch.device) -> Any:
    """A model that `is_fitted_when_built`, without fitting it again."""
    model = model_class.__new__(model_class)
    torch.nn.Module.__init__(model)
    model.device = device
    for name, weights in state["weights"].items():
        model.register_parameter(name, torch.nn.Parameter(weights.to(device)))
    return model


def restore_model(model: Any, state: dict[str, Any], device: torch.device) -> None:
    model.load_state_dict(state["weights"])
    model.load_other_parameter(
        {k: v.to(device) if torch.is_tensor(v) else v for k, v in state["others"].items()}
    )
    model.eval()


def calibrator_state(calibrator: Any) -> dict[str, Any]:
    state = {field.name: getattr(calibrator, field.name) for field in fields(calibrator)}
    return state | {"network": None if calibrator.network is None else dict(calibrator.network.state_dict())}


def restore_calibrator(kind: type, state: dict[str, Any]) -> Any:
    network = None
    if (weights := state["network"]) is not None:
        network = Network(len(weights["inner"]), *weights["outer"].shape)
        network.load_state_dict(weights)
    return kind(**state | {"network": network})
