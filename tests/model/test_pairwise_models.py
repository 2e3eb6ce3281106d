import numpy as np
import pytest
import torch
from scipy import special, stats
from support import configure, dataset_of, made_up_rows, read_table

from recbole_conf import UserError
from recbole_conf.model.fold_in.ranking import by_dot_product
from recbole_conf.model.named import BPRMF, UAMF
from recbole_conf.model.pairwise import PREFERENCE
from recbole_conf.trainer.optimizers import WeightAverage

USERS, ITEMS, RIVALS = np.array([1, 2, 2]), np.array([3, 4, 5]), np.array([6, 7, 3])
TARGET = np.array([1, 0.5, 0])
BATCH = {"user_id": USERS, "item_id": ITEMS, "neg_item_id": RIVALS, PREFERENCE: TARGET.astype("float32")}
BATCH = {field: torch.from_numpy(values) for field, values in BATCH.items()}


def randomised(model_class, data, **settings):
    torch.manual_seed(0)
    config = configure(data, model_class.__name__, embedding_size=3, **settings)
    model = model_class(config, dataset_of(data))
    for weights in model.parameters():
        weights.data.normal_()
    return model, {
        name.split(".")[-1]: weights.detach().numpy() for name, weights in model.named_parameters()
    }


@pytest.mark.parametrize("form", ["bpr", "ranknet"])
def test_uamfs_loss_and_raw_confidence_by_hand(data, form):
    model, w = randomised(UAMF, data, pair_loss=form, reg_weight=0, precision_reg_weight=0)
    mean = (w["user_embedding"] @ w["item_embedding"].T).astype(float)
    variance = 1 / (np.exp(w["log_alpha"]) * np.outer(np.exp(w["log_user"]), np.exp(w["log_item"])))
    gap = stats.norm(
        mean[USERS, ITEMS] - mean[USERS, RIVALS], np.sqrt(variance[USERS, ITEMS] + variance[USERS, RIVALS])
    )
    target = TARGET if form == "ranknet" else 1
    expected = -(target * gap.logsf(0) + (1 - target) * gap.logcdf(0)).mean()
    assert model.calculate_loss(BATCH).item() == pytest.approx(expected, rel=1e-4)
    found = model.raw_confidence(BATCH["user_id"], BATCH["item_id"], model.predict(BATCH)).detach()
    np.testing.assert_allclose(found, stats.norm.cdf(mean / np.sqrt(variance))[USERS, ITEMS], rtol=1e-3)


@pytest.mark.parametrize("copies", [1, 40])  # the penalty has one path for small batches and one for large
def test_bprmfs_loss_by_hand(data, copies):
    model, w = randomised(BPRMF, data, reg_weight=0.1)
    user, item, rival = w["user_embedding"][USERS], w["item_embedding"][ITEMS], w["item_embedding"][RIVALS]
    expected = -special.log_expit((user * (item - rival)).sum(1)) + 0.1 * (user**2 + item**2 + rival**2).sum(
        1
    )
    batch = {field: values.repeat(copies) for field, values in BATCH.items()}
    assert model.calculate_loss(batch).item() == pytest.approx(expected.mean(), rel=1e-5)


def test_an_items_bias_is_added_to_its_score_and_penalised_like_its_vector(data):
    model, w = randomised(BPRMF, data, reg_weight=0.1, item_bias=True)
    users, items = w["user_embedding"], w["item_embedding"]
    scores = users @ items[:, :3].T + items[:, 3]
    squares = (users[USERS] ** 2).sum(1) + (items[ITEMS] ** 2 + items[RIVALS] ** 2).sum(1)
    expected = -special.log_expit(scores[USERS, ITEMS] - scores[USERS, RIVALS]) + 0.1 * squares
    assert model.calculate_loss(BATCH).item() == pytest.approx(expected.mean(), rel=1e-5)
    found = model.eval().full_sort_predict(BATCH).detach().view(len(USERS), -1)
    np.testing.assert_allclose(found, scores[USERS], atol=1e-5)


def test_a_folded_in_user_gets_the_whole_bias(run):
    model = run("UAMF", item_bias=True, calibration=False).recommender.model
    scoring = by_dot_product(model.module.eval(), model.dataset)
    assert scoring.items[:, -1].std() > 0
    # Whatever the taste, the vector's last entry comes from the constant feature alone, and is 1.
    np.testing.assert_allclose(scoring.to_vector[:, -1], np.eye(len(scoring.to_vector))[-1], atol=1e-6)


def test_a_hopeless_pair_has_a_finite_loss_and_gradient(data):
    model, _ = randomised(UAMF, data)
    model.backbone.user_embedding.data *= 1000
    model.calculate_loss(BATCH).backward()
    assert all(weights.grad.isfinite().all() for weights in model.parameters())


@pytest.mark.parametrize("model", ["UAMF", "BPRMF"])
def test_it_learns_what_popularity_cannot(run, as_dataset, model):
    path = as_dataset(made_up_rows(users=400, items=100))
    assert run(model, path, epochs=60).metrics["ndcg@10"] > 1.5 * run("Pop", path).metrics["ndcg@10"]


def test_ranknet_learns_the_order_of_ratings(run, as_dataset, rows):
    path = as_dataset(made_up_rows(users=400, least=25, most=45))
    done = run(dataset=path, pair_loss="ranknet", epochs=60, eval_step=0, topk=[10, 50])
    scored = read_table(done, "split/test").merge(read_table(done, "topk"))
    assert stats.spearmanr(scored.score, scored.rating)[0] > 0.3
    with pytest.raises(UserError, match="no column 'rating'"):
        run(dataset=as_dataset(rows.drop(columns="rating")), pair_loss="ranknet")


def test_the_weight_average_by_hand():
    layer = torch.nn.Linear(1, 1, bias=False)
    average, expected = WeightAverage(layer, epochs=1), 0.0
    for step in range(1, 13):
        layer.weight.data.fill_(step)
        average.update(steps_per_epoch=3)
        expected += (step - expected) / np.clip(step / 3, 1, 3)
    with average.applied():
        assert layer.weight.item() == pytest.approx(expected)
    assert layer.weight.item() == 12


def test_the_first_epoch_is_validated_as_it_can_be_the_best(run):
    history = run("UAMF", epochs=9, calibration=False).result["training"]["history"]
    assert [record["epoch"] for record in history if "valid" in record] == [1, 4, 8, 9]
