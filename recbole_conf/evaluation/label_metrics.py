"""RecBole's metrics of labelled rows: does the model tell the liked held-out rows from the others?"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from recbole_conf.metrics import keys
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.splitting.folds import Fold


def label_metrics(recommender: CalibratedRecommender, fold: Fold, names: Collection[str]) -> dict[str, float]:
    """A row is liked if its rating reaches the fold's threshold."""
    if not names or not len(rows := fold.outcomes.rated):
        return {}
    users, places = np.unique(rows.users, return_inverse=True)
    found = replace(recommender, calibrators={}).predict(fold.history.queries(users), places, rows.items)
    is_scored = ~np.isnan(found["score"])
    scores = found["score"][is_scored].astype(float)
    arrays = {"label": rows.is_hit(fold.threshold)[is_scored], "score": scores}
    if not recommender.ratings:  # whose raw confidence is of another event
        are_chances = ((scores >= 0) & (scores <= 1)).all()
        arrays["chance"] = scores if are_chances else found["raw_confidence"][is_scored]
    values = {
        metric.name: metric.function(*(arrays[need] for need in metric.needs))
        for metric in map(keys.metric_of, names)
        if metric.function and arrays.keys() >= set(metric.needs)
    }
    return {name: value for name, value in values.items() if value is not None}
