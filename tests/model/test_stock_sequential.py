"""RecBole's sequential models and a user's own: what each needs, and the faults that are mended."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction
from support import made_up_rows, stage_of, tiny_sequential, write_atomic, write_side_files

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.model.table.models import MODELS
from recbole_conf.trainer.models import Single
from recbole_conf.trainer.training import Training

pytestmark = pytest.mark.filterwarnings("ignore")  # stock models warn on current torch

ROWS = made_up_rows(users=40, items=20, least=5, most=9)
HISTORY = pd.DataFrame({"user_id": "new", "item_id": ["i1", "i2"], "timestamp": [1, 2]})
OWN_MODEL = """
from recbole.model.abstract_recommender import SequentialRecommender
from torch import nn


class Markov(SequentialRecommender):
    default_settings = {"loss_type": "CE"}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.steps = nn.Embedding(self.n_items, self.n_items)
        nn.init.zeros_(self.steps.weight)

    def logits(self, interaction):
        return self.gather_indexes(self.steps(interaction[self.ITEM_SEQ]), interaction[self.ITEM_SEQ_LEN] - 1)

    def calculate_loss(self, interaction):
        return nn.functional.cross_entropy(self.logits(interaction), interaction[self.POS_ITEM_ID])

    def predict(self, interaction):
        return self.logits(interaction).gather(1, interaction[self.ITEM_ID][:, None])
