"""How the rules of thumb fare on the test rows."""

from dataclasses import replace

import torch

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.config.checking import checked
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Places
from recbole_conf.data.data import Data
from recbole_conf.data.events import Events, Queries
from recbole_conf.evaluator.catalogue import Subject
from recbole_conf.evaluator.list_metrics import list_metrics, rank
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.models import MODELS
from recbole_conf.task.folds import Fold
from recbole_conf.trainer.models import Single

RIVAL_METRICS = ("ndcg", "recall", "precision")


class PopularityScorer(Scorer):
    """Scores an item by its number of users, whoever asks."""

    def __init__(self, history: Events) -> None:
        self.counts = torch.tensor(history.pairs.item_counts, dtype=torch.float32)
        self.counts[0] = -torch.inf

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        return Scores(self.counts.repeat(len(queries), 1))


def rival_metrics(
    tested: CalibratedScorer, data: Data, fold: Fold, settings: Settings
) -> dict[str, dict[str, float]]:
    """Each rival's accuracy, for the users and among the candidates that `tested` gets."""
    fold, scorers = fold.for_accuracy(), {}
    if not len(fold.users):
        return {}
    for spec in (MODELS[name] for name in fold.task.rivals):
        own = checked(spec.section({}), spec.defaults())
        setup = Setup(spec, replace(settings, model=spec.name, of_model=own))
        rival = Single.untrained(setup, replace(data, dataset=data.dataset.configured(setup.config())))
        scorers[spec.name] = rival.scorer(data.events, fold.task, tested.items, of_histories=False)
    scorers["MostPopular"] = PopularityScorer(fold.history)
    rankings = {
        name: rank(
            CalibratedScorer(scorer, fold.task, tested.items),
            fold,
            max(settings.evaluation.topk),
            Subject.LISTS,
        )
        for name, scorer in scorers.items()
    }
    return {name: list_metrics(ranking, fold, RIVAL_METRICS, settings) for name, ranking in rankings.items()}
