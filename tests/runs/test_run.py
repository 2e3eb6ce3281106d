import json
import subprocess
import sys
from pathlib import Path
from typing import ClassVar
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import BPR
from recbole.utils import InputType
from support import ROOT, read_table, setup_of

import recbole_conf
from recbole_conf import UserError
from recbole_conf.data.files import writing
from recbole_conf.runs.store import folder

FILES = ["config.yaml", "result.json", "split/test.tsv", "split/train.tsv", "split/valid.tsv", "topk.tsv"]
FILES = sorted([*FILES, "curves.json", "data.safetensors", "model.safetensors", "report.html"])


def files(path):
    return sorted(file.relative_to(path).as_posix() for file in Path(path).rglob("*") if file.is_file())


def test_the_script_prints_a_table_and_writes_only_its_folder():
    flags = ["--model", "ua-mf", "--dataset=example", f"--data_path={ROOT / 'dataset'}", "--epochs", "2"]
    table = subprocess.check_output([sys.executable, ROOT / "run_recbole_conf.py", *flags], text=True)
    (path,) = Path("saved").iterdir()
    assert [entry.name for entry in Path().iterdir()] == ["saved"]
    assert files(path) == FILES
    result = json.loads((path / "result.json").read_text())
    assert (result["model"], result["dataset"], result["format_version"]) == ("UAMF", "example", 3)
    assert set(result["seconds"]) == {"load", "fit", "calibrate", "evaluate", "report"}
    assert len(table.splitlines()) < 35 and result["verdict"]["lists"]["conclusion"] in table
    for key in ("ndcg@10", "ece@10", "raw_ece@10"):
        assert f"{result['test'][key]:.4f}" in table


@pytest.mark.parametrize("model", ["UAMF", "DMF"])
def test_config_yaml_repeats_the_run(run, model):
    first = run(model, seed=5, eval_args={"order": "TO", "mode": "uni4"}, user_inter_num_interval="[12,inf)")
    second = recbole_conf.run(config_file_list=[first.path / "config.yaml"])
    assert second.path != first.path and second.metrics == first.metrics
    assert (second.path / "config.yaml").read_text() == (first.path / "config.yaml").read_text()


def test_the_seed_matters(run):
    assert run(seed=1).metrics != run(seed=2).metrics


def test_training_stops_early_and_keeps_the_best_weights(run):
    done = run(epochs=200, stopping_step=3, eval_step=1, min_gain=0, min_epochs=0, learning_rate=0.1)
    training = done.result["training"]
    assert training["epochs"] == training["best_epoch"] + 4 < 200
    assert done.result["valid"]["ndcg@10"] == training["history"][training["best_epoch"] - 1]["valid"]


def test_nothing_is_written_over(run):
    before = (run(output_dir="out").path / "topk.tsv").read_bytes()
    with pytest.raises(UserError, match="finished run"):
        run(output_dir="out", seed=1)
    assert Path("out/topk.tsv").read_bytes() == before
    with pytest.raises(UserError, match="not a run folder"):
        run(output_dir="out/split")
    with (
        folder.claim(setup_of("x", output_dir="busy").settings, ""),
        pytest.raises(UserError, match="Another run"),
    ):
        run(output_dir="busy")


def test_a_full_disk_leaves_no_result_and_the_folder_can_be_used_again(run, monkeypatch):
    def fill_up(descriptor):
        if Path("out/topk.tsv").exists():
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(writing.os, "fsync", fill_up)
        run(output_dir="out")
    assert not Path("out/result.json").exists()
    assert files(run(output_dir="out", report=True).path) == FILES