"""


@pytest.fixture(scope="module")
def with_sides(tmp_path_factory):
    path = write_atomic(ROWS, tmp_path_factory.mktemp("sides") / "made.inter")
    write_side_files(ROWS, path)
    return path


def training_of(name, data=ROWS, **settings):
    setup, stage = stage_of(data, name, **tiny_sequential(name) | settings)
    training = Training(setup, stage.data)
    training.stage = stage
    return training


def scores_of(training, needed=None):
    history, model = training.stage.data.events, Single(training.setup, training.dataset, training.module)
    scorer = model.uncalibrated(history, training.stage.task).scorer
    return scorer.score_all(history.queries(np.arange(1, 41)), needed).values


def test_ones_own_model_is_trained_reloaded_and_given_a_history(monkeypatch):
    Path("own_markov.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())
    walks = [(f"u{user}", str((user + time) % 30), time) for user in range(90) for time in range(6)]
    pd.DataFrame(walks, columns=["user_id", "item_id", "timestamp"]).to_csv("walks.csv", index=False)
    flags = "--model=own_markov:Markov --dataset=walks.csv --epochs=2 --report=False --output_dir=out"
    assert main(["run", *flags.split()]) == 0
    done = recbole_conf.load("out", "own_markov:Markov")
    assert done.metrics["mrr@10"] == 1
    best = done.recommend(history=HISTORY.assign(item_id=["3", "17"]), k=1)
    assert best.item_id[0] == "18" and best.confidence[0] > 0.8
    # It might read the user's id, so histories are calibrated without one.
    assert "usual" in done.recommender.calibration.cases


@pytest.mark.parametrize("name", [name for name, row in MODELS.items() if row.abilities.is_sequential])
def test_a_model_takes_histories_exactly_if_it_ignores_the_users_id(with_sides, name):
    training = training_of(name, with_sides)
    model, batch = training.module.eval(), next(iter(training.batches))
    scores = []
    for user in (1, 2):
        users = torch.full((len(batch),), user)
        with torch.no_grad():
            asked = Interaction(batch.interaction | {"user_id": users, "item_id": users * 0 + 3})
            asked["item_length"] = torch.ones_like(users)
            scores.append(model.predict(asked) if name in ("DIN", "DIEN") else model.full_sort_predict(asked))
    assert torch.equal(*scores) == MODELS[name].abilities.takes_histories


def test_a_model_of_user_ids_refuses_a_history(run):
    with pytest.raises(UserError, match="FPMC cannot score a history"):
        run("FPMC", ROWS, epochs=1).recommend(history=HISTORY)


def test_pairs_are_scored_a_few_at_a_time_and_only_where_needed(monkeypatch):
    training = training_of("DIN")
    whole, sizes, predict = scores_of(training), [], training.module.predict
    monkeypatch.setattr("recbole_conf.model.sequential.scorer._PLACES_AT_ONCE", 60)
    training.module.predict = lambda pairs: sizes.append(len(pairs)) or predict(pairs)
    needed = np.arange(25), np.arange(25) % 7 + 1
    torch.testing.assert_close(scores_of(training, needed)[needed], whole[needed])
    assert sizes == [10, 10, 5]


def test_shan_ranks_as_it_trains():
    training = training_of("SHAN")
    model, batch = training.module.eval(), next(iter(training.batches))
    with torch.no_grad():
        ranked = model.full_sort_predict(batch).gather(1, batch["item_id"][:, None])[:, 0]
        torch.testing.assert_close(ranked, model.predict(batch))


def test_fearec_is_given_the_prefixes_that_end_in_each_item(capsys):
    training = training_of("FEARec", contrast="us_x")
    model, batch = training.module, next(iter(training.batches))
    lists = model.dataset.inter_feat["item_id_list"]
    found = [(item, lists[row].tolist()) for item, rows in model.same_item_index.items() for row in rows]
    assert sorted(found) == sorted(
        zip(batch["item_id"].tolist(), batch["item_id_list"].tolist(), strict=True)
    )
    assert model.calculate_loss(batch).isfinite()
    assert not capsys.readouterr().out


def test_an_item_starts_from_its_entitys_vector(with_sides):
    training = training_of("GRU4RecKG", with_sides)
    written = pd.read_csv(with_sides.with_suffix(".ent"), sep="\t", index_col=0).iloc[:, 0]
    expected = [
        np.array(written[f"e{item}"].split(), float) for item in training.dataset.catalogues.items.ids[1:]
    ]
    np.testing.assert_allclose(training.module.entity_embedding.weight[1:].detach(), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["BERT4Rec", "DIEN"])
def test_a_batch_of_single_events_has_a_loss_and_gradients(name):
    training = training_of(name, ROWS.groupby("user_id").head(4))
    loss = training.module.calculate_loss(next(iter(training.batches)))
    loss.backward()
    assert loss.isfinite()
    assert all(one.grad.isfinite().all() for one in training.module.parameters() if one.grad is not None)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("SASRecF", {"load_col": {}}, "--load_col.item=[item_id,class]"),
        ("S3Rec", {"load_col": {}}, "NAME.item"),
        ("KSR", {}, "made.rel"),
        ("GRU4RecKG", {"embedding_size": 4}, "embedding_size numbers"),
        ("S3Rec", {"pre_model_path": "weights.pth"}, "unpickle"),
        ("SASRecCPR", {"loss_type": "BPR"}, "must be one of CE"),
        ("BERT4Rec", {"MAX_ITEM_LIST_LENGTH": 4}, "mask nothing"),
        ("SASRec", {"transform": "crop_itemseq"}, "needs eta"),
        ("SASRec", {"n_heads": 3}, "not a multiple"),
        ("FEARec", {"MAX_ITEM_LIST_LENGTH": 7}, "even"),
    ],
)
def test_what_a_model_lacks_is_named(run, as_dataset, name, settings, cause):
    if name not in MODELS:
        pytest.skip("RecBole 1.2.0 lacks it")
    write_side_files(ROWS, data := as_dataset(ROWS))
    data.with_suffix(".rel").unlink()
    with pytest.raises(UserError, match=re.escape(cause)):
        run(name, data, **tiny_sequential(name) | settings)


def test_a_model_of_labels_needs_negatives(run):
    with pytest.raises(UserError, match="trains on negative items"):
        run("DIN", ROWS, train_neg_sample_args=None)
