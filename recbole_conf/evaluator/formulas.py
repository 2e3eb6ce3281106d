"""Confidence metrics as functions of arrays. A metric that the data leave undefined is None."""

import numpy as np
import pandas as pd


def reliability(
    confidence: np.ndarray, outcome: np.ndarray, bins: int = 15
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean confidence, the rate of the outcome and the count, in bins of equal count.

    Rows of equal confidence share their mean outcome, so that their order does not matter.
    """
    values, group, counts = np.unique(confidence, return_inverse=True, return_counts=True)
    rates = np.bincount(group, outcome) / counts
    bins = min(bins, len(confidence))
    sizes = len(confidence) // bins + (np.arange(bins) < len(confidence) % bins)
    starts = np.cumsum(sizes) - sizes
    stated, observed = (np.add.reduceat(np.repeat(v, counts), starts) / sizes for v in (values, rates))
    return stated, observed, sizes


def equal_width_bins(confidence: np.ndarray, outcome: np.ndarray) -> list[dict[str, float]]:
    """For each tenth of 0..1 that holds any: its bounds, count, mean confidence and rate of the outcome."""
    tenths = np.minimum(np.floor(confidence * 10), 9)
    return [
        {
            "low": tenth / 10,
            "high": (tenth + 1) / 10,
            "count": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "hit_rate": float(outcome[inside].mean()),
        }
        for tenth in range(10)
        if (inside := tenths == tenth).any()
    ]


def ece(confidence: np.ndarray, outcome: np.ndarray) -> float | None:
    """Expected calibration error: the mean gap between confidence and outcome over 15 bins."""
    if not len(confidence):
        return None
    stated, observed, sizes = reliability(confidence, outcome)
    return float(np.average(np.abs(stated - observed), weights=sizes))


def stated_ratio(confidence: np.ndarray, outcome: np.ndarray) -> float | None:
    """The hits that the confidences foretell, over those that came."""
    return float(confidence.sum() / outcome.sum()) if outcome.any() else None


def brier(confidence: np.ndarray, outcome: np.ndarray) -> float | None:
    return float(np.mean((confidence - outcome) ** 2)) if len(outcome) else None


def log_loss(chance: np.ndarray, outcome: np.ndarray) -> float | None:
    """As in RecBole, no chance counts as nearer than 1e-15 to 0 or to 1."""
    of_outcome = np.where(outcome, chance, 1 - chance)
    return float(-np.log(np.maximum(of_outcome, 1e-15)).mean()) if len(outcome) else None


def brier_skill(confidence: np.ndarray, outcome: np.ndarray) -> float | None:
    """1 - Brier score / the Brier score of always stating the outcome's rate."""
    if _constant(outcome) or (score := brier(confidence, outcome)) is None:
        return None
    return float(1 - score / np.var(outcome))


def conf_auc(confidence: np.ndarray, outcome: np.ndarray) -> float | None:
    """The chance that a hit has a higher confidence than a miss; ties count half."""
    if _constant(outcome):
        return None
    hits = int(outcome.sum())
    return float((_ranks(confidence)[outcome > 0].mean() - (hits + 1) / 2) / (len(outcome) - hits))


def risk_coverage(confidence: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """The mean loss of the 1, 2, ... n most confident rows. Rows of equal confidence share their mean loss."""
    _, group, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    return np.cumsum(np.repeat(np.bincount(group, loss) / counts, counts)) / np.arange(1, len(loss) + 1)


def graded_ndcg(gains: np.ndarray, best_gains: np.ndarray) -> float | None:
    """The mean over the users who have anything to gain. Both arrays are [users, k]."""
    discounts = 1 / np.log2(np.arange(gains.shape[1]) + 2)
    found, best = gains @ discounts, best_gains @ discounts
    return float(np.mean(found[best > 0] / best[best > 0])) if best.any() else None


def pearson(first: np.ndarray, second: np.ndarray) -> float | None:
    if _constant(first) or _constant(second):
        return None
    # Rescaled, since the variance of confidences such as 1e-200 would underflow.
    return float(np.corrcoef(first / np.abs(first).max(), second / np.abs(second).max())[0, 1])


def spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    return pearson(_ranks(first), _ranks(second))


def bpr_error(score: np.ndarray, rival_score: np.ndarray) -> np.ndarray:
    """softplus(s- - s+)."""
    return np.logaddexp(0, rival_score.astype(float) - score)


def _constant(values: np.ndarray) -> bool:
    return not len(values) or bool((values == values[0]).all())


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with the mean rank for ties."""
    return pd.Series(values).rank().to_numpy()
