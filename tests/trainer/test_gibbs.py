"""Each conditional is drawn many times at once, for copies of one user, and compared with its closed form."""

import numpy as np
import pytest
import torch
from scipy import stats

from recbole_conf.trainer.gibbs.conditionals import Side, draw_alpha, normal_wishart
from recbole_conf.trainer.gibbs.sampler import split_r_hat

COPIES, RATINGS = 40_000, np.array([1.0, -0.5, 0.3, 2.0])


@pytest.fixture
def sides():
    torch.manual_seed(0)
    users, items = torch.arange(COPIES).repeat_interleave(4), torch.arange(4).repeat(COPIES)
    ratings, cpu = torch.from_numpy(RATINGS).float().repeat(COPIES), torch.device("cpu")
    own, other = (
        Side(users, items, ratings, (COPIES, 4), 2, cpu),
        Side(items, users, ratings, (4, COPIES), 2, cpu),
    )
    own.factors[:], other.factors, other.vectors = 1.5, torch.tensor([0.5, 1, 2, 3]), torch.randn(4, 3)
    return own, other


def test_vectors(sides):
    own, other = sides
    mean, precision = np.array([0.5, -1, 0.2]), np.array([[2, 1, 0], [1, 3, -1], [0, -1, 2.0]])
    own.draw_vectors(other, torch.tensor(0.8), *(torch.from_numpy(v).float() for v in (mean, precision)))
    inputs, weights = np.c_[other.vectors[:, :2], np.ones(4)], 0.8 * 1.5 * other.factors.numpy()
    covariance = np.linalg.inv(precision + inputs.T * weights @ inputs)
    centre = covariance @ (precision @ mean + inputs.T * weights @ (RATINGS - other.vectors[:, 2].numpy()))
    np.testing.assert_allclose(own.vectors.mean(0), centre, atol=0.01)
    np.testing.assert_allclose(np.cov(own.vectors.numpy().T), covariance, atol=0.02 * covariance.max())


def test_precision_factors_and_alpha(sides):
    own, other = sides
    squares = own.draw_vectors(other, torch.tensor(0.8), torch.zeros(3), torch.eye(3))
    scores = own.vectors[:, :2] @ other.vectors[:, :2].T + own.vectors[:, 2:] + other.vectors[:, 2]
    np.testing.assert_allclose(
        squares, (RATINGS - scores.numpy()) ** 2 @ other.factors.numpy(), rtol=1e-3, atol=1e-3
    )
    own.draw_factors(torch.full([COPIES], 7.0), torch.tensor(0.8), shape=3)
    assert stats.kstest(own.factors, stats.gamma(3 + 4 / 2, scale=1 / (3 + 0.8 / 2 * 7)).cdf).pvalue > 0.01
    alphas = draw_alpha(torch.full([5000], 6.0), 10)
    assert stats.kstest(alphas, stats.gamma(1 + 5, scale=1 / (1 + 3)).cdf).pvalue > 0.01


def test_normal_wishart():
    torch.manual_seed(0)
    rows = torch.randn(8, 2).double() @ torch.tensor([[1, 0.8], [0, 0.5]]).double() + 1
    means, precisions = map(torch.stack, zip(*(normal_wishart(rows, 2.0) for _ in range(4000)), strict=True))
    centre = rows.mean(0).numpy()
    inverse_scale = 2 * np.eye(2) + 7 * np.cov(rows.numpy().T) + 1.6 * np.outer(centre, centre)
    wishart = stats.wishart(10, np.linalg.inv(inverse_scale))
    np.testing.assert_allclose(precisions.mean(0), wishart.mean(), rtol=0.04)
    np.testing.assert_allclose(precisions.var(0), wishart.var(), rtol=0.12)
    np.testing.assert_allclose(means.mean(0), 0.8 * centre, atol=0.03)
    np.testing.assert_allclose(np.cov(means.numpy().T), inverse_scale / (10 - 3) / 10, rtol=0.12)


def test_r_hat_tells_a_drifting_chain_from_a_settled_one():
    noise = torch.randn(1, 400, generator=torch.Generator().manual_seed(0))
    assert split_r_hat(noise) < 1.02 < 1.5 < split_r_hat(noise + torch.linspace(0, 6, 400))


def test_only_the_thinned_draws_after_the_burn_in_are_kept(run):
    done = run("CBPMF", epochs=40, burn_in=0.5, thinning=4)
    assert done.model.user_draws.shape[1] == done.result["training"]["convergence"]["draws"] == 5
    assert done.result["training"]["convergence"]["r_hat_median"] > 0.5