class ItemBias(GeneralRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.bias = torch.nn.Parameter(torch.full([self.n_items], config["start_value"] or 0.0))

    def calculate_loss(self, interaction):
        gap = self.bias[interaction[self.ITEM_ID]] - self.bias[interaction[self.NEG_ITEM_ID]]
        return torch.nn.functional.softplus(-gap).mean()

    def predict(self, interaction):
        return self.bias[interaction[self.ITEM_ID]]


def test_a_users_own_class_runs_with_its_own_settings(run):
    done = run(ItemBias, start_value=5.0)
    lists = read_table(done, "topk")
    assert done.result["model"] == "ItemBias"
    assert lists.score.between(4.9, 5.1).all() and lists.confidence.notna().all()
    with pytest.raises(UserError, match="Did you mean 'start_value'"):
        run(ItemBias, start_valu=5.0)


def test_a_subclass_of_a_stock_model_inherits_its_defaults(run):
    class Mine(BPR):
        pass

    assert run(Mine).metrics == run("BPR").metrics


def test_a_users_class_takes_nothing_from_a_model_of_the_same_name(run):
    expected = run(ItemBias).metrics
    for name in ("NCL", "EASE", "MultiVAE", "CBPMF"):
        assert run(type(name, (ItemBias,), {"__module__": "recbole_extras"})).metrics == expected


def test_a_users_class_keeps_its_own_values_and_methods_when_reopened(run):
    class Odd(ItemBias):
        default_settings: ClassVar = {"copy": 1, "_hidden": 2}

        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.read = [config[key] for key in ("copy", "_hidden", "width", "is_on")]
            self.raw_confidence = lambda users, items, scores: torch.full_like(scores, 0.25)

    again = recbole_conf.load(run(Odd, width=np.int64(8), is_on=np.False_).path, Odd)
    assert again.model.read == [1, 2, 8, False] and (again.recommend().raw_confidence == 0.25).all()


def test_a_nan_loss_stops_the_run(run):
    with pytest.raises(UserError, match=r"loss became (nan|inf).*learning_rate"):
        run(learning_rate=1e30, learner="sgd", train_batch_size=100, output_dir="out")
    assert not Path("out").exists()


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_score_that_is_no_number_stops_the_run(run, value):
    class Broken(ItemBias):
        def predict(self, interaction):
            return torch.where(interaction[self.ITEM_ID] == 3, value, super().predict(interaction))

    with pytest.raises(UserError, match=f"score {value} to user 'u0' and item 'i"):
        run(Broken)


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("UAMF", {"RATING_FIELD": "ratng"}, "no column 'ratng'"),
        ("UAMF", {"load_col": {"itme": ["item_id"]}}, "Did you mean 'item'"),
        ("UAMF", {"valid_metric_bigger": False}, "contradicts"),
        ("UAMF", {"normalize_field": ["ratng"]}, "ratng"),
        ("UAMF", {"threshold": {"rating": 40}}, "threshold of 40"),
        ("NeuMF", {"train_neg_sample_args": None}, "negative items"),
        ("DGCF", {"embedding_size": 10}, "n_factors"),
    ],
)
def test_settings_that_cannot_work_name_their_cause(run, model, settings, cause):
    with pytest.raises(UserError, match=cause):
        run(model, **settings)


def test_a_failed_run_leaves_the_users_own_folder(run):
    with pytest.raises(UserError, match="loss became"):
        run(learning_rate=1e30, learner="sgd", train_batch_size=100, output_dir=".")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("min_epochs", "epochs"), [(0, 3), (7, 7)])
def test_no_early_stop_comes_before_min_epochs(run, min_epochs, epochs):
    scores = (1 / n for n in range(1, 21))
    with mock.patch("recbole_conf.evaluator.evaluate.valid_score", lambda *_: next(scores)):
        training = run(epochs=20, stopping_step=1, eval_step=1, min_epochs=min_epochs).result["training"]
    assert (len(training["history"]), training["best_epoch"]) == (epochs, 1)


def test_measured_users_gives_some_of_the_same_lists(run):
    whole, sampled = (read_table(run("EASE", measured_users=count), "topk") for count in (None, 20))
    assert sampled.user_id.nunique() == 20
    pd.testing.assert_frame_equal(
        sampled, whole[whole.user_id.isin(sampled.user_id)].reset_index(drop=True), atol=1e-6
    )


def test_training_stops_once_it_gains_too_little_and_validates_its_last_epoch(run):
    settings = {"epochs": 10, "eval_step": 4, "min_epochs": 0, "stopping_step": 0}
    hasty = run(min_gain=10, **settings).result["training"]["history"]
    patient = run(min_gain=0, **settings | {"stopping_step": 9}).result["training"]["history"]
    assert len(hasty) == 8 and [step["epoch"] for step in patient if "valid" in step] == [4, 8, 10]
