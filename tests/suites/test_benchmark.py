import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from scipy import stats
from support import ROOT, made_up_log, pairs, parts

from recbole_conf.cli import main
from recbole_conf.config.files import names_in
from recbole_conf.suites import statistics
from recbole_conf.suites.jobs import jobs_of
from recbole_conf.suites.suite import read_suite
from recbole_conf.suites.worker import run_job

ODD = r"<b>50%_&$x$|\end"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "no_proxy": "*"}


@pytest.fixture
def suite(data):
    def write(**changes):
        models = ["UAMF", {"name": "UAMF", "label": ODD}, "Pop", "MF"]
        values = {
            "datasets": [str(data)],
            "models": models,
            "repeats": 3,
            "settings": {"epochs": 3},
        } | changes
        Path("suite.yaml").write_text(yaml.safe_dump({k: v for k, v in values.items() if v is not None}))
        return "suite.yaml"

    return write


def table(folder, name):
    return pd.read_csv(f"{folder}/{name}.tsv", sep="\t")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_outputs_and_running_again(suite, data, run, capsys):
    assert main(["benchmark", suite(), "--output_dir=out"]) == 0
    results, runs, tests = (table("out", name) for name in ("results", "runs", "tests"))
    assert list(results) == ["dataset", "model", "repeat", "metric", "value"]
    assert runs[runs.model == "Pop"].order.tolist() == ["time", "random", "random"]
    assert len({Path("out", f, "split/test.tsv").read_bytes() for f in runs.folder}) == 3
    ndcg = results[(results.model == "Pop") & (results.metric == "ndcg@10")].value.to_numpy()
    assert ndcg[1] == pytest.approx(run("Pop", seed=2021).metrics["ndcg@10"])
    printed = re.sub("[*†‡]", "", capsys.readouterr().out)
    assert f"{ndcg[1:].mean():.4f} ± {ndcg[1:].std(ddof=1):.4f}" in printed

    assert (tests[tests.model == ODD].p_holm == 1).all() and len(tests[tests.model == ODD]) == 16
    means = results[(results.metric == "ndcg@10") & (results["repeat"] > 0)].groupby("model").value.mean()
    test = tests.query("model == 'Pop' and metric == 'ndcg@10' and order == 'random'").iloc[0]
    assert (test.users, test.difference) == (60, pytest.approx(means["Pop"] - means["UAMF"]))
    page = Path("out/comparison.html").read_text()
    assert "<b>50" not in page and page.count("&lt;b&gt;50%_&amp;$x$") > 4
    assert page.count("<svg") == 11  # MF's raw confidence is constant, so no error is drawn against it
    assert r"50\%\_\&\$x\$\textbar{}\textbackslash{}end" in Path("out/tables.tex").read_text()

    def finished(**changes):
        return sum(
            job.folder.exists() for job in jobs_of(read_suite(suite(**changes)), Path("out").absolute())
        )

    assert main(["benchmark", suite(), "--output_dir=out"]) == 0
    assert "12 are already finished" in capsys.readouterr().err
    assert finished(models=["Pop", {"name": "MF", "settings": {"reg_weight": 1}}]) == 3
    data.write_text(data.read_text() + "u1\tnew\t3\t5\n")
    assert finished() == 0


