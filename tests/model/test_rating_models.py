import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics
from support import made_up_rows, read_table

from recbole_conf import UserError
from recbole_conf.calibration.rating_calibrator import conformal_quantile

MODELS = ["MF", "OrdRec", "CPMF", "CBPMF", "CBPMFPlus", "LBD"]
QUICK = {"epochs": 30, "embedding_size": 8, "train_batch_size": 1024}


@pytest.fixture(scope="module")
def noisy():
    """Continuous ratings from two factors, and each user's noise level."""
    generator = np.random.default_rng(0)
    noise = np.exp(generator.uniform(-1.2, 0.6, 300))
    truth = generator.normal(size=(300, 2)) @ generator.normal(size=(2, 120)) + generator.normal(size=120)
    user, item = np.nonzero(generator.random(truth.shape) < 0.7)
    rating = truth[user, item] + noise[user] * generator.normal(size=len(user))
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": rating}), noise


@pytest.mark.parametrize("model", ["CPMF", "CBPMF"])
def test_the_noisy_users_are_found(run, as_dataset, noisy, model):
    done = run(model, as_dataset(noisy[0]), **QUICK, calibration=False)
    stated = read_table(done, "predictions").astype({"user_id": int}).groupby("user_id").raw_confidence.mean()
    assert stats.spearmanr(stated, noisy[1])[0] < -0.9


