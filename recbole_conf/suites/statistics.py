"""Means over repeats, and paired tests over users."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from recbole_conf.evaluator.keys import metric_of
from recbole_conf.suites.bootstrap import bootstrap_test
from recbole_conf.suites.jobs import Job
from recbole_conf.suites.worker import Summary

Done = Sequence[tuple[Job, Summary]]
ByUser = Mapping[str, float | list[float]]
LEVEL = 0.05
TEST_COLUMNS = [
    "dataset",
    "order",
    "metric",
    "model",
    "baseline",
    "users",
    "difference",
    "lower",
    "upper",
    "p",
    "p_holm",
]


def results(done: Done) -> pd.DataFrame:
    rows = [
        (job.dataset, job.model, job.repeat, metric, value, job.order)
        for job, summary in done
        for metric, value in summary["result"]["test"].items()
    ]
    return pd.DataFrame(rows, columns=["dataset", "model", "repeat", "metric", "value", "order"])


def paired_test(differences: np.ndarray) -> dict[str, object]:
    """The mean difference, its 95% interval and Student's p."""
    mean = float(differences.mean())
    if len(differences) < 2:
        lower, upper, p = -np.inf, np.inf, 1.0
    elif np.ptp(differences) < 1e-12:
        lower, upper, p = mean, mean, float(abs(mean) < 1e-12)
    else:
        test = stats.ttest_1samp(differences, 0)
        (lower, upper), p = test.confidence_interval(), test.pvalue
    return {"users": len(differences), "difference": mean, "lower": lower, "upper": upper, "p": p}


def holm(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def verdict_of(test: pd.Series) -> str:
    """Of a row of `against_baseline`."""
    if not test.p_holm < LEVEL:
        return "not significant"
    return "better" if (test.difference > 0) == metric_of(test.metric).greater_is_better else "worse"


def against_baseline(done: Done, baseline: str) -> pd.DataFrame:
    """Each user's difference is averaged over the repeats first, since those share their users.

    Holm's correction is over the models of one dataset, order and metric.
    """
    rows: list[dict[str, object]] = []
    for key, pairs in _pairs(done, baseline, "users").items():
        gaps = pd.concat([pd.Series(own) - pd.Series(theirs) for own, theirs in pairs], axis=1)
        rows.append(
            dict(zip(TEST_COLUMNS, key, strict=False)) | paired_test(gaps.mean(axis=1).dropna().to_numpy())
        )
    for key, pairs in _pairs(done, baseline, "sums").items():
        sums = [(pd.DataFrame(own).T, pd.DataFrame(theirs).T) for own, theirs in pairs]
        rows.append({**dict(zip(TEST_COLUMNS, key, strict=False)), **bootstrap_test(sums)})
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    return tests.assign(p_holm=tests.groupby(TEST_COLUMNS[:3]).p.transform(lambda p: holm(p.to_numpy(float))))


def _pairs(
    done: Done, baseline: str, part: Literal["users", "sums"]
) -> dict[tuple[str, ...], list[tuple[ByUser, ByUser]]]:
    """For each test, that part of the model's summary and of the baseline's, in each repeat.

    Where `baseline` lacks a dataset or a metric, the first model that has it stands in.
    """
    parts = {(job.dataset, job.repeat, job.model): summary[part] for job, summary in done}
    bases: dict[tuple[str, str], str] = {}
    for job, summary in sorted(done, key=lambda pair: pair[0].model != baseline):
        for metric in summary[part]:
            bases.setdefault((job.dataset, metric), job.model)
    pairs: dict[tuple[str, ...], list[tuple[ByUser, ByUser]]] = {}
    for job, summary in done:
        for metric, own in summary[part].items():
            base = bases[job.dataset, metric]
            theirs = parts.get((job.dataset, job.repeat, base), {}).get(metric)
            if job.model != base and own and theirs:
                pairs.setdefault((job.dataset, job.order, metric, job.model, base), []).append((own, theirs))
    return pairs