def test_one_job_two_jobs_and_a_cluster_agree(suite):
    name = suite(repeats=2, models=["UAMF", "CBPMF", "BPR"])
    for jobs in (1, 2):
        assert main(["benchmark", name, f"--output_dir=jobs{jobs}", f"--jobs={jobs}"]) == 0
    local = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        "--scheduler-file=dask.json",
    ]
    worker = ["worker", "--nthreads=1", "--no-nanny"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port=0"], worker, worker):
            process = subprocess.Popen([sys.executable, "-m", "dask", *role, *local], env=ENVIRONMENT)
            stack.callback(lambda process=process: (process.kill(), process.wait()))
        wait_for(lambda: Path("dask.json").exists() and Path("dask.json").read_text().rstrip().endswith("}"))
        address = json.loads(Path("dask.json").read_text())["address"]
        assert main(["benchmark", name, "--output_dir=cluster", f"--scheduler={address}"]) == 0
    for other in ("jobs2", "cluster"):
        pd.testing.assert_frame_equal(table(other, "results"), table("jobs1", "results"), atol=1e-6)


def test_a_failed_run_and_a_killed_worker_cost_only_themselves(suite):
    endless = {"name": "BPR", "settings": {"epochs": 10**6, "eval_step": 0}}
    diverging = {"name": "MF", "settings": {"learning_rate": 1e30, "learner": "sgd"}}
    command = [
        "-m",
        "recbole_conf",
        "benchmark",
        suite(models=[endless, diverging, "Pop"], repeats=1),
        "--output_dir=out",
    ]
    process = subprocess.Popen([sys.executable, *command], env=ENVIRONMENT)
    try:
        wait_for(lambda: list(Path().glob("out/runs/*/checkpoint-fit.safetensors")))
        (worker,) = (
            p for p in psutil.Process(process.pid).children() if "spawn_main" in " ".join(p.cmdline())
        )
        worker.kill()
        assert process.wait(120) == 1
    finally:
        process.kill()
    runs = table("out", "runs")
    assert runs.status.tolist() == ["failed", "failed", "done"]
    assert "killed" in runs.cause[0] and "loss became" in Path("out/comparison.html").read_text()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"models": ["Pop", "UAMG"]}, "Did you mean 'UAMF'"),
        ({"repeets": 2}, "Did you mean 'repeats'"),
        ({"models": ["Pop", "Pop"]}, "its own label"),
        ({"models": ["Pop", "KGAT"]}, "knowledge graph"),
        ({"models": [{"name": "MF", "settings": {"eval_args.order": "TO"}}]}, "same rows"),
        ({"search": {"learning_rate": {"low": -1, "high": 1}}}, "learning_rate must be"),
        ({"baseline": "EASE"}, "not among"),
        ({"search": {"embedding_size": {"low": 8.0, "high": 64}}}, "embedding_size must be"),
        ({"search": {"valid_metric": ["ndcg@10", "ece@10"]}}, "cannot be searched"),
        ({"models": [{"name": "MF", "settings": {"confidence_delta": 0.2}}]}, "same rows and metrics"),
        ({"models": [{"name": "MF", "settings": {"drop_unseen_items": True}}]}, "same rows"),
        ({"show": ["ndcg"]}, "Did you mean 'ndcg@10'"),
        ({"show": ["recall@20"]}, "with topk [10]"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_trains(suite, changes, cause, capsys):
    assert main(["benchmark", suite(**changes), "--output_dir=out"]) == 2
    assert cause in capsys.readouterr().err and not Path("out").exists()


def test_tuning_keeps_the_best_validation_score_of_an_equal_budget(suite):
    name = suite(
        models=["BPRMF", "MF"], repeats=1, trials=4, search={"learning_rate": {"low": 0.001, "high": 0.3}}
    )
    for job, metric, best in zip(
        jobs_of(read_suite(name), Path("out")), ("ndcg@10", "rmse"), (max, min), strict=True
    ):
        summary = run_job(job)
        scores = [trial["score"] for trial in summary["trials"]]
        assert len(set(scores)) == 4 and summary["result"]["valid"][metric] == pytest.approx(best(scores))


@pytest.mark.parametrize(
    ("space", "trials", "count"),
    [([1, 2, 3, 4, 5], 9, 5), ([1, 2, 3, 4, 5], 4, 4), ({"low": 1, "high": 2}, 3, 2)],
)
def test_tuning_tries_nothing_twice(suite, space, trials, count):
    name = suite(models=["EASE"], repeats=1, trials=trials, search={"reg_weight": space})
    (job,) = jobs_of(read_suite(name), Path("out"))
    tried = [trial["settings"]["reg_weight"] for trial in run_job(job)["trials"]]
    assert len(tried) == len(set(tried)) == count


def test_the_suites_search_leaves_a_models_own_setting_alone(suite):
    models = ["UAMF", {"name": "UAMF", "label": "small", "settings": {"embedding_size": 16}}]
    name = suite(models=models, repeats=1, search={"embedding_size": [4, 8], "reg_weight": [0.1, 1]})
    assert [set(job.search) for job in jobs_of(read_suite(name), Path("out"))] == [
        {"embedding_size", "reg_weight"},
        {"reg_weight"},
    ]


def test_a_baseline_without_a_metric_has_a_stand_in(suite):
    name = suite(models=["Biases", "MF", "Pop"], baseline="Pop", repeats=1)
    done = [(job, run_job(job)) for job in jobs_of(read_suite(name), Path("out"))]
    tests = statistics.against_baseline(done, "Pop").query("metric in ('rmse', 'ndcg@10')")
    assert set(zip(tests.metric, tests.model, tests.baseline, strict=True)) == {
        ("ndcg@10", "Biases", "Pop"),
        ("ndcg@10", "MF", "Pop"),
        ("rmse", "MF", "Biases"),
    }


@pytest.mark.parametrize("changes", [{}, {"horizon": "10d", "search": {"reg_weight": [1, 100]}}], ids=str)
def test_a_suite_forecasts_from_a_dated_file(suite, changes, capsys):
    made_up_log(repeats=True).to_csv("log.csv", index=False)
    name = suite(datasets=["log.csv"], models=["Pop", "EASE"], repeats=2, **changes)
    assert main(["benchmark", name, "--output_dir=out"]) == 0
    assert f"within {10 if changes else 7} days" in capsys.readouterr().out
    assert set(table("out", "runs").order) == {"forecast"}
    means = table("out", "results").query("metric == 'ndcg@10'").groupby("model").value.mean()
    (difference,) = table("out", "tests").query("metric == 'ndcg@10'").difference
    assert difference == pytest.approx(means["EASE"] - means["Pop"])


def test_the_paired_test_counts_no_dislike_as_an_item_to_find(suite, rows, as_dataset):
    liked = as_dataset(rows.assign(rating=(rows.rating > 3).astype(int)))
    assert (
        main(
            ["benchmark", suite(datasets=[str(liked)], models=["Pop", "EASE"], repeats=1), "--output_dir=out"]
        )
        == 0
    )
    means = table("out", "results").query("metric == 'recall@10'").set_index("model").value
    (difference,) = table("out", "tests").query("metric == 'recall@10'").difference
    assert difference == pytest.approx(means["EASE"] - means["Pop"]) and difference != 0


def test_folds_test_on_each_row_once(suite, data, rows):
    jobs = jobs_of(read_suite(suite(models=["Pop"], repeats=None, folds=4)), Path("out"))
    splits = [parts(data, eval_args=job.values["eval_args"], seed=job.values["seed"]) for job in jobs]
    assert sorted(pair for *_, test in splits for pair in pairs(test)) == sorted(pairs(rows))
    assert all(len(set(pairs(pd.concat(split)))) == len(rows) for split in splits)


def test_the_statistics_agree_with_scipy_and_a_hand_calculation():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    ours, theirs = statistics.paired_test(first - second), stats.ttest_rel(first, second)
    assert (ours["p"], ours["lower"], ours["upper"]) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )
    assert statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])).tolist() == pytest.approx(
        [0.09, 0.04, 0.09, 0.6]
    )


@pytest.mark.parametrize("name", [*names_in("suite"), "the manual's"])
def test_the_shipped_suites_are_valid(name):
    if name == "the manual's":
        example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/benchmarks.md").read_text(), re.DOTALL)[1]
        Path(name).write_text(example)
    suite = read_suite(name)
    del suite.datasets[1:]  # only ml-100k needs no download
    assert len(jobs_of(suite, Path("out"))) == suite.repeats * len(suite.models)
