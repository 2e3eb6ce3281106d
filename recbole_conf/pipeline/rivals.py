"""How the rules of thumb fare on the test rows."""

from dataclasses import replace

from recbole_conf.backend.event_log import Window
from recbole_conf.configure import Setup
from recbole_conf.evaluation.list_metrics import list_metrics
from recbole_conf.evaluation.ranking import rank
from recbole_conf.fitting.training import Training
from recbole_conf.metrics.catalogue import Subject
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.popular import PopularityScorer
from recbole_conf.registry.models import MODELS
from recbole_conf.settings.checking import checked
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Fold

RIVAL_METRICS = ("ndcg", "recall", "precision")


def rival_metrics(setup: Setup, window: Window) -> dict[str, dict[str, float]]:
    """Each rival's accuracy. Where lists hold only new items, a user's most bought have none to give."""
    data = setup.settings.data
    names = ("RecentPop", "MostBought") if data.repeatable or data.event_kinds else ("RecentPop",)
    fold, found = replace(window.fold, asks_everyone=False), {}
    if not len(fold.users):
        return {}
    for spec in (MODELS[name] for name in names):
        own = checked(spec.section({}), spec.defaults())
        rival = Setup(spec, replace(setup.settings, model=spec.name, of_model=own))
        training = Training(rival, window.dataset.configured(rival.config()), fold.history)
        recommender = training.recommender(fold.event)
        found[spec.name] = _accuracy(recommender, fold, setup.settings)
    return found | most_popular_metrics(recommender, fold, setup.settings)


def most_popular_metrics(
    recommender: CalibratedRecommender, fold: Fold, settings: Settings
) -> dict[str, dict[str, float]]:
    """The accuracy of the most popular items, for the users and among the candidates that `recommender` gets."""
    if not len(fold.users):
        return {}
    rival = replace(recommender, scorer=PopularityScorer(fold.history), ratings=None, calibrators={})
    return {"MostPopular": _accuracy(rival, fold, settings)}


def _accuracy(rival: CalibratedRecommender, fold: Fold, settings: Settings) -> dict[str, float]:
    return list_metrics(
        rank(rival, fold, max(settings.evaluation.topk), Subject.LISTS), fold, RIVAL_METRICS, settings
    )
