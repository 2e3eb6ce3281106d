"""The same rows and the same figures as stock RecBole, and the faults that are mended."""

import functools

import numpy as np
import pytest
import torch
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed
from support import loaded, read_table, stock_config, tiny_sequential

pytestmark = pytest.mark.filterwarnings("ignore")  # stock RecBole's, on current pandas and torch

COLUMNS = {"inter": ["user_id", "item_id", "rating", "timestamp"]}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seed": 7, "eval_args": {"split": {"RS": [7, 1, 2]}}},
        {"eval_args": {"order": "TO"}},
        {"eval_args": {"group_by": "none"}},
        {"eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO"}},
        {"eval_args": {"split": {"LS": "test_only"}}},
        {"eval_args": {"split": {"LS": "valid_only"}}},
        {"user_inter_num_interval": "[5,inf)", "item_inter_num_interval": "[9,40]"},
        {"val_interval": {"rating": "[4,inf)"}},
        {"rm_dup_inter": "last"},
    ],
    ids=str,
)
def test_the_split_is_stock_recboles(rows, as_dataset, settings):
    few = (
        rows.groupby("user_id").cumcount() <= rows.user_id.str[1:].astype(int) // 3
    )  # users of 1, 2, 3... rows
    path = as_dataset(rows[few].assign(timestamp=rows.timestamp % 500))  # exact in float32, and with ties
    config = stock_config("BPR", path, load_col=COLUMNS, **settings)
    init_seed(config["seed"], True)
    expected = create_dataset(config).build()
    torch.rand(3)  # the global generator has no say in our split
    dataset, split = loaded(path, ties="file", **settings)
    for stock, part in zip(expected, (split.train, split.valid, split.test), strict=True):
        assert stock.inter_feat["user_id"].tolist() == part.users.tolist()
        assert stock.inter_feat["item_id"].tolist() == part.items.tolist()
    assert list(expected[0].field2id_token["item_id"]) == list(dataset.catalogues.items.ids)


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("BPR", {"epochs": 30, "stopping_step": 2}),
        ("BPR", {"train_neg_sample_args": {"sample_num": 2, "dynamic": True, "candidate_num": 3}}),
        ("EASE", {}),
        ("EASE", {"reg_weight": 0.01}),
        ("LightGCN", {}),
        ("SLIMElastic", {"alpha": 0.01}),
        ("NGCF", {"message_dropout": 0.0}),
        ("SpectralCF", {}),
        ("GCMC", {}),
        ("SGL", {}),
        ("NeuMF", {"train_neg_sample_args": {"sample_num": 2}}),
        ("MultiVAE", {}),
        ("RecVAE", {}),
    ],
    ids=str,
)
def test_a_stock_model_gets_stock_figures(data, run, monkeypatch, model, extra):
    metrics = ["Recall", "MRR", "NDCG", "MAP", "Hit", "Precision", "GAUC", "ShannonEntropy"]
    settings = {"epochs": 3, "train_batch_size": 256, "learning_rate": 0.01, "metrics": metrics} | extra
    ours = run(model, **settings)

    monkeypatch.setattr(torch, "load", functools.partial(torch.load, weights_only=False))
    config = stock_config(model, data, **settings)
    init_seed(2020, True)
    train, valid, test = data_preparation(config, create_dataset(config))
    init_seed(2020, True)
    trainer = get_trainer(config["MODEL_TYPE"], model)(config, get_model(model)(config, train._dataset))
    _, best = trainer.fit(train, valid, verbose=False)
    for phase, stock in (("valid", best), ("test", trainer.evaluate(test))):
        assert {key: ours.result[phase][key] for key in stock} == pytest.approx(dict(stock), abs=6e-5)


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("SASRec", {"train_neg_sample_args": None}),
        ("GRU4Rec", {"train_neg_sample_args": None}),
        ("GRU4Rec", {"loss_type": "BPR"}),
    ],
    ids=str,
)
def test_a_sequential_model_gets_stock_losses_and_figures(rows, as_dataset, run, monkeypatch, model, extra):
    data = as_dataset(rows.assign(timestamp=rows.timestamp % 100))  # exact in float32, and with ties
    settings = {"epochs": 3, "train_batch_size": 256, "learning_rate": 0.01} | tiny_sequential(model) | extra
    ours = run(model, data, ties="file", **settings)

    monkeypatch.setattr(torch, "load", functools.partial(torch.load, weights_only=False))
    config = stock_config(model, data, load_col=COLUMNS, **settings)
    init_seed(2020, True)
    train, valid, test = data_preparation(config, create_dataset(config))
    init_seed(2020, True)
    trainer = get_trainer(config["MODEL_TYPE"], model)(config, get_model(model)(config, train._dataset))
    _, best = trainer.fit(train, valid, verbose=False)
    losses = [record["loss"] * len(train) for record in ours.result["training"]["history"]]
    assert losses == pytest.approx(list(trainer.train_loss_dict.values()), rel=1e-5)
    for phase, stock in (("valid", best), ("test", trainer.evaluate(test))):
        assert {key: ours.result[phase][key] for key in stock} == pytest.approx(dict(stock), abs=6e-5)


def test_pop_counts_every_training_row(run):
    done = run("Pop")
    counts, lists = read_table(done, "split/train").item_id.value_counts(), read_table(done, "topk")
    np.testing.assert_allclose(lists.score, counts[lists.item_id] / counts.max())


def test_a_graph_model_has_its_graph(run):
    done = run("NGCF")
    assert len(done.model.norm_adj_matrix.values) == 2 * done.result["rows"]["train"]


def test_the_exposure_metrics_that_crash_in_stock(run):
    done = run(metrics=["ItemCoverage", "AveragePopularity", "GiniIndex", "TailPercentage"])
    counts, lists = read_table(done, "split/train").item_id.value_counts(), read_table(done, "topk")
    assert done.metrics["averagepopularity@10"] == pytest.approx(lists.item_id.map(counts).fillna(0).mean())
    assert done.metrics["itemcoverage@10"] == pytest.approx(lists.item_id.nunique() / done.model.n_items)
    assert 0 < done.metrics["giniindex@10"] < 1 and "tailpercentage@10" in done.metrics


def test_ract_runs_its_three_stages_without_a_file(run):
    done = run("RaCT", train_stage="finetune", pretrain_epochs=1, metrics_k=10)
    assert done.model.train_stage == "finetune" and done.metrics["ndcg@10"] > 0
