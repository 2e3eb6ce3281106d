"""What CBPMFPlus adds to CBPMF, held against dense calculations, scipy and made-up data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from support import read_table

import recbole_conf
from recbole_conf.model.rating.bayesian import projections, rater_features
from recbole_conf.model.sparse import Sparse
from recbole_conf.trainer.gibbs.conditionals import OrderedProbit, Side
from recbole_conf.trainer.gibbs.sampler import RegressionPrior


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_features_are_those_of_a_dense_svd():
    rated = np.random.default_rng(0).random((60, 30)) < 0.3
    rated[0] = False
    pattern = Sparse(*np.nonzero(rated), rated.shape)
    ones, counts = torch.ones(rated.sum()), rated.sum(1).clip(min=1)
    left, values, right = np.linalg.svd(rated / np.sqrt(np.outer(counts, rated.sum(0))))
    matrices = pattern.matrix(ones), pattern.transposed(ones)
    for matrix, projection, vectors in zip(matrices, projections(pattern, 5), (left, right.T), strict=True):
        found = rater_features(matrix, projection, torch.tensor(4.0)).numpy()[1:]
        expected = vectors[1:, 1:6] * values[1:6]
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
        np.testing.assert_allclose(found[:, :5] @ found[:, :5].T, expected @ expected.T, atol=1e-3)
    of_users = rater_features(matrices[0], projections(pattern, 5)[0], torch.tensor(4.0))
    np.testing.assert_allclose(of_users[1:, 5], np.log(counts[1:] / 4), atol=1e-6)
    assert of_users[0].tolist() == [0] * 6 + [1]


def test_the_regression_prior():
    features, vectors = torch.randn(13, 3), torch.randn(13, 2) @ torch.tensor([[1, 0.8], [0, 0.5]]) + 1
    prior, draws = RegressionPrior(features, torch.arange(13) > 0, torch.tensor([0, 0, 1])), []
    for _ in range(3000):
        prior.penalties = torch.tensor([2.0, 0.5]).double()
        means, precision = prior.draw(vectors, 1.5)
        draws.append((prior.weights, precision, prior.penalties))
    weights, precisions, penalties = (torch.stack(part).numpy() for part in zip(*draws, strict=True))
    np.testing.assert_allclose(means, features.numpy() @ weights[-1], atol=1e-5)

    inputs, targets, penalty = features[1:].numpy(), vectors[1:].numpy(), np.diag([2, 2, 0.5])
    row_covariance = np.linalg.inv(inputs.T @ inputs + penalty)
    centre = row_covariance @ inputs.T @ targets
    errors = targets - inputs @ centre
    inverse_scale = 1.5 * np.eye(2) + errors.T @ errors + centre.T @ penalty @ centre
    wishart = stats.wishart(14, np.linalg.inv(inverse_scale))
    np.testing.assert_allclose(precisions.mean(0), wishart.mean(), rtol=0.04)
    np.testing.assert_allclose(precisions.var(0), wishart.var(), rtol=0.12)
    np.testing.assert_allclose(weights.mean(0), centre, atol=0.03)
    covariance = np.kron(row_covariance, inverse_scale / (14 - 3))
    np.testing.assert_allclose(np.cov(weights.reshape(-1, 6).T), covariance, atol=0.1 * covariance.max())
    squares = np.einsum("nfi,nij,nfj->nf", weights, precisions, weights)
    for group, members in enumerate([[0, 1], [2]]):
        rate = 1 + squares[:, members].sum(axis=1) / 2
        assert stats.kstest(penalties[:, group] * rate, stats.gamma(1 + len(members)).cdf).pvalue > 0.01


def test_overrelaxation_leaves_each_vectors_own_conditional_in_place():
    copies, cpu = 30_000, torch.device("cpu")
    users, items, ratings = torch.arange(copies), torch.zeros(copies).long(), torch.ones(copies)
    own, other = (
        Side(users, items, ratings, (copies, 1), 1, cpu),
        Side(items, users, ratings, (1, copies), 1, cpu),
    )
    other.vectors = torch.tensor([[2.0, 0.25]])
    means, precision = torch.randn(copies, 2), torch.tensor([[2.0, 1], [1, 3]])
    covariance = np.linalg.inv(precision.numpy() + np.outer([2, 1], [2, 1]))
    centres = ((means @ precision).numpy() + 0.75 * np.array([2, 1])) @ covariance
    gaps = []
    for overrelaxation in (0.0, 0.7):
        own.draw_vectors(other, torch.tensor(1.0), means, precision, overrelaxation)
        gaps.append(own.vectors.numpy() - centres)
        np.testing.assert_allclose(gaps[-1].T @ gaps[-1] / copies, covariance, atol=0.02)
    np.testing.assert_allclose(gaps[0].T @ gaps[1] / copies, -0.7 * covariance, atol=0.02)


@pytest.mark.parametrize("score", [-2.5, 0.2, 2.5, 30])
def test_latent_values_are_truncated_normals(score):
    probit = OrderedProbit(torch.full([3], 5000), torch.tensor([0.2, 0.5, 0.3]))
    edges = stats.norm.ppf([0, 0.2, 0.7, 1])
    drawn = probit.draw_latent(torch.full([15_000], float(score)), torch.full([15_000], 2.0)).view(3, -1)
    for values, lower, upper in zip(drawn, edges, edges[1:], strict=False):
        assert values.isfinite().all() and lower - 1e-4 < values.min() and values.max() < upper + 1e-4
        if score < 30:
            truth = stats.truncnorm(2 * (lower - score), 2 * (upper - score), score, 0.5)
            assert stats.kstest(values, truth.cdf).pvalue > 0.001


def test_a_cut_point_follows_its_posterior_on_a_grid():
    counts, scores, sharpness = torch.tensor([5, 12, 20, 5]), torch.randn(42), torch.rand(42) + 0.5
    probit, drawn = OrderedProbit(counts, torch.full([4], 0.25)), []
    for _ in range(4000):
        probit.move_cut_points(scores, sharpness, parity=0)
        drawn.append(probit.cut_points[1].item())
    low, high = stats.norm.ppf([0.25, 0.75])
    np.testing.assert_allclose(probit.cut_points[[0, 2]], [low, high])
    grid, latent = np.linspace(low, high, 400)[1:-1], stats.norm(scores.numpy(), 1 / sharpness.numpy())
    below = latent.cdf(grid[:, None])
    density = (below - latent.cdf(low))[:, 5:17].prod(1) * (latent.cdf(high) - below)[:, 17:37].prod(1)
    mean = np.average(grid, weights=density)
    assert np.mean(drawn) == pytest.approx(mean, abs=0.015)
    assert np.var(drawn) == pytest.approx(np.average((grid - mean) ** 2, weights=density), rel=0.15)


@pytest.fixture(scope="module")
def uneven():
    """Users rate what they like, on five levels of uneven width. `mass` is each rating's true chance."""
    generator, cuts = np.random.default_rng(0), np.array([-0.6, -0.3, 1.2, 1.6])
    taste = generator.normal(size=(600, 2)) @ generator.normal(size=(2, 100)) * 0.6
    user, item = np.nonzero(generator.random(taste.shape) < 0.3 * stats.norm.cdf(2 * taste))
    level = np.searchsorted(cuts, taste[user, item] + 0.5 * generator.normal(size=len(user)))
    edges, latent = np.r_[-np.inf, cuts, np.inf], stats.norm(taste[user, item], 0.5)
    mass = latent.cdf(edges[level + 1]) - latent.cdf(edges[level])
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": level + 1}), cuts, mass


