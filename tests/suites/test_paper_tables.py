"""A suite's tables and figures, as they go into a paper."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import recbole_conf
from recbole_conf.report.comparison import comparison_page
from recbole_conf.report.paper_table import latex_document, markdown_document
from recbole_conf.suites import statistics
from recbole_conf.suites.contest import contests_of
from recbole_conf.suites.metric_table import metric_head
from recbole_conf.suites.tables import suite_tables

ODD = r'[<b>50%_&$x$|\end--"^~#{'


def tables_of(models, tests=(), events=None, failure=None):
    """`models` has each one's metrics in each repeat. A test is a metric, a model, its gain on A and a p."""
    ended = []
    for model, repeats in models.items():
        kind = (events or {}).get(model, "held_out")
        for repeat, metrics in enumerate(repeats):
            values = {"topk": [10], "interval_level": 0.9}
            job = SimpleNamespace(dataset="shop", model=model, repeat=repeat, order="random", values=values)
            result = {"test": metrics, "event": {"kind": kind, "sentence": f"It is {kind}."}, "refit": False}
            ended.append((job, {"result": result} if metrics else {"error": failure}))
    rows = [("shop", "random", key, model, "A", 50, gain, -1, 1, p / 2, p) for key, model, gain, p in tests]
    results = statistics.results([run for run in ended if "result" in run[1]])
    contests = contests_of(ended, results, pd.DataFrame(rows, columns=statistics.TEST_COLUMNS))
    return suite_tables(contests, pd.DataFrame(), None)


def marked(table, column):
    return ["*" * row[column].is_best + row[column].mark for row in table.rows]


def every_output(tables):
    return markdown_document(tables), latex_document(tables), comparison_page("suite", tables, [])


@pytest.mark.parametrize(
    ("key", "head"),
    [
        ("ndcg@10", "NDCG@10 ↑"),
        ("rmse", "RMSE ↓"),
        ("raw_ece@5", "Raw ECE@5 ↓"),
        ("baseline_brier_skill@10", "Baseline Brier skill@10 ↑"),
        ("stated_ratio@10", "Stated/observed@10 → 1"),
        ("coverage", "Interval coverage → 0.8"),
        ("novelty@10", "Novelty@10"),
    ],
)
def test_a_header_names_the_metric_and_its_direction(key, head):
    assert str(metric_head(key, 0.8)) == head


def test_bold_and_marks_follow_each_metrics_direction():
    keys = ("rmse", "ndcg@10", "stated_ratio@10")
    values = {"A": (0.9, 0.2, 0.7), "B": (0.8, 0.30001, 1.1), "C": (1.0, 0.30002, 1.4)}
    tests = [("rmse", "B", -0.1, 0.01), ("rmse", "C", 0.1, 0.01)]
    tests += [("ndcg@10", "B", 0.1, 0.04), ("ndcg@10", "C", 0.1, 0.06)]
    accuracy, confidence, of_ratings, of_lists = tables_of(
        {model: [dict(zip(keys, own, strict=True))] for model, own in values.items()}, tests
    )
    assert marked(accuracy, 1) == ["", "*†", "‡"] and marked(accuracy, 2) == ["", "*†", "*"]
    assert marked(confidence, 1) == ["", "*", ""]
    assert "RMSE against A" in of_ratings.title and "NDCG@10 against A" in of_lists.title
    assert "than A in RMSE, NDCG@10" in accuracy.caption and "†" not in confidence.caption
    markdown, latex, page = every_output([accuracy])
    assert "**0.8000**†" in markdown and "<b>0.8000</b><sup>†</sup>" in page
    assert re.search(r"\\toprule.*\\midrule.*\\textbf\{0.8000\}[^&]*\\dagger.*\\bottomrule", latex, re.DOTALL)


def test_only_several_runs_have_a_standard_deviation():
    first, second = {"ndcg@10": 0.1}, {"ndcg@10": 0.3}
    for text in every_output(tables_of({"A": [first], "B": [second]})):
        assert "one run" in text and not re.search(r"deviation|±|\\pm", text)
    _, table = tables_of({"A": [first, second], "B": [first, {}]}, failure="no memory")
    cells = [(runs.text, value.text, value.spread) for _, runs, value in table.rows]
    assert cells == [("2 of 2", "0.2000", "0.1414"), ("1 of 2", "0.1000", "")]


def test_confidences_in_different_events_are_named_and_not_compared():
    models = {model: [{"ece@10": ece}] for model, ece in {"A": 0.3, "B": 0.2, "C": 0.1}.items()}
    tests = [("ece@10", "B", -0.1, 0.01), ("ece@10", "C", -0.2, 0.01)]
    table, differences = tables_of(models, tests, events={"C": "next"})
    assert marked(table, 0) == ["a", "a", "b"] and marked(table, 1) == ["", "*†", ""]
    assert table.notes == ("(a) For A, B: It is held_out.", "(b) For C: It is next.")
    assert [row[-1].text for row in differences.rows] == ["better", "another event"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("file", ["tables.tex", "paper.tex"])
def test_the_tables_compile_alone_and_in_a_paper(file):
    keys = ("nll", "ece", "raw_ece@10", "ece@10", "stated_ratio@10", "baseline_brier_skill@10")
    repeats = [dict.fromkeys(keys, value) for value in (-0.1, -0.2)]
    models = {"A": repeats, ODD: [repeats[0], {}]}
    tables = tables_of(models, [("ece@10", ODD, 0.1, 0.00001)], failure=f"{ODD}\n\nand more " * 9)
    Path("tables.tex").write_text(latex_document(tables * 25))  # more floats than LaTeX holds by default
    Path("part.tex").write_text(latex_document(tables))
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{part}\typeout{The paper goes on.}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", file]
    ended = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert ended.returncode == 0, ended.stdout
    assert "The paper goes on." in ended.stdout if file == "paper.tex" else "Overfull" not in ended.stdout


def test_a_suite_describes_its_data_and_writes_its_figures(data, rows):
    suite = {"datasets": [{"name": str(data), "label": "<i>$\\oops$"}], "models": ["Pop"]}
    (sizes,) = (comparison := recbole_conf.benchmark(suite, "out")).datasets.itertuples()
    users, items = rows.user_id.nunique(), rows.item_id.nunique()
    assert (sizes.users, sizes.items, sizes.rows) == (users, items, len(rows))
    assert sizes.sparsity == pytest.approx(1 - len(rows) / (users * items))
    (file,) = Path("out/runs").glob("*.json")
    summary = json.loads(file.read_text())
    assert {"train": sizes.train, "valid": sizes.valid, "test": sizes.test} == summary["result"]["rows"]

    for name in ("2-gone-list-error-raw.pdf", "mine.pdf"):
        Path("out/figures", name).touch()
    assert recbole_conf.benchmark(suite, "out").tables == comparison.tables
    page = Path("out/comparison.html").read_text()
    linked = {Path("out", link) for link in re.findall(r'href="(figures/.*?)"', page)}
    assert "<i>" not in page and len(linked) == 6
    assert set(Path("out/figures").iterdir()) == linked | {Path("out/figures/mine.pdf")}
    assert all(pdf.startswith(b"%PDF") and b"/Type3" not in pdf for pdf in map(Path.read_bytes, linked))
