"""The usual calibrators, against scikit-learn, scipy and hand calculations; and the bootstrap that compares them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from support import made_up_log, made_up_rows, pairs, read_table

import recbole_conf
from recbole_conf.calibration.classic import CLASSIC, RAW_SCORE
from recbole_conf.evaluator import formulas
from recbole_conf.suites.bootstrap import bootstrap_test, user_sums


def sample(logit, size=4000):
    generator = np.random.default_rng(0)
    scores = generator.normal(0, 1.5, size)
    return scores, generator.random(size) < expit(logit(scores)), generator.uniform(0.5, 2, size)


def chances(name, scores, labels, weights, at=None):
    fitted = CLASSIC[name]().fit({RAW_SCORE: scores}, labels, weights)
    return CLASSIC[name]().restore(fitted.state()).predict({RAW_SCORE: scores if at is None else at})


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("platt", lambda s: [s]),
        ("beta", lambda s: [np.log(expit(s)), -np.log(1 - expit(s))]),
        ("gaussian", lambda s: [s**2, s]),
        ("gamma", lambda s: [np.log(s - s.min() + np.ptp(s) / 100), s]),
    ],
)
def test_each_is_scikit_learns_logistic_regression_on_its_published_terms(name, terms):
    scores, labels, weights = sample(lambda s: s - 0.05 * s**2)
    inputs = np.stack(terms(scores), axis=1)
    expected = LogisticRegression(C=1e9, tol=1e-10, max_iter=9999).fit(inputs, labels, weights)
    np.testing.assert_allclose(
        chances(name, scores, labels, weights), expected.predict_proba(inputs)[:, 1], atol=1e-4
    )


def test_where_the_data_bend_back_the_gaussian_is_the_best_that_never_falls():
    scores, labels, weights = sample(lambda s: 0.5 * s**2 + s - 2)
    best = minimize(
        lambda p: -np.average(log_expit((2 * labels - 1) * np.polyval(p, scores)), weights=weights),
        [0, 1, 0],
        constraints={
            "type": "ineq",
            "fun": lambda p: 2 * p[0] * np.array([scores.min(), scores.max()]) + p[1],
        },
        tol=1e-12,
    )
    found = chances("gaussian", scores, labels, weights)
    np.testing.assert_allclose(found, expit(np.polyval(best.x, scores)), atol=1e-3)
    assert (np.diff(found[np.argsort(scores)]) >= -1e-12).all()


def test_isotonic_is_scikit_learns_also_beyond_the_scores():
    rows, at = sample(lambda s: s), np.linspace(-9, 9, 50)
    expected = IsotonicRegression(out_of_bounds="clip").fit(*rows).predict(at)
    np.testing.assert_allclose(chances("isotonic", *rows, at), expected)


def test_the_histogram_by_hand():
    scores, labels = np.arange(45.0), np.arange(45) % 3 < np.arange(45) // 15
    found = chances("histogram", scores, labels, np.ones(45), np.array([-5.0, 14, 15, 29, 31, 99]))
    np.testing.assert_allclose(found, [0, 0, 1 / 3, 1 / 3, 2 / 3, 2 / 3])


@pytest.mark.parametrize("name", CLASSIC)
def test_equal_scores_get_the_hit_rate(name):
    np.testing.assert_allclose(chances(name, np.ones(8), np.arange(8) < 2, np.ones(8)), 0.25)


@pytest.mark.parametrize("is_forecast", [False, True])
def test_a_rival_is_measured_as_if_it_stood_first_and_changes_nothing(run, is_forecast):
    rows = made_up_log(users=500) if is_forecast else made_up_rows(300)
    every = run("EASE", rows, calibration=f"[Auto,{','.join(CLASSIC)}]", report=True, export_scores=30)
    alone = run("EASE", rows, calibration="beta")
    assert (
        every.metrics["beta_ece@10"]
        == pytest.approx(alone.metrics["ece@10"], rel=1e-9)
        != every.metrics["ece@10"]
    )
    assert run("EASE", rows).metrics.items() <= every.metrics.items()
    assert "Isotonic" in (every.path / "report.html").read_text()
    pd.testing.assert_frame_equal(recbole_conf.load(alone.path).recommend(), alone.recommend())
    exported = read_table(every, "valid_scores")
    assert exported["rank"].max() == 30 and exported.hit.any()
    assert set(pairs(exported.query("hit == 1"))) <= set(pairs(read_table(every, "split/valid")))
    top = exported.query("rank <= 10")
    assert brier_score_loss(top.hit, top.confidence) == pytest.approx(every.result["valid"]["brier@10"])


def test_the_bootstrap_has_the_metrics_difference_and_the_spread_of_a_paired_mean():
    generator = np.random.default_rng(0)
    truth = generator.uniform(0.05, 0.5, 4000).round(1)
    good = pd.DataFrame(
        {"user_id": np.arange(4000) // 10, "confidence": truth, "hit": generator.random(4000) < truth}
    )
    bold = good.assign(confidence=truth + 0.1)
    sums = [
        {name: pd.DataFrame(one).T for name, one in user_sums(lists, 10).items()} for lists in (bold, good)
    ]
    ece, brier = (bootstrap_test([(sums[0][name], sums[1][name])]) for name in ("ece@10", "brier@10"))
    errors = [formulas.ece(lists.confidence.to_numpy(), lists.hit.to_numpy()) for lists in (bold, good)]
    assert ece["difference"] == pytest.approx(errors[0] - errors[1]) and ece["p"] < 0.01
    gaps = (
        ((bold.confidence - bold.hit) ** 2 - (good.confidence - good.hit) ** 2).groupby(good.user_id).mean()
    )
    assert brier["difference"] == pytest.approx(gaps.mean())
    assert brier["upper"] - brier["lower"] == pytest.approx(2 * 1.96 * gaps.sem(), rel=0.1)
    assert bootstrap_test([(sums[0]["ece@10"], sums[0]["ece@10"])])["p"] == 1
