"""What docs/architecture.md promises to someone who adds a part."""

import ast
import inspect
import os
import subprocess
import sys
from collections import Counter
from dataclasses import fields, replace
from unittest import mock

import numpy as np
import pytest
from recbole.evaluator import register as tables
from support import ROOT, read_table

import recbole_conf
from recbole_conf.calibration.methods import CALIBRATORS
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.evaluator.catalogue import METRICS, Metric, Subject
from recbole_conf.model.ensemble import Ensemble
from recbole_conf.model.table.models import ENSEMBLE, MODELS
from recbole_conf.recommender.request import Request
from recbole_conf.runs.run import Run
from recbole_conf.server.schemas import ListRequest
from recbole_conf.task.held_out import HeldOut
from recbole_conf.task.table import TASKS

SOURCES = [path for path in (ROOT / "recbole_conf").rglob("*.py") if not path.stem.startswith("__")]


@pytest.fixture
def extensible(monkeypatch):
    """Forgets what a test adds to the tables that follow from the catalogue."""
    before = dict(tables.metrics_dict)
    yield monkeypatch
    monkeypatch.undo()
    for name in tables.metrics_dict.keys() - before:
        del tables.metrics_dict[name]


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in SOURCES]
    classes = [node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in Counter(classes).items() if count > 1] == []


def test_one_row_of_the_catalogue_makes_a_metric(run, extensible):
    metric = Metric("mean_stated", Subject.PLACES, np.mean, ("confidence",), True, "How bold the lists are.")
    extensible.setitem(METRICS, metric.name, metric)
    done = run(valid_metric="raw_mean_stated@10", report=True)
    assert done.metrics["mean_stated@10"] == pytest.approx(read_table(done, "topk").confidence.mean())
    assert metric.meaning in (done.path / "report.html").read_text()


class Constant:
    def __init__(self, n_hits):
        self.rate = None

    def fit(self, X, y, sample_weight=None):
        self.rate = np.average(y, weights=sample_weight)
        return self

    def predict(self, X):
        return np.full(len(X["score"]), self.rate)

    def describe(self):
        return {"kind": "constant"}

    def state(self):
        return {"rate": self.rate}

    def restore(self, state):
        self.rate = state["rate"]
        return self


def test_one_row_of_the_table_makes_a_calibrator(run, extensible):
    extensible.setitem(CALIBRATORS, "constant", Constant)
    done = run(calibration=["auto", "constant"])
    assert done.metrics["constant_conf_auc@10"] == 0.5
    opened = recbole_conf.load(done.path).recommender.scorer
    assert opened.calibrators["constant"].rate == done.recommender.scorer.calibrators["constant"].rate


def test_serving_our_own_model_imports_nothing_that_only_training_needs(run):
    code = f"""
import sys
from recbole_conf.cli import main
assert main(["recommend", {str(run().path.absolute())!r}, "--users=u1", "--output=lists.tsv"]) == 0
print([name for name in ("sklearn", "scipy.stats", "numba", "matplotlib", "distributed") if name in sys.modules])
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "[]"


class Mean(Ensemble):
    def scorer(self, members, task, items):
        return MeanScorer(members)


class MeanScorer(Scorer):
    def __init__(self, members):
        self.members = members

    def score_all(self, queries, needed=None):
        return Scores(sum(member.score_all(queries).values for member in self.members) / len(self.members))


def test_one_class_and_one_row_make_a_model_that_holds_others(run, rows, monkeypatch, tmp_path):
    row = replace(ENSEMBLE, name="Mean", source=Mean, origin="ours", declares_settings=True)
    monkeypatch.setitem(MODELS, "Mean", row)
    done, asked = run("Mean", members=["DAN", "EASE"]), rows.head(50)
    alone = [run(name).predict(asked).score for name in ("DAN", "EASE")]
    found = recbole_conf.load(done.path).predict(asked)
    np.testing.assert_allclose(found.score, np.mean(alone, axis=0), atol=1e-6)
    assert found.confidence.between(0, 1).all()
    later = rows.tail(3).assign(user_id="new", timestamp=rows.timestamp.max() + 1)
    assert done.update(later, "next", refit=True).recommend("new", held_out=True).known.all()


class Twice(HeldOut):
    """Made up: the odds are twice those of a held-out row."""

    name = kind = "twice"

    def probability(self, chance, users, inclusion=1.0, odds_factor=1.0):
        return super().probability(chance, users, inclusion, 2 * odds_factor)

    def sentence(self, latest=None, by_history=False):
        return "Twice the odds."


def test_one_class_and_one_row_make_a_task(run):
    usual = run("EASE").recommend(held_out=True).confidence
    with mock.patch.dict(TASKS, {"twice": Twice} | TASKS, clear=True):
        done = recbole_conf.load(run("EASE", report=True).path)
    assert done.result["event"] == {"kind": "twice", "sentence": "Twice the odds."}
    np.testing.assert_allclose(done.recommend(held_out=True).confidence, 2 * usual / (1 + usual))


def test_a_scorers_candidates_and_pairs_are_those_of_its_whole_rows(run):
    recommender = run("UAMF").recommender
    scorer, queries = recommender.scorer.scorer, recommender.task.history.queries(np.arange(1, 6))
    values, closed = scorer.score_all(queries).values.numpy(), queries.history.had()
    best = scorer.candidates(queries, 3, closed)
    pairs = scorer.score(queries, (best["row"], best["item"]))
    values[closed] = -np.inf
    np.testing.assert_array_equal(best["item"], np.argsort(-values)[:, :3].ravel())
    for name in ("score", "raw_confidence"):
        np.testing.assert_allclose(pairs[name], best[name], rtol=1e-5)


def test_python_and_the_server_take_the_options_of_a_request():
    options = {one.name for one in fields(Request) if "recommend" in one.metadata["commands"]}
    assert options == inspect.signature(Run.recommend).parameters.keys() - {"self", "scheduler"}
    assert ListRequest.model_fields.keys() - {"user"} <= options
