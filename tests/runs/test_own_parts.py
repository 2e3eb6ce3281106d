"""Users' own models, losses, metrics and calibrators, and labelled rows."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.evaluator.base_metric import AbstractMetric
from recbole.evaluator.metrics import MAE, Recall
from recbole.model.general_recommender.bpr import BPR
from recbole.model.general_recommender.sgl import SGL
from sklearn.metrics import log_loss, roc_auc_score
from support import ROOT, made_up_rows, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.config import own_code
from recbole_conf.trainer.training import Training

GUIDE = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)


@pytest.fixture
def mine(monkeypatch):
    """The guide's classes, as a module in the working directory."""
    monkeypatch.setattr(own_code, "_GIVEN", {})
    lines = "\n".join(GUIDE).splitlines()
    Path("mine.py").write_text("\n".join(line for line in lines if not re.match(r"\w+ = |print", line)))
    yield
    sys.modules.pop("mine", None)


def test_the_guides_examples(data):
    names = {"__name__": "guide"}
    exec(
        "\n".join(GUIDE).replace('"ml-100k"', repr(str(data))).replace('s": 10', 's": 2, "report": False'),
        names,
    )
    assert type(names["hinged"].model.own_loss).__name__ == "Hinge"
    spread, lists = names["spread"], read_table(names["spread"], "topk")
    ids = spread.recommender.data.names
    sigma = spread.model.score_sigma(
        torch.tensor(ids.users.numbers(lists.user_id)), torch.tensor(ids.items.numbers(lists.item_id))
    )
    assert spread.metrics["meansigma"] == pytest.approx(sigma.mean().item())
    assert 0.2 < names["peaked"].metrics["largestmass"] < 1 and names["ranked"].metrics["byrank_ece@10"] < 0.1
    comparison = names["comparison"]
    assert comparison.runs.model.tolist() == ["BPRMF", "UAOneHop"] and not comparison.failures
    for metric in ("ece@10", "brier@10"):
        values = comparison.results.query(f"metric == {metric!r}").value
        assert comparison.tests.query(f"metric == {metric!r}").difference.item() == pytest.approx(
            values.diff().iloc[1]
        )


def test_named_in_flags_and_never_imported_by_opening_the_run(mine, data, capsys):
    flags = [
        "--model=mine:UAOneHop",
        "--pair_loss=mine:Hinge",
        "--calibration=[mine:ByRank,auto]",
        "--epochs=2",
    ]
    flags += ["--metrics=[NDCG,mine:MeanSigma]", "--valid_metric=MeanSigma", "--report=False"]
    assert main(["run", f"--dataset={data}", "--output_dir=out", *flags]) == 0
    assert re.search(r"meansigma.*\bauto\b", capsys.readouterr().out, re.DOTALL)
    again = recbole_conf.run(config_file_list=["out/config.yaml"])
    module = sys.modules.pop("mine")
    assert main(["recommend", "out"]) == 2 and "--model=MODULE:UAOneHop" in capsys.readouterr().err
    with pytest.raises(UserError, match="--calibrator=MODULE:ByRank"):
        recbole_conf.load("out", model=module.UAOneHop, calibrator=type("Other", (module.ByRank,), {}))
    opened = recbole_conf.load("out", model=module.UAOneHop, calibrator=module.ByRank)
    pd.testing.assert_frame_equal(opened.recommend(held_out=True), again.recommend(held_out=True))
    assert "mine" not in sys.modules
    assert main(["recommend", "out", "--model=mine:UAOneHop", "--calibrator=mine:ByRank"]) == 0


def test_a_suite_names_a_model_and_runs_it_again_once_it_is_edited(mine, data):
    suite = {"datasets": [str(data)], "models": ["mine:UAOneHop"], "settings": {"epochs": 1}}
    first = recbole_conf.benchmark(suite, "out", jobs=1)
    assert not first.failures and recbole_conf.benchmark(suite, "out").runs.equals(first.runs)
    Path("mine.py").write_text(Path("mine.py").read_text() + "\n# edited\n")
    assert recbole_conf.benchmark(suite, "out").runs.folder.item() != first.runs.folder.item()


def test_recboles_own_loss_and_metrics_as_ones_own_give_the_built_in_figures(run):
    own = run("BPRMF", learner="adam", pair_loss="recbole.model.loss:BPRLoss")
    torch.testing.assert_close(own.model.state_dict(), run("BPRMF", learner="adam").model.state_dict())
    done = run(
        "MF", metrics=["Recall", type("Found", (Recall,), {}), type("Miss", (MAE,), {})], valid_metric="Miss"
    )
    assert done.metrics["found@10"] == done.metrics["recall@10"]
    assert done.metrics["miss"] == pytest.approx(done.metrics["mae"]) and "miss" not in run("MF").metrics


