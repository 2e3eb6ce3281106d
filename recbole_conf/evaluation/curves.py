"""The numbers behind the report's figures, small enough to keep as JSON."""

from typing import Any

import numpy as np

from recbole_conf.core.pairs import PairSet
from recbole_conf.metrics.formulas import reliability, risk_coverage

Columns = dict[str, np.ndarray]
_STAGES = {"raw": "raw_confidence", "calibrated": "confidence"}


def curves(event: str, rows: Columns, errors: Columns, train: PairSet) -> dict[str, Any]:
    """`rows` has user, item, the confidences, `hit` and `loss`; `errors` has the confidences and `error`."""
    found: dict[str, Any] = {"event": event, "stages": {}, "groups": {}}
    for stage, column in _STAGES.items():
        if column not in rows or not (stated := ~np.isnan(rows[column])).any():
            continue
        confidence, hit = rows[column][stated], rows["hit"][stated].astype(float)
        risks = risk_coverage(confidence, rows["loss"][stated])
        kept = np.unique(np.ceil(np.linspace(0.01, 1, 100) * len(risks)).astype(int).clip(1, len(risks)))
        found["stages"][stage] = {
            "reliability": _lists(*reliability(confidence, hit)[:2]),
            "histogram": (np.histogram(confidence, 25, (0, 1))[0] / len(confidence)).tolist(),
            "quantiles": np.quantile(confidence, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist(),
            "risk_coverage": _lists(kept / len(risks), risks[kept - 1]),
            "error": _against_error(errors[column], errors["error"]) if column in errors else None,
        }
        sizes = {
            "activity": train.counts[rows["user"][stated]],
            "popularity": train.item_counts[rows["item"][stated]],
        }
        for name, size in sizes.items():  # the calibrated stage replaces the raw one
            middle, means, _ = reliability(size, confidence, 5)
            found["groups"][name] = _lists(middle, means, reliability(size, hit, 5)[1])
    return found


def _against_error(confidence: np.ndarray, error: np.ndarray) -> dict[str, Any] | None:
    """The mean error in 20 bins, and the least-squares cubic through all rows (Pires 2026, chapter 8)."""
    confidence, error = confidence[~np.isnan(confidence)], error[~np.isnan(confidence)]
    if len(np.unique(confidence.round(9))) < 4:
        return None
    cubic, _ = np.polynomial.Polynomial.fit(confidence, error, 3, full=True)
    bins = reliability(confidence, error, 20)[:2]
    grid = np.linspace(bins[0][0], bins[0][-1], 50)
    return {
        "bins": _lists(*bins),
        "cubic": _lists(grid, cubic(grid)),
        "coefficients": cubic.convert().coef.tolist(),
    }


def _lists(*arrays: np.ndarray) -> list[list[float]]:
    return [array.tolist() for array in arrays]
