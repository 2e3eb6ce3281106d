"""How the rules of thumb fare in a forecast's test window."""

from dataclasses import replace

from recbole_conf.backend.event_log import Window
from recbole_conf.configure import Setup
from recbole_conf.evaluation.list_metrics import list_metrics
from recbole_conf.evaluation.ranking import rank
from recbole_conf.fitting.training import Training
from recbole_conf.metrics.catalogue import Subject
from recbole_conf.registry.models import MODELS
from recbole_conf.settings.checking import checked

RIVAL_METRICS = ("ndcg", "recall", "precision")


def rival_metrics(setup: Setup, window: Window) -> dict[str, dict[str, float]]:
    """Each rival's accuracy. Where lists hold only new items, a user's most bought have none to give."""
    data = setup.settings.data
    names = ("RecentPop", "MostBought") if data.repeatable or data.event_kinds else ("RecentPop",)
    fold, found = replace(window.fold, asks_everyone=False), {}
    for spec in (MODELS[name] for name in names if len(fold.users)):
        own = checked(spec.section({}), spec.defaults())
        rival = Setup(spec, replace(setup.settings, model=spec.name, of_model=own))
        training = Training(rival, window.dataset.configured(rival.config()), fold.history)
        ranking = rank(
            training.recommender(fold.event), fold, max(setup.settings.evaluation.topk), Subject.LISTS
        )
        found[spec.name] = list_metrics(ranking, fold, RIVAL_METRICS, setup.settings)
    return found
