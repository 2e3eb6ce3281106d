"""The numbers behind the report's figures, small enough to keep as JSON."""

from typing import Any

import numpy as np

from recbole_conf.core.arrays import Columns
from recbole_conf.core.pairs import PairSet
from recbole_conf.metrics.agreement import Rates, agreement_by, as_rates
from recbole_conf.metrics.formulas import reliability, risk_coverage

_STAGES = {"raw": "raw_confidence", "calibrated": "confidence"}
_MOST_DOTS = 1000
_HITS_IN_A_GROUP = 30


def curves(event: str, rows: Columns, errors: Columns, train: PairSet) -> dict[str, Any]:
    """`rows` has user, item, the confidences, `hit` and `loss`; `errors` has the confidences and `error`."""
    found: dict[str, Any] = {"event": event, "stages": {}, "groups": {}}
    for stage, column in _STAGES.items():
        if column not in rows or not (stated := ~np.isnan(rows[column])).any():
            continue
        confidence, hit = rows[column][stated].astype(float), rows["hit"][stated].astype(float)
        users = rows["user"][stated]
        risks = risk_coverage(confidence, rows["loss"][stated])
        kept = np.unique(np.ceil(np.linspace(0.01, 1, 100) * len(risks)).astype(int).clip(1, len(risks)))
        found["stages"][stage] = {
            "reliability": _lists(*reliability(confidence, hit)[:2]),
            "rates": _by_confidence(confidence, hit, users, is_calibrated=stage == "calibrated"),
            "spread": _shares(confidence, confidence.max()),
            "quantiles": np.quantile(confidence, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist(),
            "risk_coverage": _lists(kept / len(risks), risks[kept - 1]),
            "error": _against_error(errors[column], errors["error"]) if column in errors else None,
        }
        sizes = {
            "activity": train.counts[users],
            "popularity": train.item_counts[rows["item"][stated]],
        }
        for name, size in sizes.items():  # the calibrated stage replaces the raw one
            found["groups"][name] = as_rates(agreement_by(size, np.ones(len(size)), confidence, hit, users))
    return found


def _by_confidence(confidence: np.ndarray, hit: np.ndarray, users: np.ndarray, is_calibrated: bool) -> Rates:
    """Most rows of sparse data are all but sure to miss, so calibrated groups expect equal numbers of hits."""
    count = int(np.clip(hit.sum() // _HITS_IN_A_GROUP, 3, 10))
    shares = confidence if is_calibrated else np.ones(len(hit))
    return as_rates(agreement_by(confidence, shares, confidence, hit, users, count=count))


def _shares(values: np.ndarray, top: float) -> list[list[float]]:
    """The share of the values in each of 30 bins from the least to `top`, and the bins' edges."""
    bottom = float(values.min())
    counts, edges = np.histogram(values, 30, (bottom, max(float(top), bottom + 1e-6)))
    return _lists(counts / len(values), edges)


def _against_error(confidence: np.ndarray, error: np.ndarray) -> dict[str, Any] | None:
    """The mean error in 20 bins, the least-squares cubic through all rows, and a fixed sample of the rows.

    These are the parts of Figures 8.1 to 8.8 of Pires (2026).
    """
    is_known = ~np.isnan(confidence)
    confidence, error = confidence[is_known].astype(float), error[is_known].astype(float)
    if len(np.unique(confidence.round(9))) < 4:
        return None
    cubic, _ = np.polynomial.Polynomial.fit(confidence, error, 3, full=True)
    bins = reliability(confidence, error, 20)[:2]
    grid = np.linspace(bins[0][0], bins[0][-1], 50)
    dots = np.random.default_rng(0).choice(len(error), min(len(error), _MOST_DOTS), replace=False)
    return {
        "bins": _lists(*bins),
        # A cubic can swing below 0, where no error lies.
        "cubic": _lists(grid, cubic(grid).clip(error.min(), error.max())),
        "coefficients": cubic.convert().coef.tolist(),
        "rows": len(error),
        "sample": [[float(f"{value:.5g}") for value in column[dots]] for column in (confidence, error)],
        "confidence_spread": _shares(confidence, confidence.max()),
        "error_spread": _shares(error, np.quantile(error, 0.995)),  # a few huge errors would flatten the rest
    }


def _lists(*arrays: np.ndarray) -> list[list[float]]:
    return [array.tolist() for array in arrays]
