"""Each compiled loop against its torch twin."""

import multiprocessing
import sys

import numpy as np
import pytest
import torch
from scipy import special, stats
from support import configure, dataset_of, loaded
from torch.nn.utils import parameters_to_vector

from recbole_conf.data.pairs import PairSet
from recbole_conf.model.base import rows
from recbole_conf.model.graph import Graph
from recbole_conf.model.incomplete_beta import betainc
from recbole_conf.model.kernels import beta
from recbole_conf.model.kernels.graphs import score_all
from recbole_conf.model.sparse import Sparse
from recbole_conf.trainer.compiled import CompiledTrainer
from recbole_conf.trainer.gibbs.conditionals import draw_normal, moments_in_torch
from recbole_conf.trainer.gradient import Trainer
from recbole_conf.trainer.kernels import gibbs
from recbole_conf.trainer.kernels.triples import draw_triples
from recbole_conf.trainer.optimizers import RowAdam


@pytest.mark.parametrize("item_bias", [False, True])
@pytest.mark.parametrize("init_std", [0.1, 1.5])  # the larger one reaches far into the tails
@pytest.mark.parametrize("name", ["UAMF", "BPRMF"])
def test_the_compiled_steps_are_those_of_autograd(data, name, init_std, item_bias):
    config = configure(data, name, init_std=init_std, item_bias=item_bias, use_gpu=False)
    dataset, split = loaded(data)
    torch.manual_seed(0)
    compiled, plain = (config.model_class(config, dataset) for _ in range(2))
    plain.load_state_dict(compiled.state_dict())
    seen = split.train.pairs
    triples, bounds = draw_triples(seen.counts, seen.items, seen.shape[1], 17, 0, 2)
    fields = ("user_id", "item_id", "neg_item_id")
    batches = [
        dict(zip(fields, part.T, strict=True))
        for part in torch.from_numpy(triples).long().split(np.diff(bounds).tolist())
    ]
    assert CompiledTrainer.suits(config)
    loss = CompiledTrainer(config, compiled).take_steps(triples, bounds) / len(batches)
    assert loss == pytest.approx(Trainer(config, plain)._train_epoch(batches, 0), rel=1e-4)
    ours, theirs = (parameters_to_vector(model.parameters()) for model in (compiled, plain))
    # Adam magnifies the rounding of a gradient that is nearly 0, so a rare weight differs by a part of one step.
    gaps = (ours - theirs).abs()
    assert gaps.quantile(0.995) < 2e-4 and gaps.max() < config["learning_rate"] / 2


def test_row_adam_is_sparse_adam():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Parameter(torch.randn(30, 4)), torch.nn.Embedding(30, 4, sparse=True)
    theirs.weight.data.copy_(ours)
    optimisers = RowAdam([ours], 0.1), torch.optim.SparseAdam(theirs.parameters(), 0.1, eps=1e-10)
    for ids in torch.randint(30, (20, 8)):
        for optimiser, found in zip(optimisers, (rows(ours, ids), theirs(ids)), strict=True):
            optimiser.zero_grad()
            (found - 5).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours, theirs.weight)


def test_triples_are_shuffled_rows_with_uniform_rivals_that_the_user_lacks():
    users, items = np.r_[np.repeat(np.arange(2, 3002), 2), [1] * 6], np.r_[[2, 5] * 3000, 1:7]
    seen = PairSet(users, items, (3002, 7))
    triples, bounds = draw_triples(seen.counts, seen.items, 7, 20, 1, 3)
    assert sorted(map(tuple, triples[:, :2])) == list(zip(users[:-6], items[:-6], strict=True))
    rivals, counts = np.unique(triples[:, 2], return_counts=True)
    assert rivals.tolist() == [1, 3, 4, 6] and stats.chisquare(counts).pvalue > 0.01
    assert abs(stats.spearmanr(triples[:, 0], np.repeat(np.arange(20), np.diff(bounds)))[0]) < 0.05
    assert stats.chisquare(np.diff(bounds)).pvalue > 0.01


