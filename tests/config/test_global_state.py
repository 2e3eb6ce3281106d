"""The caller's random generators and torch flags are the caller's."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.general_recommender.bpr import BPR
from support import ROOT, write_graph

import recbole_conf
from recbole_conf import UserError


def process_state():
    return {
        "python": random.getstate(),
        "numpy": [np.asarray(part).tolist() for part in np.random.get_state()],
        "torch": torch.get_rng_state().tolist(),
        "cudnn": (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic),
        "deterministic": torch.get_deterministic_debug_mode(),
    }


def changed_since(before):
    return [name for name, value in process_state().items() if value != before[name]]


@pytest.fixture(autouse=True)
def callers_own_state(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    random.seed(7), np.random.seed(7), torch.manual_seed(7)


@pytest.mark.parametrize("model", ["UAMF", "CPMF", "Random", "ADMMSLIM", "KTUP", "MacridVAE"])
def test_no_call_disturbs_the_caller(run, model, rows, data):
    write_graph(rows, data)
    before = process_state()
    done = run(model, epochs=1)
    assert changed_since(before) == []
    again = recbole_conf.load(done.path)
    assert changed_since(before) == []
    first = again.predict([("u1", "i1"), ("new", "i1")]), again.recommend(["u1"])
    assert changed_since(before) == []
    torch.rand(1)
    pd.testing.assert_frame_equal(again.recommend(["u1"]), first[1])


def test_nor_does_a_run_that_fails(run):
    class Refusing(BPR):
        def calculate_loss(self, interaction):
            raise UserError("no loss")

    before = process_state()
    with pytest.raises(UserError, match="no loss"):
        run(Refusing)
    assert changed_since(before) == []


def test_runs_in_threads_give_their_own_seeds_results(run):
    first_trains, second_is_built = Event(), Event()

    class Lingering(BPR):
        """Leaves the second run the time to seed the generators in the midst of the first, if it can."""

        def calculate_loss(self, interaction):
            if not first_trains.is_set():
                first_trains.set()
                second_is_built.wait(1)
            return super().calculate_loss(interaction)

    class Second(BPR):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            second_is_built.set()

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(run, Lingering, seed=1)
        assert first_trains.wait(60)
        second = threads.submit(run, Second, seed=2)
    assert first.result().metrics == run(Lingering, seed=1).metrics
    assert second.result().metrics == run(Second, seed=2).metrics


def test_load_asks_for_the_gpu_that_is_named(run, monkeypatch):
    path, asked = run().path, set()
    monkeypatch.setattr(
        "recbole_conf.config.recbole_config._device", lambda *choice: asked.add(choice) or torch.device("cpu")
    )
    recbole_conf.load(path, gpu_id=1)
    assert asked == {(True, 1)}


def test_a_stock_sequential_model_leaves_anomaly_detection_off():
    """RecBole turns it on at the first import, so this needs a new process."""
    code = "from recbole_conf.model.table.models import MODELS; MODELS['SASRec'].load(); import torch; "
    code += "print(torch.is_anomaly_enabled())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "False"
