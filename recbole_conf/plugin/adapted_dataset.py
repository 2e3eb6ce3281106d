"""Our dataset and its split, as RecBole's `create_dataset` and `data_preparation` use them."""

from typing import Any

from recbole.data.dataset import Dataset as StockDataset
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.data.interaction import cat_interactions

from recbole_conf.assembly import require_memory
from recbole_conf.backend import patches
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.knowledge_dataset import KnowledgeDataset
from recbole_conf.fitting.training import training_rows
from recbole_conf.pipeline.execute import prepare
from recbole_conf.pipeline.held_out_run import HeldOutRun
from recbole_conf.plugin.adapted_config import AdaptedConfig


class AdaptedDataset(Dataset):
    """All the rows, read and split as `recbole_conf.run` would.

    Attributes:
        run: The split and its folds.
        part: In what `build` returns: `train`, `valid` or `test`.
    """

    part: str | None = None

    def __init__(self, config: AdaptedConfig) -> None:
        with patches.quiet():
            run = prepare(config.setup())
        assert isinstance(run, HeldOutRun)
        require_memory(run.setup, run.split.train)
        self.__dict__.update(vars(run.dataset))
        self.run = run
        parts = [self.holding(events).inter_feat for events in run.split.parts.values()]
        self.inter_feat = cat_interactions(parts)

    def build(self) -> list[Dataset]:
        """The rows that the model may learn from, the validation rows and the test rows."""
        train = training_rows(self.run.setup, self.copy(self.run.dataset.inter_feat))
        parts: list[Any] = [train, self.holding(self.run.split.valid), self.holding(self.run.split.test)]
        for dataset, name in zip(parts, self.run.split.parts, strict=True):
            dataset.part = name
        return parts


class AdaptedKnowledgeDataset(AdaptedDataset, KnowledgeDataset):
    """The same, with a knowledge graph."""


def new_dataset(cls: type, config: Any = None, *_: Any, **__: Any) -> Any:
    """In place of the stock dataset's `__new__`: chooses our class for an adapted config."""
    if isinstance(config, AdaptedConfig) and cls in (StockDataset, KnowledgeBasedDataset):
        cls = AdaptedKnowledgeDataset if config["linked_items_only"] else AdaptedDataset
    return object.__new__(cls)
