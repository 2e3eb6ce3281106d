"""The model that holds a stack's members, and its settings."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from torch import nn

from recbole_conf.settings.checking import Section
from recbole_conf.settings.types import Count, MappingOf, Maybe, Several


def _named(entry: object) -> object:
    if not isinstance(entry, Mapping):
        return {"model": entry}
    if "model" not in entry:
        raise ValueError(f"must name each model, as in [DAN, {{model: UAMF, epochs: 20}}], not {entry!r}.")
    return entry


Members = Maybe[Several[Annotated[MappingOf[Any], BeforeValidator(_named)]]]


class StackSettings(Section):
    members: Members
    candidates: Annotated[Count, Field(ge=2, le=2000)]


class Stack(GeneralRecommender):
    """Each of `members` is fitted as in a run of its own. `StackScorer` joins their scores."""

    input_type, type = InputType.LISTWISE, ModelType.TRADITIONAL

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.members = nn.ModuleList()

    @classmethod
    def settings_classes(cls) -> tuple[Any, ...]:
        return (StackSettings,)
