"""RecBole's own steps after `register()`, in another process so that no other test meets the patches."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import ROOT

SCRIPT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugin.md").read_text("utf-8"), re.DOTALL)[0]

BEFORE = """
import json, sys
from pathlib import Path
import pandas as pd, torch
import recbole_conf, recbole_conf.plugin.install
from recbole.trainer import Trainer

found = {"patched_by_import": "__new__" in vars(Trainer) or "recbole.model.general_recommender.uamf" in sys.modules}
SMALL = {"data_path": DATA, "epochs": 3, "show_progress": False}

def run(model):
    return recbole_conf.run(model, "example", config_dict=SMALL | {"horizon": None, "report": False}).metrics

found["run_before"] = run("CPMF")
"""

AFTER = """
found["UAMF"] = result
evaluate, agg = Trainer.evaluate, pd.Series.agg
recbole_conf.register()
found["is_idempotent"] = Trainer.evaluate is evaluate
found["run_after"] = run("CPMF")
torch.load = None

def fitted(name, data="example", **settings):
    config = Config(model=name, dataset=data, config_dict=(SMALL if data != "ml-100k" else {}) | settings)
    init_seed(config["seed"], config["reproducibility"])
    train, valid, test = data_preparation(config, create_dataset(config))
    init_seed(config["seed"], config["reproducibility"])
    model = get_model(name)(config, train._dataset).to(config["device"])
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    return trainer, trainer.fit(train, valid), train, valid, test

def steps(*args, **settings):
    trainer, *_, test = fitted(*args, **settings)
    return {key: float(value) for key, value in trainer.evaluate(test).items()}

def refusal(step):
    try:
        step()
    except recbole_conf.UserError as error:
        return str(error)

Path("saved/example-Dataset.pth").write_text("a cache that must not be read")
found["CPMF"] = steps("CPMF")
found["CBPMF"] = steps("CBPMF", "ml-100k", epochs=60)
found["ConfGNNRec"] = [base.__name__ for base in type(fitted("ConfGNNRec", backbone="NGCF")[0].model).__mro__]
found["BPR+"] = steps("BPR", metrics=["NDCG", "MRR", "ItemCoverage", "RawECE", "ECE"])
Path("saved/example-Dataset.pth").unlink()
found["BPR"] = steps("BPR", metrics=["NDCG", "MRR", "ItemCoverage"])

trainer, (_, best), train, valid, test = fitted("BPR")
torch.nn.init.zeros_(trainer.model.item_embedding.weight)
found["restored"] = [best["ndcg@10"], trainer.evaluate(valid)["ndcg@10"]]
found["model_file"] = refusal(lambda: trainer.evaluate(test, model_file=trainer.saved_model_file))
trainer, _, train, valid, test = fitted("MF")
found["wrong_loader"] = refusal(lambda: trainer.evaluate(train))
found["sequential_ece"] = refusal(lambda: fitted("GRU4Rec", metrics=["ECE"]))
found["SASRecPlus"] = refusal(lambda: fitted("SASRecPlus"))
found["misspelt"] = refusal(lambda: fitted("UAMF", epoch=1))

folder = Path("toy")
folder.mkdir()
def write(suffix, header, rows):
    lines = ["\\t".join(map(str, row)) for row in (header.split(), *rows)]
    (folder / f"toy.{suffix}").write_text("\\n".join(lines) + "\\n")
# Each user walks round the items, and likes the even ones.
walks = [(user, (user + time) % 40, time) for user in range(80) for time in range(12)]
write("inter", "user_id:token item_id:token timestamp:float label:float", [(*row, 1 - row[1] % 2) for row in walks])
write("item", "item_id:token tags:token_seq price:float", [(0, "", ""), *((i, f"a b{i % 2}", 2) for i in range(1, 39))])
write("link", "item_id:token entity_id:token", [(i, f"e{i}") for i in range(40)])
write("kg", "head_id:token relation_id:token tail_id:token", [(f"e{i}", "in", f"g{i // 5}") for i in range(40)])
TOY = {"data_path": ".", "learning_rate": 0.03, "train_batch_size": 128}
timed = {"inter": ["user_id", "item_id", "timestamp"]}
found["GRU4Rec"] = steps("GRU4Rec", "toy", **TOY, train_neg_sample_args=None, load_col=timed, MAX_ITEM_LIST_LENGTH=3)
found["SHAN"] = get_model("SHAN").__module__
labelled = {"inter": ["user_id", "item_id", "label"], "item": ["item_id", "tags", "price"]}
trainer, _, train, _, test = fitted("FM", "toy", **TOY, load_col=labelled)
found["FM"] = float(trainer.evaluate(test)["auc"])
found["prices"] = sorted(set(train.dataset.item_feat["price"].tolist()))
found["KGAT"] = steps("KGAT", "toy", **TOY, metrics=["Recall", "ECE"])
found["pandas_is_restored"], found["has_ray"] = pd.Series.agg is agg, "ray" in sys.modules
Path("found.json").write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    script = folder / "steps.py"
    script.write_text(f"DATA = {str(ROOT / 'dataset')!r}\n{BEFORE}{SCRIPT}{AFTER}", "utf-8")
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    environment = os.environ | {"PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "found.json").read_text())


def test_the_documented_script_is_accurate_and_calibrated(found):
    assert found["UAMF"]["ndcg@10"] >= 0.27
    assert found["UAMF"]["ece@10"] < 0.025 < found["UAMF"]["raw_ece@10"]


def test_cbpmf_is_sampled_and_measured_in_stars(found):
    assert 0.85 < found["CBPMF"]["rmse"] < 0.91


def test_the_steps_give_the_figures_of_a_run(found):
    assert found["CPMF"] == pytest.approx(found["run_before"], abs=1e-4)


def test_nothing_else_changes(found):
    assert found["run_after"] == found["run_before"]
    assert found["is_idempotent"] and found["pandas_is_restored"]
    assert not found["patched_by_import"] and not found["has_ray"]


def test_a_stock_model_gets_the_metrics_asked_for_and_keeps_its_accuracy(found):
    assert set(found["BPR+"]) == {"ndcg@10", "mrr@10", "itemcoverage@10", "raw_ece@10", "ece@10"}
    assert found["BPR+"]["ece@10"] < found["BPR+"]["raw_ece@10"]
    assert found["BPR"] == {key: found["BPR+"][key] for key in ("ndcg@10", "mrr@10", "itemcoverage@10")}
    assert set(found["KGAT"]) == {"recall@10", "ece@10"}


def test_conf_gnnrec_wraps_the_backbone_of_the_settings(found):
    assert found["ConfGNNRec"][0] == "ConfGNNRec" and "NGCF" in found["ConfGNNRec"]


def test_a_stock_trainer_takes_its_best_weights_from_memory(found):
    best, restored = found["restored"]
    assert restored == best


def test_sequential_and_context_aware_models_learn(found):
    assert found["GRU4Rec"]["mrr@10"] > 0.9
    assert found["SHAN"].startswith("recbole.")  # the stock class, and not the mended one
    assert found["FM"] > 0.9
    assert found["prices"] == [2.0]  # the gaps hold the mean


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("model_file", "unpickled"),
        ("wrong_loader", "valid or test loader"),
        ("sequential_ece", "general or knowledge-aware"),
        ("SASRecPlus", "sequential. Use recbole_conf.run"),
        ("misspelt", "Did you mean 'epochs'"),
    ],
)
def test_what_cannot_work_is_refused(found, case, words):
    assert words in found[case]