SCALES = {
    "continuous": lambda r: (2 * r).clip(-10, 10),
    "half stars": lambda r: (np.round(r + 6) / 2).clip(0.5, 5),
    "binary": lambda r: (r > 0) * 1.0,
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("model", MODELS)
def test_each_model_beats_the_biases_and_is_calibrated_on_any_scale(run, as_dataset, noisy, model, scale):
    rows = noisy[0].assign(rating=SCALES[scale](noisy[0].rating))
    done = run(model, as_dataset(rows), **QUICK)
    table, train = read_table(done, "predictions"), read_table(done, "split/train")
    item_means = table.item_id.map(train.groupby("item_id").rating.mean())
    assert done.metrics["rmse"] < 0.85 * metrics.root_mean_squared_error(table.rating, item_means)
    assert done.metrics["ece"] < 0.05 and 0.86 < done.metrics["coverage"] < 0.94
    assert table[["lower", "mean", "upper"]].stack().between(rows.rating.min(), rows.rating.max()).all()
    if model in ("OrdRec", "LBD"):
        ids = torch.arange(100, device=done.model.device)
        totals = done.model.distribution(ids, ids).masses.sum(dim=1)
        torch.testing.assert_close(totals, torch.ones_like(totals))


def test_the_metrics_follow_from_the_predictions(run, as_dataset):
    done = run("CPMF", as_dataset(made_up_rows(300)), topk=[3, 10], interval_level=0.8, confidence_delta=0.5)
    table = read_table(done, "predictions")
    error = (table.rating - table["mean"]).abs()
    by_confidence = np.argsort(table.confidence.to_numpy())
    bins = np.array_split((table.confidence - (error <= 0.5)).to_numpy()[by_confidence], 15)
    expected = {
        "rmse": metrics.root_mean_squared_error(table.rating, table["mean"]),
        "mae": metrics.mean_absolute_error(table.rating, table["mean"]),
        "coverage": table.rating.between(table.lower, table.upper).mean(),
        "interval_width": (table.upper - table.lower).mean(),
        "ece": sum(abs(part.sum()) for part in bins) / len(table),
        "aurc": error.iloc[by_confidence[::-1]].expanding().mean().mean(),
        "std_error_pearson": stats.pearsonr(table["std"], error)[0],
        "raw_conf_error_spearman": stats.spearmanr(table.raw_confidence, error)[0],
    }
    gains = table.assign(gain=(table.rating - 1) / 4).pivot(index="user_id", columns="item_id", values="gain")
    order = read_table(done, "topk").pivot(index="user_id", columns="item_id", values="rank")
    gains, order = gains.align(order)
    wanted = gains.sum(axis=1) > 0
    expected["graded_ndcg@3"] = metrics.ndcg_score(gains.fillna(0)[wanted], -order.fillna(99)[wanted], k=3)
    assert {key: done.metrics[key] for key in expected} == pytest.approx(expected)
    assert expected["coverage"] == pytest.approx(0.8, abs=0.08)


def test_calibration_changes_no_prediction_and_rating_models_get_the_same_split(run):
    with_it, without, ranking = run("MF"), run("MF", calibration=False), run("BPRMF")
    assert read_table(with_it, "predictions")["mean"].equals(read_table(without, "predictions")["mean"])
    assert read_table(with_it, "split/test").equals(read_table(ranking, "split/test"))


def test_a_conformal_bound_has_its_exact_coverage():
    assert conformal_quantile(np.arange(1.0, 20), 0.9) == 18  # 18 of the 20 gaps lie below it
    assert conformal_quantile(np.arange(8.0), 0.9) is None


@pytest.mark.parametrize("model", MODELS)
def test_an_id_with_no_training_row_gets_the_prior(run, as_dataset, model):
    done = run(model, as_dataset(made_up_rows(200)), **QUICK)
    warm = torch.arange(1, 51, device=done.model.device)
    with torch.no_grad():
        usual, *colds = (
            done.model.rating_distribution(warm * users, warm * items)
            for users, items in ((1, 1), (0, 1), (1, 0))
        )
    for cold in colds:
        assert cold.std.mean() > usual.std.mean()
        assert cold.mean.std() < usual.mean.std() and abs(cold.mean.mean() - usual.mean.mean()) < 0.5


def test_stage_two_learns_which_level_marks_the_better_item(run):
    head = run("OrdRec").model.head.cpu()
    head.fit_ranking_weights(torch.tensor([[0, 0, 0, 0.5, -0.5]]).repeat(10, 1))
    assert head.ranking_weights.argmax() == 3 and head.ranking_weights.max() == 5


def test_fixed_bins_give_the_masses_of_a_beta_distribution(run):
    head, ids = run("LBD", bins="fixed").model.head.cpu(), torch.tensor([1])
    with torch.no_grad():
        masses = head.distribution(ids, ids, torch.tensor([[4.0, 3]]) - head.bias(ids, ids)).masses[0]
    np.testing.assert_allclose(masses, np.diff(stats.beta.cdf(np.linspace(0, 1, 6), 4, 3)), atol=1e-3)


def test_a_row_with_no_rating_is_left_out(run, as_dataset, rows, caplog):
    rows.loc[::10, "rating"] = np.nan
    done = run("CBPMF", as_dataset(rows))
    assert f"Left out {rows.rating.isna().sum()} rows" in caplog.text
    assert len(read_table(done, "predictions").dropna()) == read_table(done, "split/test").rating.count()


def test_data_that_a_rating_model_cannot_use_is_refused(run, as_dataset, rows):
    with pytest.raises(UserError, match="RATING_FIELD, or use a ranking model"):
        run("MF", as_dataset(rows.drop(columns="rating")))
    with pytest.raises(UserError, match="Every training rating is 1"):
        run("LBD", as_dataset(rows.assign(rating=1)))
    with pytest.raises(UserError, match="needs a rating model"):
        run("UAMF", valid_metric="RMSE")
    rows.loc[40, "rating"] = 7
    with pytest.raises(UserError, match="line 42: the rating 7"):
        run("MF", as_dataset(rows), rating_scale=[1, 5])


def test_calibration_keeps_a_two_humped_shape(run, as_dataset, noisy):
    rows = noisy[0][::8].assign(rating=lambda frame: np.where(frame.rating > 0, 5, 1))
    found = run("OrdRec", as_dataset(rows), rating_scale=[1, 5, 1], **QUICK).metrics
    assert found["nll"] < found["raw_nll"] + 0.05


def test_counts_are_refused_by_the_models_with_bins(run, as_dataset, noisy):
    with pytest.raises(UserError, match="logarithm"):
        run("LBD", as_dataset(noisy[0].assign(rating=np.exp(noisy[0].rating))))
