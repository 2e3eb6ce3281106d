"""What the lists would have been, had only the items above some confidence been shown."""

import numpy as np

from recbole_conf.core.arrays import Columns

_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.97, 0.995)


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