def calibrator(**methods):
    usual = dict.fromkeys(("fit", "restore"), lambda *_: None) | {"state": lambda _: {}}
    return [type("Mine", (), usual | {"predict": lambda _, X: X["raw_score"] * 0} | methods)]


def model(**methods):
    return type("Mine", (BPR,), methods)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "nowhere:Mine"}, "Cannot import nowhere:Mine"),
        ({"model": "os:getcwd"}, "is no class"),
        (
            {"model": model(calculate_loss=BPR.__base__.calculate_loss)},
            "Mine needs the method calculate_loss",
        ),
        (
            {"model": model(calculate_loss=lambda *_: torch.ones(3))},
            "Mine.calculate_loss must give one number",
        ),
        ({"model": model(full_sort_predict=lambda *_: torch.ones(3))}, "Mine.full_sort_predict must give"),
        ({"pair_loss": torch.nn.Module}, "needs the method forward"),
        ({"metrics": [dict]}, "must extend RecBole's AbstractMetric"),
        ({"metrics": [type("Mine", (AbstractMetric,), {})]}, "Mine needs the method calculate_metric"),
        ({"metrics": [type("Mine", (Recall,), {"metric_need": ["rec.sigmas"]})]}, "Did you mean 'rec.sigma'"),
        (
            {"metrics": [type("Mine", (Recall,), {"calculate_metric": lambda *_: 0.5})]},
            "must give a dictionary",
        ),
        (
            {"model": "MF", "metrics": [type("Mine", (MAE,), {"metric_info": None})]},
            "calculate_metric failed",
        ),
        ({"calibration": calibrator(state=None)}, "Mine needs the method state"),
        ({"calibration": calibrator(state=lambda self: {"me": self})}, "Mine.state must give"),
        ({"calibration": calibrator(predict=lambda _, X: X["raw_score"] + 1)}, "Mine.predict must give"),
        (
            {
                "calibration": calibrator(
                    p=0,
                    fit=lambda self, *_: setattr(self, "p", 1),
                    predict=lambda self, X: X["raw_score"] * self.p,
                )
            },
            "Mine.restore must",
        ),
        ({"calibration": "plat"}, "Did you mean 'platt'"),
        ({"metrics": ["AUC"]}, "need to know which rows are liked"),
    ],
)
def test_a_broken_part_is_refused_before_the_training(run, monkeypatch, settings, message):
    monkeypatch.setattr(Training, "fit", lambda *_: pytest.fail("it trained"))
    with pytest.raises(UserError, match=message):
        run(**settings)


def test_labelled_rows_agree_with_scikit_learn_and_are_trained_on(run):
    rows = made_up_rows(400)
    rows["rating"] = np.where(rows.item_id.str[-1].isin(list("02468")), 5, 2)
    settings = {"eval_args": {"mode": "labeled"}, "threshold": {"rating": 4}, "train_neg_sample_args": None}
    done = run(
        "NeuMF",
        rows,
        metrics=["AUC", "LogLoss"],
        valid_metric="AUC",
        learning_rate=0.02,
        epochs=8,
        **settings,
    )
    test = read_table(done, "split/test")
    scores = done.predict(test).score.astype(float)
    assert done.metrics["auc"] == pytest.approx(roc_auc_score(test.rating >= 4, scores), abs=1e-3)
    assert done.metrics["logloss"] == pytest.approx(log_loss(test.rating >= 4, scores), rel=1e-3)
    assert done.metrics["auc"] > 0.95 and len(recbole_conf.load(done.path).recommend())


def test_a_files_unknown_key_only_warns_with_ones_own_class_too(data, caplog):
    Path("theirs.yaml").write_text("epochs: 1\nreport: False\nwandb_team: ours")
    assert (
        recbole_conf.run(model(), data, ["theirs.yaml"]).metrics
        and "without reading wandb_team" in caplog.text
    )


def test_a_calibrator_that_edits_its_arrays_harms_no_other(run):
    def careless(self, X, y, sample_weight):
        X["raw_score"] -= 9
        sample_weight /= sample_weight.sum()

    alone, beside = (
        run("EASE", calibration=[*first, "platt"]) for first in (["auto"], calibrator(fit=careless))
    )
    assert all(alone.metrics[key] == beside.metrics[key] for key in ("platt_ece@10", "baseline_ece@10"))


def test_the_trial_passes_a_model_that_prepares_its_epochs_and_changes_no_result(run):
    own, stock = (run(model, epochs=1).metrics for model in (type("Mine", (SGL,), {}), "SGL"))
    assert own == pytest.approx(stock, rel=1e-7)
