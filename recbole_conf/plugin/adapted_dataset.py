"""Our dataset and its split, as RecBole's `create_dataset` and `data_preparation` use them."""

from typing import Any

from recbole.data.dataset import Dataset as StockDataset
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.data.interaction import cat_interactions

from recbole_conf.config import patches
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.knowledge_dataset import KnowledgeDataset
from recbole_conf.model.setup import require_memory, training_rows
from recbole_conf.plugin.adapted_config import AdaptedConfig
from recbole_conf.runs.execute import prepare


class AdaptedDataset(Dataset):
    """All the rows, read and split as `recbole_conf.run` would.

    Attributes:
        setup: The settings, with what follows from the data.
        stage: The split and its folds.
        part: In what `build` returns: `train`, `valid` or `test`.
    """

    part: str | None = None

    def __init__(self, config: AdaptedConfig) -> None:
        with patches.quiet():
            setup, plan = prepare(config.setup())
        require_memory(setup, plan.served.data.events)
        self.__dict__.update(vars(plan.served.data.dataset))
        self.setup, self.stage = setup, plan.served
        parts = [self.holding(events).inter_feat for events in self.stage.task.split.parts.values()]
        self.inter_feat = cat_interactions(parts)

    def build(self) -> list[Dataset]:
        """The rows that the model may learn from, the validation rows and the test rows."""
        split = self.stage.task.split
        train = training_rows(self.setup, self.copy(self.stage.data.dataset.inter_feat))
        parts: list[Any] = [train, self.holding(split.valid), self.holding(split.test)]
        for dataset, name in zip(parts, split.parts, strict=True):
            dataset.part = name
        return parts


class AdaptedKnowledgeDataset(AdaptedDataset, KnowledgeDataset):
    """The same, with a knowledge graph."""


def new_dataset(cls: type, config: Any = None, *_: Any, **__: Any) -> Any:
    """In place of the stock dataset's `__new__`: chooses our class for an adapted config."""
    if isinstance(config, AdaptedConfig) and cls in (StockDataset, KnowledgeBasedDataset):
        cls = AdaptedKnowledgeDataset if config["linked_items_only"] else AdaptedDataset
    return object.__new__(cls)
