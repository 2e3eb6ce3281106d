"""A table of models by metrics, named as in papers, with the best in bold and the marks of the paired tests."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from recbole_conf.evaluator.keys import metric_of, prefix_in
from recbole_conf.report.paper_table import BETTER, WORSE, Cell, ColumnHead, PaperTable
from recbole_conf.suites.contest import Contest
from recbole_conf.suites.statistics import LEVEL, verdict_of

_ACRONYMS = {"rmse", "mae", "mrr", "ndcg", "map", "gauc", "auc", "nll", "crps", "ece", "aurc"}
_TITLES = {
    "graded_ndcg": "Graded NDCG",
    "logloss": "Log loss",
    "itemcoverage": "Item coverage",
    "averagepopularity": "Average popularity",
    "giniindex": "Gini index",
    "shannonentropy": "Shannon entropy",
    "tailpercentage": "Tail share",
    "stated_ratio": "Stated/observed",
    "conf_auc": "Confidence AUC",
    "coverage": "Interval coverage",
    "conf_error_pearson": "Pearson (conf., error)",
    "conf_error_spearman": "Spearman (conf., error)",
    "std_error_pearson": "Pearson (SD, error)",
}

_DIGITS = 4
_MARKS = {"better": BETTER, "worse": WORSE}
_STAGES = {
    "raw_": "Raw is the model's own confidence, before calibration.",
    "baseline_": "Baseline is a calibrator that sees only activity and rank.",
}


def metric_title(key: str) -> str:
    """`raw_ece@10` -> `Raw ECE@10`."""
    metric, (_, at, k) = metric_of(key), key.partition("@")
    if metric.own_class:
        title = metric.own_class.__name__
    elif metric.name in _ACRONYMS:
        title = metric.name.upper()
    else:
        title = _TITLES.get(metric.name, _in_words(metric.name))
    return f"{_in_words(prefix_in(key))}{title}{at}{k}"


def ideal_value(key: str, interval_level: float) -> float | None:
    """That of a metric which is best at neither end."""
    return {"stated_ratio": 1.0, "coverage": interval_level}.get(metric_of(key).name)


def metric_head(key: str, interval_level: float) -> ColumnHead:
    if (ideal := ideal_value(key, interval_level)) is not None:
        return ColumnHead(metric_title(key), f"→ {ideal:g}")
    return ColumnHead(metric_title(key), {True: "↑", False: "↓", None: ""}[metric_of(key).greater_is_better])


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def decimal(value: float, sign: str = "") -> str:
    """With a true minus, which a value that rounds to zero does not get."""
    return f"{round(value, _DIGITS) + 0.0:{sign}.{_DIGITS}f}".replace("-", "\N{MINUS SIGN}")


def metric_table(contest: Contest, subject: str, keys: Sequence[str], notes: tuple[str, ...]) -> PaperTable:
    header = [ColumnHead("Model", is_numeric=False)]
    columns = [[Cell(model, mark=contest.event_marks.get(model, "")) for model in contest.models]]
    if len(contest.done) < len(contest.runs):
        header.append(ColumnHead("Runs"))
        columns.append(_run_counts(contest))
    header += [metric_head(key, contest.first_job.values["interval_level"]) for key in keys]
    columns += [_column(contest, key) for key in keys]
    cells = [cell for column in columns for cell in column]
    caption = [
        _about_runs(contest, any(cell.spread for cell in cells)),
        *(["The best of a column is in bold."] if any(cell.is_best for cell in cells) else []),
        *_about_tests(contest, keys),
        *(words for prefix, words in _STAGES.items() if prefix in map(prefix_in, keys)),
    ]
    if not all(contest.are_comparable(contest.models[0], one, key) for one in contest.models for key in keys):
        caption.append("Confidences in a list are compared only between models of the same event.")
    rows = [list(row) for row in zip(*columns, strict=True)]
    return PaperTable(f"{contest.title}: {subject}", " ".join(caption), header, rows, notes)


def _run_counts(contest: Contest) -> list[Cell]:
    planned, done = (Counter(job.model for job, _ in runs) for runs in (contest.runs, contest.done))
    return [Cell(f"{done[model]} of {planned[model]}") for model in contest.models]


def _column(contest: Contest, key: str) -> list[Cell]:
    found = contest.results[contest.results.metric == key].dropna(subset="value")
    values = {model: found.value[found.model == model] for model in found.model.unique()}
    best = _best_models(contest, key, {model: own.mean() for model, own in values.items()})
    marks = {test.model: _MARKS.get(verdict_of(test), "") for test in _tests(contest, key).itertuples()}
    cells = {
        model: Cell(
            decimal(own.mean()),
            spread=decimal(own.std()) if len(own) > 1 else "",
            mark=marks.get(model, ""),
            is_best=model in best,
        )
        for model, own in values.items()
    }
    return [cells.get(model, Cell("\N{EN DASH}")) for model in contest.models]


def _best_models(contest: Contest, key: str, means: dict[str, float]) -> set[str]:
    """Values that print alike tie. A model that beats no other is not the best of anything."""
    ideal = ideal_value(key, contest.first_job.values["interval_level"])
    greater_is_better = metric_of(key).greater_is_better
    printed = {model: round(float(mean), _DIGITS) for model, mean in means.items()}
    if ideal is not None:
        losses = {model: round(abs(value - ideal), _DIGITS) for model, value in printed.items()}
    elif greater_is_better is not None:
        losses = {model: -value if greater_is_better else value for model, value in printed.items()}
    else:
        return set()
    best = set()
    for model, loss in losses.items():
        field = [losses[other] for other in losses if contest.are_comparable(model, other, key)]
        if loss == min(field) < max(field):
            best.add(model)
    return best


def _tests(contest: Contest, key: str) -> pd.DataFrame:
    tests = contest.tests[contest.tests.metric == key]
    return tests.loc[[contest.are_comparable(one.model, one.baseline, key) for one in tests.itertuples()]]


def _about_runs(contest: Contest, has_spread: bool) -> str:
    if not has_spread:
        return "On the test rows of one run."
    count = len(contest.runs) // len(contest.models)
    at_most = "up to " if len(contest.done) < len(contest.runs) else ""
    return f"Mean ± standard deviation on the test rows of {at_most}{count} runs."


def _about_tests(contest: Contest, keys: Sequence[str]) -> list[str]:
    """Which columns were tested, against whom and how, since no mark must not read as no difference."""
    tested: dict[tuple[str, str], list[str]] = {}
    for key in keys:
        if len(tests := _tests(contest, key)):
            method = "bootstrap over users" if metric_of(key).is_about_confidence else "t-test over users"
            tested.setdefault((tests.baseline.iloc[0], method), []).append(metric_title(key))
    if not tested:
        return []
    clauses = [
        f"than {baseline} in {', '.join(titles)} (paired {method})"
        for (baseline, method), titles in tested.items()
    ]
    sentences = [
        f"{BETTER} marks significantly better and {WORSE} worse {', and '.join(clauses)}, "
        f"at p < {LEVEL} after Holm's correction."
    ]
    for name in ("RMSE", "MAE"):
        if any(name in titles for titles in tested.values()):
            sentences.append(f"{name} is tested by each user's own {name}.")
    if sum(map(len, tested.values())) < len(keys):
        sentences.append("The other columns are not tested.")
    return sentences
