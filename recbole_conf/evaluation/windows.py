"""A forecast's windows side by side, so that a drift shows."""

from collections.abc import Sequence

import numpy as np

from recbole_conf.core.arrays import Columns
from recbole_conf.core.clock import date_of
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.evidence import with_confidences
from recbole_conf.evaluation.verdict import overall_agreement
from recbole_conf.metrics.agreement import as_rates
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Fold


def spare_places(gathered: Sequence[Columns], calibration: Calibration, settings: Settings) -> Columns:
    """The `user`, `confidence` and `hit` of the lists that `gather_lists` found, cut to the test lists' length."""
    if not gathered or not gathered[0]["hit"].size or not calibration.of_lists:
        return {}
    lists = with_confidences(gathered[0], calibration, settings)
    places = np.nonzero(lists.confidence[:, : max(settings.evaluation.topk)] >= 0)
    return {"user": places[0], "confidence": lists.confidence[places], "hit": lists.is_hit[places]}


def window_series(folds: Sequence[Fold], places: Sequence[Columns]) -> dict[str, object]:
    """The `sizes` of every window, and the `rates` of those whose `places` have a confidence."""
    starts = [date_of(fold.history.as_of or 0) for fold in folds]
    sizes = [
        {
            "after": start,
            "known_users": len(fold.asked_users),
            "active_users": len(fold.users),
            "relevant_pairs": int(fold.n_wanted.sum()),
        }
        for start, fold in zip(starts, folds, strict=True)
    ]
    agreements = [one for one in map(overall_agreement, starts, places) if one]
    return {"sizes": sizes, "rates": as_rates(agreements) if agreements else None}
