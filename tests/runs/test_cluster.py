"""Runs and lists on a Dask cluster of two worker processes on 127.0.0.1."""

import json
import logging
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, made_up_log, made_up_rows

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.config.errors import ClusterError
from recbole_conf.model.named import BPRMF
from recbole_conf.recommender.request import Request
from recbole_conf.runs.cluster import workers
from recbole_conf.runs.cluster.workers import workers_at

distributed = pytest.importorskip("distributed")

LOG = made_up_log(users=120, items=40)
DONE = "executing", "memory"  # a task's change of state in a worker's log
OWN_MODEL = '''
import torch
from recbole.model.general_recommender import BPR


class Noisy(BPR):
    """It draws in order to score, so its lists show the state of the generators."""

    default_settings = {"embedding_size": 4}

    def full_sort_predict(self, interaction):
        scores = super().full_sort_predict(interaction)
        return scores + torch.rand_like(scores)
'''


class Cluster:
    """The second worker has two threads. The workers have a folder of their own."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.scheduler = self.start("scheduler", "--port=0")
        self.workers = [
            self.start("worker", f"--nthreads={threads}", "--no-nanny", "--memory-limit=0")
            for threads in (1, 2)
        ]
        file = folder / "dask.json"
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))
        self.client.wait_for_workers(2, timeout=120)

    def start(self, *role):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *local, "--scheduler-file=dask.json"],
            cwd=self.folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)},
        )
        self.stack.callback(lambda: (process.kill(), process.wait()))
        return process

    def tasks_done(self):
        """By each worker so far."""

        def count(dask_worker):
            steps = dask_worker.state.log
            return len({step[0] for step in steps if step[0].startswith("perform") and step[1:3] == DONE})

        return pd.Series(self.client.run(count))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A local forecast that lists one user at a time."""
    settings = {"eval_batch_size": 41, "report": False, "checkpoint_dir": tmp_path_factory.mktemp("runs")}
    return recbole_conf.run("Stack", LOG, config_dict=settings | {"members": ["DAN", "RecentPop"]})


def assert_same(found, local):
    for part in ("valid", "test", "training", "calibration"):
        assert json.dumps(found.result[part]) == json.dumps(local.result[part])
    pd.testing.assert_frame_equal(found.recommend(), local.recommend(), check_exact=True)


def test_a_forecast_of_a_stack_is_the_local_one_and_keeps_no_address(cluster, as_dataset):
    flags = ["run", f"--dataset={as_dataset(LOG)}", "--report=False", "--windows=4"]
    before = cluster.tasks_done()
    assert main([*flags, "--output_dir=there", f"--scheduler={cluster.address}"]) == 0
    done = cluster.tasks_done() - before
    assert (
        done.sum() == 4 + 4 and done.min() > 0
    )  # the windows, and the last fit's members but for DAN's twin
    assert main([*flags, "--output_dir=here"]) == 0
    assert_same(recbole_conf.load("there"), recbole_conf.load("here"))
    files = [path for path in Path("there").rglob("*") if path.is_file()]
    assert files and not [path for path in files if cluster.address.encode() in path.read_bytes()]


def test_members_that_train_and_draw_give_the_local_stack(cluster, run, caplog):
    settings = {"members": ["SimilarUsers", "BPR", "MultiVAE"], "refit": True, "show_progress": True}
    before = cluster.tasks_done()
    with caplog.at_level("INFO", "recbole_conf"):
        found = run("Stack", **settings, scheduler=cluster.address)
    assert (cluster.tasks_done() - before).sum() == 2 * 3
    assert "Epoch 1/3" in caplog.text  # as a worker said
    assert_same(found, run("Stack", **settings))


@pytest.mark.parametrize("goes_on_locally", [False, True])
def test_an_interrupted_forecast_keeps_its_finished_windows(
    cluster, run, monkeypatch, caplog, goes_on_locally
):
    settings, begun, stop_at = {"output_dir": "out", "scheduler": cluster.address, "windows": 4}, [], ["3"]

    def fail_at_the_third_fit(record):
        for number in re.findall(r"^Fit (\d) of", record.getMessage()):
            if number in stop_at:
                stop_at.clear()
                raise ClusterError("lost")
            begun.append(number)

    whole, logger = run("BPR", LOG, windows=4), logging.getLogger("recbole_conf.runs.carry_out")
    caplog.set_level(logging.INFO, "recbole_conf")
    monkeypatch.setattr(logger, "filters", [fail_at_the_third_fit])
    with pytest.raises(UserError, match="lost"):
        run("BPR", LOG, **settings)
    resumed = run("BPR", LOG, **settings | ({"scheduler": None} if goes_on_locally else {}))
    assert begun == list("12345")
    assert_same(resumed, whole)