@pytest.mark.parametrize("name", ["UAMF", "BPRMF", "LightGCN"])
def test_the_number_of_threads_changes_no_weight(run, name):
    weights = []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            weights.append(run(name, calibration=False).model.state_dict())
    finally:
        torch.set_num_threads(1)
    for other in weights[1:]:
        torch.testing.assert_close(other, weights[0], atol=0, rtol=0)


@pytest.mark.parametrize("size", [1, 2, 21])
def test_the_compiled_normal_draws_are_those_of_torch(size):
    torch.manual_seed(size)
    roots, (linear, noise) = torch.randn(150, size, 2 * size), torch.randn(2, 150, size)
    packed = (roots @ roots.mT + torch.eye(size))[(slice(None), *torch.tril_indices(size, size))]
    found = gibbs.draw(packed.numpy(), linear.numpy(), noise.numpy())
    np.testing.assert_allclose(found, draw_normal(packed, linear, noise), atol=1e-5)


@pytest.mark.parametrize("size", [3, 16, 35])
def test_the_moments_are_the_sums_of_outer_products(size):
    generator = np.random.default_rng(size)
    is_rated = (
        generator.random((40, 300)) < np.linspace(0, 1, 40)[:, None]
    )  # from no rating to several chunks
    ratings, roots = generator.normal(size=(40, 300)), generator.random(300)
    table = generator.normal(size=(300, size))
    vectors = np.tile(table, (40, 1, 1))
    vectors[..., -1] += ratings * roots
    expected = np.einsum("uj,uja,ujb->uab", is_rated, vectors, vectors)[(slice(None), *np.tril_indices(size))]

    pattern = Sparse(*np.nonzero(is_rated), is_rated.shape)
    ratings, table, roots = (torch.tensor(part).float() for part in (ratings[is_rated], table, roots))
    parts = pattern.starts, pattern.columns, ratings, torch.nn.functional.pad(table, (0, -size % 16)), roots
    np.testing.assert_allclose(gibbs.moments(*(part.numpy() for part in parts), size), expected, atol=1e-3)
    np.testing.assert_allclose(moments_in_torch(pattern, ratings, table, roots), expected, atol=1e-3)


@pytest.mark.parametrize(("width", "layers"), [(5, 1), (64, 2), (70, 3)])
def test_the_compiled_smoothing_and_its_gradient_are_those_of_matrix_powers(data, width, layers):
    graph = Graph(dataset_of(data))
    torch.manual_seed(width)
    table, pull = torch.randn(graph.shape[0], width, requires_grad=True), torch.randn(graph.shape[0], width)
    matrix = graph.matrix(graph.weights).to_dense()
    mean = sum(matrix.matrix_power(power) for power in range(layers + 1)) / (layers + 1)
    found = torch.cat(graph.smooth(*table.split(graph.sizes), layers))
    torch.testing.assert_close(found, mean @ table)
    torch.testing.assert_close(torch.autograd.grad(found, table, pull)[0], mean.T @ pull)
    with pytest.raises(RuntimeError):
        graph.smooth(table, table, layers)


def test_the_compiled_fraction_gives_scipys_incomplete_beta_function():
    generator = np.random.default_rng(0)
    a, b = np.exp(generator.uniform(-4, 3, (2, 700, 1))).astype(np.float32)
    x = generator.uniform(1e-6, 1 - 1e-6, (700, 4)).astype(np.float32)
    found = betainc(*map(torch.from_numpy, (a, b, x)), beta.fraction)
    np.testing.assert_allclose(found, special.betainc(a.astype(float), b, x), atol=7e-5)


@pytest.mark.parametrize("n_items", [1, 256, 600])
def test_the_compiled_network_is_that_of_torch(n_items):
    torch.manual_seed(n_items)
    users, items, weights = torch.randn(7, 12), torch.randn(n_items, 12), torch.randn(12)
    found = score_all(users.numpy(), items.T.contiguous().numpy(), weights.numpy(), 0.2)
    expected = torch.nn.functional.leaky_relu(users[:, None] + items, 0.2) @ weights
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_child_can_run_a_kernel_that_its_parent_has_run():
    arrays = np.ones((3, 2), np.float32), np.ones((2, 5), np.float32), np.ones(2, np.float32), 0.2
    expected = score_all(*arrays)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(score_all(*arrays), expected)
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
