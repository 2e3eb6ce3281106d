import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from support import configure, loaded, read_table

from recbole_conf import UserError
from recbole_conf.model.gnn.conf_gnnrec import compress
from recbole_conf.trainer.batches import sampled_batches


@pytest.mark.parametrize("seed", range(10))
def test_the_compression_is_continuous_keeps_order_and_never_raises_a_score(seed):
    generator = np.random.default_rng(seed)
    mean, tau = torch.tensor(generator.normal(0, 3)), 10 ** generator.uniform(-2, 1)
    scores = mean + torch.from_numpy(np.sort(np.r_[generator.normal(0, 5, 500), -1e-9, 0, 1e-9]))
    found = compress(scores, mean, tau)
    assert (found.diff() > 0).all() and (found.diff() <= scores.diff() + 1e-12).all()
    assert found[scores <= mean].equal(scores[scores <= mean])
    assert compress(mean + tau * (np.e - 1), mean, tau).item() == pytest.approx(mean + tau)


@pytest.mark.parametrize("backbone", ["LightGCN", "UAGAT"])
@torch.no_grad()
def test_the_sampled_penalty_agrees_with_the_dense_one(data, backbone):
    config = configure(data, "ConfGNNRec", backbone=backbone, use_gpu=False, train_batch_size=10**6, min_steps=1,
                       train_neg_sample_args={"sample_num": 300})  # fmt: skip
    dataset, split = loaded(data)
    torch.manual_seed(0)
    np.random.seed(0)
    model = config.model_class(config, dataset).eval()
    next(model.parameters()).normal_(0, 8)
    raw = type(model).__bases__[1].full_sort_predict(model, {"user_id": torch.arange(61)}).view(61, -1)[:, 1:]
    confidence = compress(raw, raw.mean(dim=1, keepdim=True), config["tau"]).sigmoid()
    lacking = torch.ones_like(raw, dtype=torch.bool)
    lacking[split.train.users, split.train.items - 1] = lacking[0] = False
    dense = (confidence * confidence.exp().log1p())[lacking].mean()
    (batch,) = sampled_batches(config, dataset, model)
    assert model.penalty(batch["user_id"], batch["neg_item_id"]).item() == pytest.approx(
        dense.item(), rel=0.004
    )


def test_each_part_can_be_turned_off(run):
    settings = {"learning_rate": 0.05, "epochs": 20, "eval_step": 0}
    alone = read_table(run("LightGCN", **settings), "topk")
    neither, compressed, penalised = (
        run("ConfGNNRec", compress_scores=first, conf_weight=second, **settings)
        for first, second in ((False, 0), (True, 0), (False, 5))
    )
    lists = read_table(compressed, "topk")
    assert read_table(neither, "topk").equals(alone) and lists.item_id.equals(alone.item_id)
    assert lists.raw_confidence.mean() < alone.raw_confidence.mean()
    assert read_table(penalised, "topk").raw_confidence.mean() < alone.raw_confidence.mean()
    before = compressed.result["reliability"]["uncompressed"]
    assert np.average(
        [b["confidence"] for b in before], weights=[b["count"] for b in before]
    ) == pytest.approx(alone.raw_confidence.mean(), abs=1e-4)


def test_the_papers_protocol_and_its_diagram(run):
    done = run("ConfGNNRec", protocol="conf-gnnrec", learning_rate=0.05)
    lists, counts = read_table(done, "topk"), done.result["rows"]
    assert lists["rank"].max() == 20 and counts["test"] > 1.9 * counts["valid"]
    for stage, column in (("raw", "raw_confidence"), ("calibrated", "confidence")):
        found = [
            [part[key] for part in done.result["reliability"][stage]] for key in ("hit_rate", "confidence")
        ]
        np.testing.assert_allclose(found, calibration_curve(lists.hit, lists[column], n_bins=10))


def test_a_backbone_that_cannot_be_wrapped(run):
    with pytest.raises(UserError, match=r"Its backbones are .*LightGCN"):
        run("ConfGNNRec", backbone="EASE")
