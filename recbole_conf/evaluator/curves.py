"""The numbers behind the report's figures and tables, small enough to keep as JSON."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from recbole_conf.calibration.level import Tally, TrackRecord
from recbole_conf.data.arrays import Columns
from recbole_conf.data.clock import date_of
from recbole_conf.data.pairs import PairSet
from recbole_conf.evaluator.agreement import Rates, agreement_by, agreement_of, as_rates
from recbole_conf.evaluator.formulas import reliability, risk_coverage
from recbole_conf.task.folds import Fold

Series = list[list[float]]  # some arrays that belong together

_STAGES = {"raw": "raw_confidence", "calibrated": "confidence"}
_MOST_DOTS = 1000
_HITS_IN_A_GROUP = 30

_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.97, 0.995)


class AgainstError(TypedDict):
    bins: Series
    cubic: Series
    coefficients: list[float]
    rows: int
    sample: Series
    confidence_spread: Series
    error_spread: Series


class StageCurves(TypedDict):
    """Of the raw or of the calibrated confidence."""

    reliability: Series
    rates: Rates
    spread: Series
    quantiles: list[float]
    risk_coverage: Series
    error: AgainstError | None


class WindowSize(TypedDict):
    after: str
    known_users: int
    active_users: int
    relevant_pairs: int


class WindowSeries(TypedDict, total=False):
    sizes: list[WindowSize]
    rates: Rates | None


class Curves(TypedDict, total=False):
    """The contents of `curves.json`. `event` is `list` or `rating`."""

    event: str
    stages: dict[str, StageCurves]
    groups: dict[str, Rates]
    thresholds: list[dict[str, float]]
    windows: WindowSeries
    history: list[dict[str, float]]
    best_epoch: int
    valid_metric: str


def curves(event: str, rows: Columns, errors: Columns, train: PairSet) -> Curves:
    """`rows` has user, item, the confidences, `hit` and `loss`; `errors` has the confidences and `error`."""
    found: Curves = {"event": event, "stages": {}, "groups": {}}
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


def _shares(values: np.ndarray, top: float) -> Series:
    """The share of the values in each of 30 bins from the least to `top`, and the bins' edges."""
    bottom = float(values.min())
    counts, edges = np.histogram(values, 30, (bottom, max(float(top), bottom + 1e-6)))
    return _lists(counts / len(values), edges)


def _against_error(confidence: np.ndarray, error: np.ndarray) -> AgainstError | None:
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
    return AgainstError(
        bins=_lists(*bins),
        # A cubic can swing below 0, where no error lies.
        cubic=_lists(grid, cubic(grid).clip(error.min(), error.max())),
        coefficients=cubic.convert().coef.real.tolist(),
        rows=len(error),
        sample=[[float(f"{value:.5g}") for value in column[dots]] for column in (confidence, error)],
        confidence_spread=_shares(confidence, confidence.max()),
        error_spread=_shares(error, np.quantile(error, 0.995)),  # a few huge errors would flatten the rest
    )


def _lists(*arrays: np.ndarray) -> Series:
    return [array.tolist() for array in arrays]


def threshold_rows(lists: Columns) -> list[dict[str, float]]:
    """One row for no threshold, and one for each of a few round ones that follow the confidences."""
    if "confidence" not in lists or not (is_stated := ~np.isnan(lists["confidence"])).any():
        return []
    confidence, is_hit, users = (lists[name][is_stated] for name in ("confidence", "hit", "user"))
    everyone = np.count_nonzero(np.bincount(lists["user"]))
    rows: list[dict[str, float]] = []
    for threshold in _round_thresholds(confidence):
        shown = confidence >= threshold
        items = int(shown.sum())
        if not items or (rows and items == rows[-1]["items"]):
            continue
        served, hits = int(np.count_nonzero(np.bincount(users[shown]))), int(is_hit[shown].sum())
        rows.append(
            {
                "threshold": threshold,
                "users": served,
                "share_of_users": float(served / everyone),
                "items": items,
                "expected_hits": float(confidence[shown].sum(dtype=float)),
                "hits": hits,
                "precision": hits / items,
            }
        )
    return rows


def _round_thresholds(confidence: np.ndarray) -> list[float]:
    """With one significant digit, or two where the confidences lie close together."""
    quantiles = np.quantile(confidence, _QUANTILES)
    coarse, fine = ({float(f"{value:.{digits}g}") for value in quantiles} for digits in (1, 2))
    return sorted({0.0} | (coarse if len(coarse) >= 5 else fine))


def with_ranges(rows: Sequence[dict[str, float]], level: TrackRecord) -> list[dict[str, float]]:
    """Those of `threshold_rows`, with the `lower` and `upper` end of their hits' range, if the level gives one."""
    ranges = [level.expected_hits(row["expected_hits"], int(row["items"])) for row in rows]
    return [
        row if lower is None or upper is None else row | {"lower": lower, "upper": upper}
        for row, (_, lower, upper) in zip(rows, ranges, strict=True)
    ]


def window_series(folds: Sequence[Fold], tested: Sequence[Tally]) -> WindowSeries:
    """The `sizes` of the windows, and the `rates` of those that were tested."""
    sizes: list[WindowSize] = [
        {
            "after": date_of(fold.task.last_time),
            "known_users": len(fold.asked_users),
            "active_users": len(fold.users),
            "relevant_pairs": int(fold.n_wanted.sum()),
        }
        for fold in folds
    ]
    agreements = [agreement_of(date_of(tally.start), [tally]) for tally in tested]
    return {"sizes": sizes, "rates": as_rates(agreements) if agreements else None}
