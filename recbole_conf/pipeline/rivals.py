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
    for spec in (MODELS[name] for name in names if len(fold.users)):
        own = checked(spec.section({}), spec.defaults())
        rival = Setup(spec, replace(setup.settings, model=spec.name, of_model=own))
        training = Training(rival, window.dataset.configured(rival.config()), fold.history)
        ranking = rank(
            training.recommender(fold.event), fold, max(setup.settings.evaluation.topk), Subject.LISTS
        )
        found[spec.name] = list_metrics(ranking, fold, RIVAL_METRICS, setup.settings)
    return found


def held_out_rival_metrics(
    recommender: CalibratedRecommender, fold: Fold, settings: Settings
) -> dict[str, dict[str, float]]:
    """The accuracy of the most popular items, for the users and among the candidates that `recommender` gets."""
    fold = replace(fold, most_users=most) if (most := settings.evaluation.measured_users) else fold
    if not len(fold.users):
        return {}
    rival = replace(recommender, scorer=PopularityScorer(fold.history), ratings=None, calibrators={})
    ranking = rank(rival, fold, max(settings.evaluation.topk), Subject.LISTS)
    return {"MostPopular": list_metrics(ranking, fold, RIVAL_METRICS, settings)}
