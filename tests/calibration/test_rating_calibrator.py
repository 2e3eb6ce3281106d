"""A Gaussian on continuous ratings is corrected over bins only where they describe the ratings better."""

import numpy as np
import pytest
import torch

from recbole_conf.calibration.distributions import Gaussian, Masses
from recbole_conf.calibration.network import Network
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.data.rating_scale import RatingScale

ROWS = 4000


def calibrated(noise):
    """The calibrator's answer for unseen rows, whose ratings are a known mean plus `noise`."""
    generator = np.random.default_rng(0)
    mean = generator.normal(size=2 * ROWS)
    errors = noise(generator, 2 * ROWS)
    ratings, features = torch.from_numpy(mean + errors), np.c_[mean, generator.normal(size=2 * ROWS)]
    raw = Gaussian(
        torch.from_numpy(mean), torch.full_like(ratings, errors.std()), RatingScale.of(ratings.numpy())
    )
    fitted = RatingCalibrator.fit(raw[:ROWS], features[:ROWS], ratings[:ROWS], 0.9)
    stated = RatingCalibrator.restore(fitted.state()).distribution(raw[ROWS:], features[ROWS:])
    return stated, raw[ROWS:], ratings[ROWS:]


def test_two_humps_get_bins_and_a_true_confidence():
    stated, raw, ratings = calibrated(lambda g, n: g.choice([-4, 4], n) + g.normal(size=n))
    came_true = ((ratings - raw.mean).abs() <= 2.5).double().mean().item()
    assert isinstance(stated, Masses) and raw.within(raw.mean, 2.5).mean() > came_true + 0.3
    # A bin is nearly as wide as a hump's std, which blurs its edge.
    assert stated.within(raw.mean, 2.5).mean().item() == pytest.approx(came_true, abs=0.06)


@pytest.mark.parametrize(
    "noise",
    [lambda g, n: 0.03 * g.normal(size=n), lambda g, n: 0.1 * np.exp(1.5 * g.normal(size=n)) ** 1.3],
    ids=["narrow", "long-tailed"],
)
def test_ratings_too_fine_for_the_bins_keep_their_gaussian(noise):
    stated, raw, _ = calibrated(noise)
    assert isinstance(stated, Gaussian) and stated.mean.equal(raw.mean)


def test_a_stored_network_with_one_output_corrects_the_std():
    weights = Network(2, 0, 1).state_dict() | {"bias": torch.tensor([0.5]), "spread": torch.ones(2)}
    stored = RatingCalibrator.restore({"kind": "linear", "widening": 2.0, "network": weights, "reach": 1.6})
    raw = Gaussian(torch.zeros(3), torch.ones(3), RatingScale.of(np.linspace(-5, 5, 99)))
    stated = stored.distribution(raw, np.zeros((3, 2)))
    assert isinstance(stated, Gaussian) and stated.mean.equal(raw.mean)
    np.testing.assert_allclose(stated.std, 2 * np.exp(0.5))
