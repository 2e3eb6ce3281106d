"""Differences in the Brier score and in ECE between two models, by a bootstrap over users.

Both metrics pool the places of all lists, so no user has a value alone. Each user has sums instead, from which the
metric of any resample follows.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_DRAWS, _AT_ONCE, _BINS = 2000, 100, 15


def user_sums(lists: pd.DataFrame, k: int) -> dict[str, dict[str, list[float]]]:
    """metric -> user -> their number of places, then the sums whose sizes add up to the metric.

    For ECE those are the gaps in each of its bins, which stay where they are for all lists.
    """
    lists = lists.dropna(subset="confidence").sort_values("confidence", kind="stable")
    if lists.empty:
        return {}
    users, ids = pd.factorize(lists.user_id)
    gaps, counts = (lists.confidence - lists.hit).to_numpy(), np.bincount(users)
    # Places of equal confidence lie in their bins in like shares, as in `formulas.reliability`.
    _, group, sizes = np.unique(lists.confidence, return_inverse=True, return_counts=True)
    ends = np.cumsum(sizes)
    edges = np.r_[0, np.cumsum(len(lists) // _BINS + (np.arange(_BINS) < len(lists) % _BINS))]
    shares = (
        np.diff(np.clip([ends - sizes, ends], *edges[n : n + 2]), axis=0)[0] / sizes for n in range(_BINS)
    )
    sums = {
        "brier": [np.bincount(users, gaps**2)],
        "ece": [np.bincount(users, gaps * share[group]) for share in shares],
    }
    return {
        f"{name}@{k}": dict(zip(ids, np.stack([counts, *columns], axis=1).tolist(), strict=True))
        for name, columns in sums.items()
    }


def bootstrap_test(repeats: Sequence[tuple[pd.DataFrame, pd.DataFrame]]) -> dict[str, float]:
    """The mean over repeats of the first's metric less the second's, its 95% interval and its p.

    Each frame has a row of sums for each user. One resample of the users serves both models and all repeats.
    """
    users = pd.Index(sorted({user for pair in repeats for sums in pair for user in sums.index}))
    tables = [[sums.reindex(users, fill_value=0).to_numpy(float) for sums in pair] for pair in repeats]

    def differences(counts: np.ndarray) -> np.ndarray:
        return np.mean([_metric(counts @ own) - _metric(counts @ other) for own, other in tables], axis=0)

    generator, even = np.random.default_rng(0), np.full(len(users), 1 / len(users))
    drawn = np.concatenate(
        [differences(generator.multinomial(len(users), even, _AT_ONCE)) for _ in range(_DRAWS // _AT_ONCE)]
    )
    lower, upper = np.quantile(drawn, [0.025, 0.975])
    rarer_side = min((drawn <= 0).sum(), (drawn >= 0).sum())
    return {
        "users": len(users),
        "difference": float(differences(np.ones((1, len(users))))[0]),
        "lower": lower,
        "upper": upper,
        "p": min(1.0, 2 * (rarer_side + 1) / (_DRAWS + 1)),
    }


def _metric(totals: np.ndarray) -> np.ndarray:
    return np.abs(totals[:, 1:]).sum(axis=1) / np.maximum(totals[:, 0], 1)
