import re

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.general_recommender import LightGCN as StockLightGCN
from scipy import stats
from support import ROOT, configure, dataset_of, loaded, made_up_rows, read_table

from recbole_conf.model.gnn.gat import AttentionLayer
from recbole_conf.model.graph import Graph
from recbole_conf.model.sparse import Sparse
from recbole_conf.trainer.batches import sampled_batches


def build(data, name, **settings):
    config, dataset = configure(data, name, use_gpu=False, **settings), dataset_of(data)
    torch.manual_seed(0)
    return config.model_class(config, dataset), config, dataset


def dense_adjacency(split):
    users, items = split.train.shape
    matrix = torch.zeros(users + items, users + items, dtype=torch.bool)
    matrix[split.train.users, split.train.items + users] = True
    return matrix | matrix.T


def test_the_sparse_gradients_agree_with_finite_differences():
    torch.manual_seed(0)
    pattern = Sparse(*np.nonzero(torch.rand(6, 5).numpy() < 0.4), (6, 5))
    values, dense = (torch.randn(shape).double().requires_grad_() for shape in ([len(pattern.rows)], [5, 3]))
    torch.testing.assert_close(pattern(values, dense), pattern.matrix(values).to_dense() @ dense)
    assert torch.autograd.gradcheck(lambda v, x: pattern(pattern.softmax(v), x), (values, dense))


def test_attention_agrees_with_a_dense_calculation_and_hides_both_edges_of_a_pair(data):
    dataset, split = loaded(data)
    graph, layer = Graph(dataset, self_loops=True), AttentionLayer(8, 2).double()
    edges = dense_adjacency(split).fill_diagonal_(True)
    users, items = torch.from_numpy(split.train.users[:40]), torch.from_numpy(split.train.items[:40])
    edges[users, items + graph.sizes[0]] = edges[items + graph.sizes[0], users] = False
    nodes, heads = (300 * torch.randn(len(edges), 8)).double().requires_grad_(), []
    for values, (own, other) in zip(layer.project(nodes).chunk(2, dim=1), layer.attention, strict=True):
        logits = torch.nn.functional.leaky_relu((values @ own)[:, None] + values @ other, 0.2)
        heads.append(logits.masked_fill(~edges, -torch.inf).softmax(dim=1) @ values)
    ours, theirs = layer(graph, nodes, graph.positions((users, items))), torch.cat(heads, dim=1)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(out.sin().sum(), [nodes, *layer.parameters()]) for out in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-4)


def test_fast_lightgcn_has_the_stock_loss_and_gradients(data):
    ours, config, dataset = build(data, "LightGCN", n_layers=3)
    torch.manual_seed(0)
    stock, batch = StockLightGCN(config, dataset), next(iter(sampled_batches(config, dataset, ours)))
    losses = [model.calculate_loss(batch).sum() for model in (ours, stock)]
    torch.testing.assert_close(*losses)
    gradients = [
        torch.autograd.grad(loss, m.parameters()) for loss, m in zip(losses, (ours, stock), strict=True)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-9)


def test_the_interval_loss_scores_the_observed_rating(data):
    head = build(data, "PRGAT", mse_weight=0.3)[0].head
    error, delta = np.array([0.0, 0.7, -2.5]), 0.5 / head.ratings.std
    mass = stats.norm.cdf(error + delta, scale=0.8) - stats.norm.cdf(error - delta, scale=0.8)
    found = head.row_losses(torch.from_numpy(error), torch.tensor(0.8**-2).double().log())
    np.testing.assert_allclose(found, 0.3 * error**2 - np.log(mass), rtol=1e-6)


@pytest.mark.parametrize("name", ["LightGCN", "UALightGCN", "PRGAT"])
@torch.no_grad()
def test_evaluation_propagates_once_and_never_from_old_weights(data, name):
    model, users, calls = build(data, name)[0].eval(), {"user_id": torch.arange(1, 5)}, []
    getattr(model, "backbone", model).graph.register_forward_hook(lambda *_: calls.append(1))
    before, count = model.full_sort_predict(users), len(calls)
    assert model.full_sort_predict(users).equal(before) and len(calls) == count > 0
    saved = {key: value.clone() for key, value in model.state_dict().items()}
    next(model.parameters()).mul_(3)
    assert not model.full_sort_predict(users).equal(before)
    model.load_state_dict(saved)
    assert model.full_sort_predict(users).equal(before)


@pytest.mark.parametrize("name", ["LightGCN", "UALightGCN", "UAGAT", "PRGAT", "PRLightGCN"])
def test_isolated_nodes_and_a_user_with_every_item(run, as_dataset, rows, name):
    lone = pd.DataFrame(
        {"user_id": "u1", "item_id": [f"new{n}" for n in range(30)], "rating": 3, "timestamp": 1}
    )
    everything = pd.DataFrame(
        {"user_id": "all", "item_id": rows.item_id.unique(), "rating": 4, "timestamp": 1}
    )
    for extra in (lone, everything):
        lists = read_table(run(name, as_dataset(pd.concat([rows, extra])), topk=[10, 90]), "topk")
        assert set(extra.user_id) <= set(lists.user_id) and np.isfinite(lists.score).all()


@pytest.mark.parametrize("name", ["BPRGAT", "UAGAT", "UALightGCN"])
def test_they_learn_what_popularity_cannot(run, as_dataset, name):
    path = as_dataset(made_up_rows(users=400, items=100))
    done = run(name, path, epochs=20, train_batch_size=512)
    assert done.metrics["ndcg@10"] > 1.4 * run("Pop", path).metrics["ndcg@10"]


def test_the_guide_to_ones_own_backbone(data):
    code, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    names = {"__name__": "guide"}
    exec(code.replace('"ml-100k"', repr(str(data))), names)
    assert names["ranking"].model.backbone.mix.weight.grad.any()
    assert read_table(names["ranking"], "topk").confidence.between(0, 1).all()
    assert names["rating"].metrics["rmse"] < 1.5
