"""What docs/architecture.md promises to someone who adds a part."""

import ast
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from recbole.evaluator import register as tables
from support import ROOT, read_table

import recbole_conf
from recbole_conf.calibration.methods import CALIBRATORS
from recbole_conf.metrics.catalogue import METRICS, Metric, Subject

SOURCES = [path for path in (ROOT / "recbole_conf").rglob("*.py") if not path.stem.startswith("__")]


@pytest.fixture
def extensible(monkeypatch):
    """Forgets what a test adds to the tables that follow from the catalogue."""
    before = dict(tables.metrics_dict)
    yield monkeypatch
    monkeypatch.undo()
    for name in tables.metrics_dict.keys() - before:
        del tables.metrics_dict[name]


def test_no_two_modules_or_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in SOURCES]
    classes = [node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    for names in (classes, [path.stem for path in SOURCES]):
        assert [name for name, count in Counter(names).items() if count > 1] == []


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
    opened = recbole_conf.load(done.path).fitted.recommender
    assert opened.calibrators["constant"].rate == done.fitted.recommender.calibrators["constant"].rate


def test_serving_our_own_model_imports_nothing_that_only_training_needs(run):
    code = f"""
import sys
from recbole_conf.cli import main
assert main(["recommend", {str(run().path.absolute())!r}, "--users=u1", "--output=lists.tsv"]) == 0
print([name for name in ("sklearn", "scipy.stats", "numba", "matplotlib", "distributed") if name in sys.modules])
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "[]"
