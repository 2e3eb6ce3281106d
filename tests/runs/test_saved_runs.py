import json
import os
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from support import made_up_log, tiny_sequential, write_graph
from test_run import ItemBias

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.trainer import checkpoint

SEQUENTIAL = ("SASRecPlus", "BERT4Rec")


def test_a_run_opens_elsewhere_without_its_data(run, data):
    done = run("OrdRec")
    before = done.recommend()
    shutil.rmtree(data.parent)
    again = recbole_conf.load(shutil.move(done.path, "moved"))
    pd.testing.assert_frame_equal(again.recommend(), before)
    assert again.metrics == done.metrics and "reliability" in again.figures()


def test_ones_own_model_needs_its_class(run):
    done = run(ItemBias, start_value=5.0)
    with pytest.raises(UserError, match="model=ItemBias"):
        recbole_conf.load(done.path)
    assert recbole_conf.load(done.path, ItemBias).recommend().equals(done.recommend())


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.safetensors", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], "model.safetensors is damaged"),
        ("data.safetensors", None, "data.safetensors cannot be read"),
        ("result.json", lambda b: b[:50], "result.json is damaged"),
        (
            "result.json",
            lambda b: json.dumps(json.loads(b) | {"format_version": 4}).encode(),
            "format 4.*Upgrade",
        ),
        ("result.json", None, "not a finished run"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(run, name, change, cause):
    path = run("Pop").path / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(UserError, match=cause):
        recbole_conf.load(path.parent)


@pytest.fixture
def interrupt(monkeypatch):
    """Stops the next run once it has saved its third epoch, and lists the epochs that are saved."""
    save, epochs = checkpoint.Checkpoint.save, []

    def save_and_stop(self, trainer):
        self.due = 0
        save(self, trainer)
        epochs.append(len(trainer.history))
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt

    return lambda: monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop) or epochs


@pytest.mark.parametrize(
    "name",
    [
        "UAMF",
        "MF",
        "OrdRec",
        "CBPMF",
        "CBPMFPlus",
        "UAGAT",
        "KGCL",
        "MVIN",
        "KGAT",
        "ConfGNNRec",
        "BPR",
        *SEQUENTIAL,
    ],
)
def test_an_interrupted_run_goes_on_to_the_same_result(run, data, rows, interrupt, name):
    write_graph(rows, data)
    run = partial(run, **tiny_sequential(name)) if name in SEQUENTIAL else run
    whole, epochs = run(name, epochs=6, output_dir="whole"), interrupt()
    with pytest.raises(KeyboardInterrupt):
        run(name, epochs=6)
    resumed = run(name, epochs=6)
    assert epochs[:4] == [1, 2, 3, 4] and list(Path("saved").iterdir()) == [resumed.path]
    assert (resumed.metrics, resumed.result["training"]) == (whole.metrics, whole.result["training"])
    assert not list(resumed.path.glob("checkpoint*"))


def test_another_run_neither_takes_over_nor_destroys_an_interrupted_one(run, interrupt):
    interrupt()
    with pytest.raises(KeyboardInterrupt):
        run(output_dir="out")
    with pytest.raises(UserError, match="interrupted run with other settings"):
        run(output_dir="out", seed=1)
    assert Path("out/checkpoint-fit.safetensors").exists()


def test_an_error_keeps_the_finished_work(run, monkeypatch):
    def refuse(*_):
        raise UserError("Mend one file.")

    monkeypatch.setattr("recbole_conf.runs.execute.write_run", refuse)
    with pytest.raises(UserError, match="Mend one"):
        run("Pop", made_up_log(), output_dir="out", windows=3)
    assert len(list(Path("out").glob("checkpoint-*-done.safetensors"))) == 3


def test_what_a_killed_command_began_to_write_is_removed(run):
    abandoned, in_use = (Path(f".lists.tsv.{process}.partial") for process in (999_999_999, os.getppid()))
    for path in (abandoned, in_use):
        path.touch()
    assert main(["recommend", str(run("Pop").path), "--output=lists.tsv"]) == 0
    assert (abandoned.exists(), in_use.exists()) == (False, True)
