import numpy as np
import pytest
import torch
from scipy import special, stats

from recbole_conf.calibration.distributions import Gaussian, Masses, log_normal_mass
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.model.incomplete_beta import betainc

STARS = RatingScale.of(np.arange(1.0, 6))
JESTER = RatingScale.of(np.linspace(-10, 10, 99))


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize("largest", [1, 10, 100, 2000])
def test_the_incomplete_beta_function_agrees_with_scipy(largest):
    generator = np.random.default_rng(0)
    a, b = np.exp(generator.uniform(np.log(0.01), np.log(largest), (2, 5000)))
    x = np.where(generator.random(5000) < 0.5, generator.random(5000), generator.beta(a, b)).clip(
        1e-6, 1 - 1e-6
    )
    found = betainc(*map(torch.from_numpy, (a, b, x)))
    np.testing.assert_allclose(found, special.betainc(a, b, x), atol=1e-8)
    single = [torch.from_numpy(values).float() for values in (a, b, x)]
    exact = special.betainc(*(values.double().numpy() for values in single))
    np.testing.assert_allclose(betainc(*single), exact, atol=1e-5 + 3e-6 * largest)


def test_its_gradients_agree_with_finite_differences_and_the_density():
    a, b, x = doubles(0.2, 0.7, 3, 25, 1), doubles(0.4, 5, 0.3, 30, 1), doubles(0.1, 0.5, 0.95, 0.45, 0.7)
    density = stats.beta.pdf(x, a, b)
    assert torch.autograd.gradcheck(betainc, [values.requires_grad_() for values in (a, b, x)])
    np.testing.assert_allclose(torch.autograd.grad(betainc(a, b, x).sum(), x)[0], density, rtol=1e-6)


def test_the_scale_is_read_or_stated():
    assert RatingScale.of(np.array([0.5, 5, 3.5, np.nan])).values == (0.5, 3.5, 5)
    assert RatingScale.of(np.array([2.0, 3]), [1, 3, 0.5]).values == (1, 1.5, 2, 2.5, 3)
    assert (JESTER.low, JESTER.high, JESTER.has_levels, JESTER.step) == (-10, 10, False, 1)


def test_a_gaussian_agrees_with_scipy():
    normal, rating = stats.norm(3.4, 0.8), doubles(5.0)
    ours = Gaussian(doubles(3.4), doubles(0.8), STARS)
    assert ours.log_prob(rating).item() == pytest.approx(normal.logsf(4.5))
    assert ours.log_masses().exp().sum().item() == pytest.approx(1)
    assert Gaussian(ours.mean, ours.std, JESTER).log_prob(rating).item() == pytest.approx(normal.logpdf(5))
    assert torch.cat(ours.interval(0.9)).tolist() == pytest.approx(normal.interval(0.9))
    assert ours.within(ours.mean, 1).item() == pytest.approx(normal.cdf(4.4) - normal.cdf(2.4))
    assert log_normal_mass(doubles(40.0), doubles(41.0)).item() == pytest.approx(stats.norm.logsf(40))


@pytest.mark.parametrize("scale", [STARS, JESTER])
def test_masses_agree_with_scipy(scale):
    masses = np.random.default_rng(0).dirichlet(np.ones(len(scale.values)))
    if scale.has_levels:
        other = stats.rv_discrete(values=(scale.values, masses))
    else:
        other = stats.rv_histogram((masses, np.linspace(-10, 10, 21)))
    ours, rating = Masses(torch.from_numpy(masses)[None], scale), 2 if scale.has_levels else 2.3
    assert (ours.mean.item(), ours.std.item()) == pytest.approx((other.mean(), other.std()))
    assert torch.cat(ours.interval(0.8)).tolist() == pytest.approx(other.interval(0.8))
    assert ours.within(doubles(3.2), 1).item() == pytest.approx(other.cdf(4.2) - other.cdf(2.2))
    log_prob = other.logpmf(rating) if scale.has_levels else other.logpdf(rating)
    assert ours.log_prob(doubles(rating)).item() == pytest.approx(log_prob)

    grid = np.arange(-12, 12, 1e-3) + 5e-4
    gaussian = Gaussian(doubles(3.0), doubles(1.5), scale)
    for distribution, cdf in ((ours, other.cdf), (gaussian, stats.norm(3, 1.5).cdf)):
        integral = ((cdf(grid) - (grid >= rating)) ** 2).sum() * 1e-3
        assert distribution.crps(doubles(rating)).item() == pytest.approx(integral, rel=1e-4)


def test_one_std_gives_exactly_one_confidence():
    """Else rounding, which follows the mean, would show as a correlation with the error."""
    mean = torch.linspace(-10, 10, 1001, dtype=torch.float64)
    assert len(Gaussian(mean, torch.full_like(mean, 3.9), JESTER).within(mean, 4.9875).unique()) == 1
