"""Which tables a suite has, and in what order."""

from collections.abc import Iterator, Sequence

import pandas as pd

from recbole_conf.evaluator.keys import metric_of
from recbole_conf.report.paper_table import Cell, ColumnHead, PaperTable
from recbole_conf.suites.contest import Contest
from recbole_conf.suites.metric_table import decimal, metric_table, metric_title
from recbole_conf.suites.statistics import LEVEL, Done, verdict_of
from recbole_conf.suites.worker import PARTS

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

_COLUMNS = ["dataset", "repeat", "order", "users", "items", "rows", "sparsity", *PARTS]


def suite_tables(
    contests: Sequence[Contest], sizes: pd.DataFrame, show: Sequence[str] | None
) -> list[PaperTable]:
    tables = [dataset_table(sizes)] if len(sizes) else []
    for contest in contests:
        wanted = [key.lower().format(k=max(contest.first_job.values["topk"])) for key in show or _USUAL]
        keys = [key for key in wanted if show or key in set(contest.results.metric)]
        if contest.done:
            tables += [*_metric_tables(contest, keys), *_difference_tables(contest, keys)]
    failed = [
        [Cell(job.dataset), Cell(job.model), Cell(str(job.repeat)), Cell(summary["error"])]
        for contest in contests
        for job, summary in contest.runs
        if "error" in summary
    ]
    if failed:
        header = [ColumnHead(name, is_numeric=False) for name in ("Dataset", "Model", "Repeat", "Cause")]
        tables.insert(0, PaperTable("Failed runs", "The other tables leave them out.", header, failed))
    return tables


def _metric_tables(contest: Contest, keys: Sequence[str]) -> Iterator[PaperTable]:
    confidence = [key for key in keys if metric_of(key).is_about_confidence]
    if accuracy := [key for key in keys if key not in confidence]:
        needs_notes = contest.event_marks or not confidence
        yield metric_table(contest, "accuracy", accuracy, contest.event_notes() if needs_notes else ())
    if confidence:
        yield metric_table(contest, "confidence", confidence, contest.event_notes())


def _difference_tables(contest: Contest, keys: Sequence[str]) -> Iterator[PaperTable]:
    """For the first metric of ratings and of lists that a user has alone, and for those that pool all lists."""
    tested = contest.tests.metric.unique()
    pooled = [key for key in tested if metric_of(key).is_about_confidence]
    header = [
        ColumnHead("Model", is_numeric=False),
        *map(ColumnHead, ("Users", "Difference", "95% interval", "p (Holm)")),
        ColumnHead("Verdict", is_numeric=False),
    ]
    first_of_kind: dict[bool, str] = {}
    for key in (key for key in keys if key in tested and key not in pooled):
        first_of_kind.setdefault(metric_of(key).needs_ratings, key)
    for key in [*first_of_kind.values(), *pooled]:
        tests = contest.tests[contest.tests.metric == key]
        baseline = tests.baseline.iloc[0]
        subject = metric_title(key) if key in pooled else f"each user's {metric_title(key)}"
        caption = (
            f"Each model minus {baseline}, by a paired {'bootstrap' if key in pooled else 't-test'} over users. "
            f"The verdict is at p < {LEVEL} after Holm's correction; the intervals are not corrected."
        )
        if key in pooled:
            caption += (
                " Fewer hits lower this figure by themselves, so it does not say which model ranks better."
            )
        rows = [_difference_row(contest, test) for test in tests.itertuples()]
        yield PaperTable(f"{contest.title}: {subject} against {baseline}", caption, header, rows)


def _difference_row(contest: Contest, test: pd.Series) -> list[Cell]:
    is_comparable = contest.are_comparable(test.model, test.baseline, test.metric)
    texts = (
        test.model,
        f"{test.users:,}",
        decimal(test.difference, "+"),
        f"{decimal(test.lower, '+')} to {decimal(test.upper, '+')}",
        decimal(test.p_holm) if test.p_holm >= 1e-4 else "< 0.0001",
        verdict_of(test) if is_comparable else "another event",
    )
    return list(map(Cell, texts))


def dataset_sizes(done: Done) -> pd.DataFrame:
    """Each dataset in its first finished repeat. One in time order counts only where there is no other."""
    rows: dict[str, dict[str, object]] = {job.dataset: {} for job, _ in done}
    for job, summary in sorted(done, key=lambda pair: pair[0].order == "time"):
        if not rows[job.dataset]:
            rows[job.dataset] = {"dataset": job.dataset, "repeat": job.repeat, "order": job.order}
            rows[job.dataset] |= summary["sizes"]
    return pd.DataFrame(list(rows.values()), columns=_COLUMNS)


def dataset_table(sizes: pd.DataFrame) -> PaperTable:
    names = ("Users", "Items", "Interactions", "Sparsity", "Training", "Validation", "Test")
    rows = [
        [
            Cell(one["dataset"]),
            *(Cell(f"{one[count]:,}") for count in ("users", "items", "rows")),
            Cell(f"{one['sparsity']:.6f}"),
            *(Cell(f"{one[part]:,} ({one[part] / one['rows']:.1%})") for part in PARTS),
        ]
        for one in sizes.to_dict("records")
    ]
    caption = (
        "After filtering, as split for one repeat. "
        "Sparsity is the share of all pairs of a user and an item that have no interaction."
    )
    notes = []
    if forecasts := sizes.dataset[sizes.order == "forecast"].tolist():
        notes.append(
            f"For {', '.join(forecasts)}: The test rows are a forecast's last window, "
            "and the validation rows are the windows that it is calibrated on."
        )
    header = [ColumnHead("Dataset", is_numeric=False), *map(ColumnHead, names)]
    return PaperTable("Datasets", caption, header, rows, tuple(notes))
