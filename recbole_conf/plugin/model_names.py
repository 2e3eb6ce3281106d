"""Our models, where RecBole's `get_model` looks for them."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from recbole.model import general_recommender
from recbole.utils import ModelType

from recbole_conf.registry.models import MODELS

# The stock classes need DGL and torch_scatter.
_MENDED = ("KGAT", "KGIN")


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