def test_each_change_helps_where_it_is_true_and_the_cut_points_are_found(run, as_dataset, uneven):
    rows, cuts, mass = uneven
    data, short = as_dataset(rows), {"epochs": 100, "embedding_size": 4, "calibration": False}
    both, no_prior, no_probit = (
        run("CBPMFPlus", data, **short, **change)
        for change in ({}, {"singular_vectors": 0}, {"ordered_probit": False})
    )
    assert both.metrics["rmse"] < 0.99 * no_prior.metrics["rmse"]
    assert both.metrics["raw_nll"] < min(no_probit.metrics["raw_nll"] - 0.1, -np.log(mass).mean() + 0.2)
    widths = both.model.cut_points.mean(dim=0).diff().cpu()
    np.testing.assert_allclose(widths / widths.sum(), np.diff(cuts) / np.ptp(cuts), atol=0.02)


def test_with_every_change_off_it_is_cbpmf(run):
    shared = {"epochs": 12, "burn_in": 0.5, "thinning": 2, "wishart_prior": 1.0}
    off = {"singular_vectors": 0, "ordered_probit": False, "overrelaxation": 0}
    plain, plus = (
        read_table(done, "predictions")
        for done in (run("CBPMF", **shared), run("CBPMFPlus", **shared, **off))
    )
    np.testing.assert_allclose(plus[["mean", "raw_confidence"]], plain[["mean", "raw_confidence"]], atol=2e-3)


def test_the_saved_model_gives_the_masses_and_a_users_prior(run):
    model = recbole_conf.load(run("CBPMFPlus", epochs=20, embedding_size=3).path).model.cpu()
    user, item = model.ratings.users[:1], model.ratings.items[:1]
    means = (model.user_draws[user].double() * model.item_draws[item]).sum(dim=2).T
    stds = (model.user_noise[user] * model.item_noise[item]).sqrt().T
    below = stats.norm.cdf(model.cut_points, means, stds).mean(axis=0)
    np.testing.assert_allclose(model.distribution(user, item).masses[0], np.diff([0, *below, 1]), atol=1e-5)

    rated = torch.zeros(model.n_users, model.n_items)
    rated[model.ratings.users, model.ratings.items] = 1
    features = rater_features(rated.to_sparse_csr(), model.user_projection, model.usual_user_count)
    prior_means = torch.einsum("uf,dfk->udk", features, model.user_prior_weights)
    gaps = model.user_draws[..., :-1].float() - prior_means
    assert gaps[0].abs().max() < 2e-3  # an unknown user stands at the prior's mean
    distances = torch.einsum("udi,dij,udj->ud", gaps[1:], model.user_prior_precision, gaps[1:])
    assert distances.mean() == pytest.approx(4, rel=0.3)  # a chi-square's mean
