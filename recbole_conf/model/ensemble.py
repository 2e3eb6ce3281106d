"""A model that holds other models. A new one is a subclass with a `scorer`, and a row in `table/models.py`."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from torch import nn

from recbole_conf.calibration.scorer import Scorer
from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.recbole_config import Config
from recbole_conf.config.types import MappingOf, Maybe, Several
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Events
from recbole_conf.task.base import Task
from recbole_conf.task.features import ItemFeatures


def _named(entry: object) -> object:
    if not isinstance(entry, Mapping):
        return {"model": entry}
    if "model" not in entry:
        raise ValueError(f"must name each model, as in [DAN, {{model: UAMF, epochs: 20}}], not {entry!r}.")
    return entry


Members = Maybe[Several[Annotated[MappingOf[Any], BeforeValidator(_named)]]]


class EnsembleSettings(Section):
    members: Members


class Ensemble(GeneralRecommender):
    """Each of `members` is fitted, stored and updated as in a run of its own, by `trainer/models.py`."""

    input_type, type = InputType.LISTWISE, ModelType.TRADITIONAL
    settings: ClassVar[builtins.type[Section]] = EnsembleSettings

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.members = nn.ModuleList()

    @classmethod
    def settings_classes(cls) -> tuple[builtins.type[Section], ...]:
        return (cls.settings,)

    @classmethod
    def default_members(cls, history: Events, task: Task) -> list[dict[str, object]]:
        """Where the setting names none."""
        raise UserError(f"{cls.__name__} needs the setting members.")

    def scorer(self, members: Sequence[Scorer], task: Task, items: ItemFeatures) -> Scorer:
        """The one that joins the members'."""
        raise NotImplementedError