def test_lists_are_the_local_ones(cluster, stack):
    before = cluster.tasks_done()
    assert main(["recommend", str(stack.path), "--output=there.tsv", f"--scheduler={cluster.address}"]) == 0
    assert (cluster.tasks_done() - before).min() > 0
    assert main(["recommend", str(stack.path), "--output=here.tsv"]) == 0
    assert Path("there.tsv").read_bytes() == Path("here.tsv").read_bytes()

    options = {
        "history": LOG[:30].assign(user_id="new" + LOG.user_id),
        "exclude": ["i1"],
        "min_confidence": 0.01,
    }
    found = stack.recommend(**options, scheduler=cluster.address)
    assert len(found) and found.equals(stack.recommend(**options))


def test_few_tasks_run_ahead_of_the_reader(cluster):
    before = cluster.tasks_done()
    with workers_at(cluster.address, []) as workers:
        results = workers.map(abs, range(0, -1000, -1))
        assert next(results) == 0
        time.sleep(0.5)
        assert (cluster.tasks_done() - before).sum() <= 8
        assert list(results) == list(range(1, 1000))


def test_a_workers_error_reaches_the_user(cluster, run):
    diverging = {"model": "MF", "learning_rate": 1e30, "learner": "sgd"}
    with pytest.raises(UserError, match=r"^The training loss became .* Lower learning_rate"):
        run("Stack", made_up_rows(), members=["SimilarUsers", diverging], scheduler=cluster.address)


def test_a_model_of_ones_own_must_be_the_same_on_the_workers(cluster, run):
    name, there = "own_on_cluster:Noisy", {"scheduler": cluster.address}
    Path("own_on_cluster.py").write_text(OWN_MODEL)
    with pytest.raises(UserError, match="On a worker: Cannot import own_on_cluster:Noisy"):
        run(name, LOG, **there)

    (cluster.folder / "own_on_cluster.py").write_text(OWN_MODEL)
    found = run(name, LOG, **there)
    assert_same(found, run(name, LOG))
    assert recbole_conf.load(found.path, model=name).recommend(**there).equals(found.recommend())

    for folder in (Path(), cluster.folder):
        (folder / "own_on_cluster.py").write_text(OWN_MODEL + "# edited\n")
    with pytest.raises(UserError, match="another version of own_on_cluster:Noisy"):
        run(name, LOG, **there)

    class Inner(BPRMF):
        pass

    with pytest.raises(UserError, match="top level of a module"):
        run(Inner, LOG, **there)


def test_no_dask_and_no_scheduler_are_clear_errors(run, monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UserError, match=f"Cannot reach a Dask scheduler at {address}"):
            run(scheduler=address, output_dir="out")
        monkeypatch.setattr(workers, "find_spec", lambda name: None)
        with pytest.raises(UserError, match=r"pip install 'dask\[distributed\]'"):
            run(scheduler=address, output_dir="out")
    assert not Path("out").exists()


# These two come last, since they leave the cluster broken.


def test_a_killed_worker_loses_no_row_and_doubles_none(cluster, stack):
    blocks = stack.frames(Request(), scheduler=cluster.address)
    first = next(blocks)

    def holder_of_parcel(dask_scheduler):
        (task,) = (task for key, task in dask_scheduler.tasks.items() if key.startswith("Parcel"))
        return min(worker.address for worker in task.who_has)

    holder = cluster.client.run_on_scheduler(holder_of_parcel)
    pid = cluster.client.run(os.getpid, workers=[holder])[holder]
    (victim,) = (process for process in cluster.workers if process.pid == pid)
    victim.kill()
    victim.wait()
    found = pd.concat([first, *blocks], ignore_index=True)
    assert len(cluster.client.nthreads()) == 1
    pd.testing.assert_frame_equal(found, stack.recommend(), check_exact=True)


def test_a_lost_scheduler_is_a_clear_error(cluster, stack, monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_TO_CONNECT", 2)
    blocks = stack.frames(Request(), scheduler=cluster.address)
    next(blocks)
    cluster.client.close()
    cluster.scheduler.kill()
    with pytest.raises(UserError, match="scheduler was lost"):
        list(blocks)
