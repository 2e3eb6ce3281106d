from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from support import made_up_rows, read_table, setup_of

from recbole_conf.calibration.classic import CEILING, LOG_ODDS
from recbole_conf.calibration.hit_calibrator import NetworkCalibrator
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.task.held_out import HeldOut


def held_out_task(ratio):
    """For one user, who has that many test rows for each validation row."""
    split = SimpleNamespace(ratios=np.array([ratio]), is_measured=np.array([True]), train=None, valid=None)
    return HeldOut(split, setup_of("any").settings)


@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_a_known_probability_is_recovered_from_validation_labels(ratio):
    generator = np.random.default_rng(0)
    features = {"log_rank": generator.normal(size=60_000), "score": generator.normal(size=60_000)}
    users = np.zeros(60_000, int)
    at_test = held_out_task(ratio)
    at_validation = at_test.valid_fold(Catalogue.padded(np.array([]))).task
    features[CEILING] = at_validation.ceiling(users)
    held_out = expit(features["score"] - features["log_rank"] ** 2 + 1)
    valid, test = held_out / (1 + ratio), held_out * ratio / (1 + ratio)
    fitted = NetworkCalibrator(10_000).fit(features, generator.random(60_000) < valid, np.ones(60_000))
    assert fitted.kind == "network"
    chance = fitted.predict(features)
    assert np.abs(at_validation.probability(chance, users, 1) - valid).mean() < 0.012
    assert np.abs(at_test.probability(chance, users, 1) - test / (1 - valid)).mean() < 0.02
    among_sampled = test / (test + 0.3 * (1 - held_out))
    assert np.abs(at_test.probability(chance, users, 0.3) - among_sampled).mean() < 0.025
    among_sampled = valid / (valid + 0.3 * (1 - valid))
    assert np.abs(at_validation.probability(chance, users, 0.3) - among_sampled).mean() < 0.02


def test_the_result_stays_a_probability_when_validation_hits_pass_their_bound():
    features = {"log_rank": np.linspace(0, 3, 500), CEILING: np.full(500, 1 / 3)}
    fitted = NetworkCalibrator(450).fit(features, np.arange(500) % 10 > 0, np.ones(500))
    chance = fitted.predict(features | {"log_rank": np.linspace(-50, 50, 500)})
    stated = held_out_task(2.0).probability(chance, np.zeros(500, int), 1)
    assert (stated > 0.9).all() and (stated <= 1).all()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"eval_args": {"split": {"RS": [7, 1, 2]}}},
        {"eval_args": {"mode": "fixed30"}},
        {"threshold": {"rating": 4}},
    ],
    ids=str,
)
def test_confidence_matches_the_test_hit_rate_which_validation_understates(run, as_dataset, settings):
    done = run("EASE", as_dataset(made_up_rows(users=1500, items=200, least=20, most=80)), **settings)
    lists = read_table(done, "topk")
    assert lists.confidence.mean() == pytest.approx(lists.hit.mean(), abs=0.015)
    assert done.metrics["ece@10"] < 0.025 < done.metrics["raw_ece@10"]
    assert done.metrics["brier_skill@10"] > done.metrics["baseline_brier_skill@10"] > 0
    if "fixed" not in str(settings):  # few test items are among validation's sampled negatives
        assert done.metrics["precision@10"] > done.result["valid"]["precision@10"] + 0.015


def test_calibration_changes_no_list(run):
    with_it, without = (read_table(run(calibration=wanted), "topk") for wanted in (True, False))
    assert with_it.confidence.notna().all() and without.confidence.isna().all()
    pd.testing.assert_frame_equal(with_it.drop(columns="confidence"), without.drop(columns="confidence"))


@pytest.mark.parametrize("users", [30, 300])
def test_few_validation_rows_still_give_the_right_level(run, as_dataset, users):
    lists = read_table(run("Pop", as_dataset(made_up_rows(users))), "topk")
    assert lists.confidence.mean() == pytest.approx(lists.hit.mean(), abs=0.04)


@pytest.mark.parametrize("n_hits", [10, 40, 160])
def test_with_few_hits_a_calibrator_keeps_what_the_model_knows(n_hits):
    generator, size = np.random.default_rng(n_hits), 50_000
    features = {name: generator.normal(size=size) for name in (LOG_ODDS, "log_rank", *"abcdefgh")}
    truth = expit(1.5 * features[LOG_ODDS] - 5)
    features[LOG_ODDS], hits = logit(truth), generator.random(size) < truth
    seen = slice(np.flatnonzero(hits)[n_hits])
    fitted = NetworkCalibrator(n_hits).fit({name: x[seen] for name, x in features.items()}, hits[seen])
    assert roc_auc_score(hits, fitted.predict(features)) > roc_auc_score(hits, truth) - 0.04


def test_without_validation_rows_confidence_is_empty_and_the_run_says_why(run, caplog):
    done = run(eval_args={"split": {"RS": [9, 0, 1]}})
    assert read_table(done, "topk").confidence.isna().all()
    assert "no validation rows" in caplog.text
    assert "ece@10" not in done.metrics and "raw_ece@10" in done.metrics


def test_rounding_in_the_split_does_not_bias_any_size_of_user(run, as_dataset):
    path = as_dataset(made_up_rows(users=3000, items=100, least=5, most=19))
    done = run("EASE", path, eval_args={"split": {"RS": [7, 1, 2]}})
    lists = read_table(done, "topk")
    size = lists.user_id.map(read_table(done, "split/test").user_id.value_counts())
    groups = lists.groupby(size)[["confidence", "hit"]].mean()
    assert groups.hit.max() > 2 * groups.hit.min()
    np.testing.assert_allclose(groups.confidence, groups.hit, rtol=0.2)


def test_a_user_with_no_training_rows_gets_no_confidence_that_was_not_measured(run, as_dataset, rows):
    rows.loc[rows.user_id == "u0", "timestamp"] += 10**6
    lists = read_table(run("Pop", as_dataset(rows), eval_args={"split": {"TS": [8, 1, 1]}}), "topk")
    assert lists.confidence.isna().equals(lists.user_id == "u0") and lists.confidence.isna().any()
