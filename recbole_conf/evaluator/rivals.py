"""How the rules of thumb fare on the test rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.special import stdtrit

from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.config.checking import checked
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.data import Data
from recbole_conf.data.events import Events, Queries
from recbole_conf.evaluator.agreement import Lead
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


def against_rivals(
    tested: CalibratedScorer, lists: Columns, data: Data, fold: Fold
) -> tuple[dict[str, dict[str, float]], Lead | None]:
    """Each rival's accuracy, for the users and among the candidates that `tested` got its `lists` for."""
    fold, settings, scorers = fold.for_accuracy(), fold.task.settings, {}
    if not len(fold.users):
        return {}, None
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
    metrics = {
        name: list_metrics(ranking, fold, RIVAL_METRICS, settings) for name, ranking in rankings.items()
    }
    return metrics, _lead(lists, {name: ranking.lists for name, ranking in rankings.items()}, fold)


def _lead(lists: Columns, rivals: Mapping[str, Columns], fold: Fold) -> Lead | None:
    if len(fold.users) < 2:
        return None
    k = max(fold.task.settings.evaluation.topk)
    discounts = 1 / np.log2(np.arange(k) + 2)
    best = np.cumsum(discounts)[np.minimum(fold.n_wanted[fold.users], k) - 1]

    def ndcg(places: Columns) -> np.ndarray:
        gains = np.bincount(places["user"], places["hit"] * discounts[places["rank"] - 1], len(fold.n_wanted))
        return gains[fold.users] / best

    rival = max(rivals, key=lambda name: ndcg(rivals[name]).sum())
    leads = ndcg(lists) - ndcg(rivals[rival])
    mean, margin = leads.mean(), stdtrit(len(leads) - 1, 0.975) * leads.std(ddof=1) / np.sqrt(len(leads))
    return Lead(
        rival=rival,
        metric=f"ndcg@{k}",
        difference=float(mean),
        lower=float(mean - margin),
        upper=float(mean + margin),
    )
