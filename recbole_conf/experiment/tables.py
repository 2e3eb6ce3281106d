"""A suite's tables, as rows of text."""

from collections.abc import Sequence

import pandas as pd

from recbole_conf.experiment.jobs import Job
from recbole_conf.experiment.suite import Suite
from recbole_conf.metrics.keys import metric_of
from recbole_conf.report.markup import TextTable

_ORDERS = {"random": "random splits", "time": "in time order", "forecast": "forecast"}
_USUAL = (
    "rmse",
    "nll",
    "ece",
    "ndcg@{k}",
    "recall@{k}",
    "raw_ece@{k}",
    "ece@{k}",
    "stated_ratio@{k}",
    "brier_skill@{k}",
    "baseline_brier_skill@{k}",
)


def mean_and_spread(values: pd.Series, digits: int = 4) -> str:
    if values.empty:
        return "-"
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")


def suite_tables(
    suite: Suite, runs: Sequence[tuple[Job, str]], results: pd.DataFrame, tests: pd.DataFrame
) -> list[TextTable]:
    """`runs` has each job with the cause of its failure, or an empty one."""
    tables = []
    for dataset, order in dict.fromkeys((job.dataset, job.order) for job, _ in runs):
        own = [(job, cause) for job, cause in runs if (job.dataset, job.order) == (dataset, order)]
        found = results[(results.dataset == dataset) & (results.order == order)]
        wanted = [key.lower().format(k=max(own[0][0].values["topk"])) for key in suite.show or _USUAL]
        metrics, rows = [key for key in wanted if suite.show or key in set(found.metric)], []
        for model in dict.fromkeys(job.model for job, _ in own):
            causes = [cause for job, cause in own if job.model == model]
            count = f"{causes.count('')}" + (f" ({sum(map(bool, causes))} failed)" if any(causes) else "")
            values = found[found.model == model]
            rows.append(
                [model, count, *(mean_and_spread(values.value[values.metric == key]) for key in metrics)]
            )
        title = f"{dataset}, {_ORDERS[order]}"
        tables.append(
            TextTable(f"{title}: mean and standard deviation over runs", ["Model", "Runs", *metrics], rows)
        )

        tested = tests[(tests.dataset == dataset) & (tests.order == order)]
        pooled = [key for key in tested.metric.unique() if metric_of(key).is_about_confidence]
        for metric in [key for key in metrics if key in set(tested.metric) - set(pooled)][:1] + pooled:
            of_metric = tested[tested.metric == metric]
            rows = [_test_row(test, metric) for test in of_metric.itertuples()]
            subject = metric if metric in pooled else f"each user's {metric}"
            header = ["Model", "Users", "Difference", "95% interval", "p (Holm)", "Verdict"]
            tables.append(TextTable(f"{title}: {subject} against {of_metric.baseline.iloc[0]}", header, rows))
    if failed := [[job.dataset, job.model, str(job.repeat), cause] for job, cause in runs if cause]:
        tables.insert(0, TextTable("Failed runs", ["Dataset", "Model", "Repeat", "Cause"], failed))
    return tables


def _test_row(test: pd.Series, metric: str) -> list[str]:
    better = (test.difference > 0) == metric_of(metric).greater_is_better
    verdict = "not significant" if test.p_holm >= 0.05 else "better" if better else "worse"
    interval, p = (
        f"{test.lower:+.4f} to {test.upper:+.4f}",
        f"{test.p_holm:.4f}" if test.p_holm >= 1e-4 else "< 0.0001",
    )
    return [test.model, str(test.users), f"{test.difference:+.4f}", interval, p, verdict]
