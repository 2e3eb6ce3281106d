"""Which trainer fits which model."""

from typing import Any

from recbole_conf.trainer.compiled import CompiledTrainer
from recbole_conf.trainer.gibbs import GibbsTrainer
from recbole_conf.trainer.gradient import Trainer
from recbole_conf.trainer.knowledge import KGATTrainer, KGCLTrainer, KnowledgeTrainer, MKRTrainer
from recbole_conf.trainer.ordinal import OrdRecTrainer
from recbole_conf.trainer.stock import NCLTrainer, RaCTTrainer, RecVAETrainer

_TRAINERS: dict[str, type[Trainer]] = {
    "CBPMF": GibbsTrainer,
    "OrdRec": OrdRecTrainer,
    "RecVAE": RecVAETrainer,
    "NCL": NCLTrainer,
    "RaCT": RaCTTrainer,
    "KGAT": KGATTrainer,
    "KGCL": KGCLTrainer,
    "MKR": MKRTrainer,
    "MVIN": Trainer,
    "KnowledgeRecommender": KnowledgeTrainer,
}


def trainer_for(config: Any, model: Any) -> type[Trainer]:
    """The trainer of the model's class, or of the nearest base class that has one."""
    if CompiledTrainer.suits(config, model):
        return CompiledTrainer
    names = (base.__name__ for base in type(model).__mro__)
    return getattr(model, "trainer_class", None) or next(
        (_TRAINERS[n] for n in names if n in _TRAINERS), Trainer
    )
