"""Scores that were made elsewhere, held against a known truth and against an ordinary run."""

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import BPR
from scipy import sparse
from scipy.special import expit
from support import DAY, START, made_up_log, made_up_rows, read_table, stock_config

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main

QUIET = {"show_progress": False, "report": False}


@pytest.fixture(scope="module")
def world():
    """Each pair is taken with a known chance, and then falls to training, validation or test at 2:1:1."""
    generator = np.random.default_rng(0)
    logits = generator.normal(-2.5, 1.5, (1500, 80))
    part = np.where(
        generator.random(logits.shape) < expit(logits), generator.choice([1, 1, 2, 3], logits.shape), 0
    )
    return logits, [sparse.csr_matrix(part == number) for number in (1, 2, 3)]


@pytest.fixture
def small(rows):
    """Random scores of all pairs, and the three parts."""
    rows = rows[["user_id", "item_id"]]
    scores = pd.merge(rows[["user_id"]].drop_duplicates(), rows[["item_id"]].drop_duplicates(), how="cross")
    scores["score"] = np.random.default_rng(0).normal(size=len(scores))
    return scores, rows[rows.index % 5 > 1], rows[rows.index % 5 == 0], rows[rows.index % 5 == 1]


def test_the_confidence_of_a_functions_scores_is_the_true_chance(world):
    logits, parts = world
    done = recbole_conf.calibrate(lambda users: 7 * logits[users] + 100, *parts, depth=30, **QUIET)
    lists = read_table(done, "topk")
    chance = expit(logits[lists.user_id.astype(int), lists.item_id.astype(int)])
    truth = chance / 4 / (1 - 3 * chance / 4)  # given that the pair is no training or validation row
    assert np.abs(lists.confidence - truth).mean() < 0.02 < np.abs(truth.mean() - truth).mean() / 2

    opened, pairs = recbole_conf.load(done.path), [(0, item) for item in range(80)]
    found = opened.predict(pairs)
    pd.testing.assert_frame_equal(found, done.predict(pairs))
    best = np.argsort(-np.where(parts[0].toarray()[0], -np.inf, logits[0]))[:30]
    assert (
        set(np.flatnonzero(found.confidence.notna())) == set(np.flatnonzero(found.score.notna())) == set(best)
    )
    assert set(opened.recommend(0, k=80).item_id.astype(int)) <= set(best)
    assert np.isfinite(opened.predict([(0, "new"), ("new", 0)]).score).all()
    assert opened.promise(0.1).users > 300


def test_a_table_of_an_ordinary_runs_scores_gives_its_figures(run, as_dataset, tmp_path):
    rows = made_up_rows(users=200)
    ordinary = run("EASE", as_dataset(rows))
    pairs = pd.merge(rows[["user_id"]].drop_duplicates(), rows[["item_id"]].drop_duplicates(), how="cross")
    expected = ordinary.predict(pairs)
    expected[["user_id", "item_id", "score"]].to_csv("scores.csv", index=False)
    parts = [f"--{part}={ordinary.path}/split/{part}.tsv" for part in ("train", "valid", "test")]
    assert main(["calibrate", "--scores=scores.csv", *parts, "--output_dir=given", "--topk=[5,10]"]) == 0
    given = recbole_conf.load("given")
    assert (
        given.metrics["ndcg@10"] == pytest.approx(ordinary.metrics["ndcg@10"]) and "ndcg@5" in given.metrics
    )
    assert (given.predict(pairs).confidence - expected.confidence).abs().mean() < 0.005
    assert given.result["sources"][-1].endswith("scores.csv") and (given.path / "report.html").exists()


def test_a_recbole_model_is_scored_under_its_own_ids(data):
    config = stock_config("BPR", data)
    train, valid, test = data_preparation(config, dataset := create_dataset(config))
    model = BPR(config, train._dataset)
    done = recbole_conf.calibrate(model, train, valid, test, **QUIET)
    lists = read_table(done, "topk")
    users, items = (
        torch.as_tensor(dataset.token2id(field, list(lists[field]))) for field in ("user_id", "item_id")
    )
    assert lists.score.to_numpy() == pytest.approx(
        model.predict({"user_id": users, "item_id": items}).detach().numpy(), abs=1e-5
    )
    assert done.result["rows"]["test"] == len(test._dataset) and model.training


def test_top_lists_need_no_test_rows_and_may_come_from_a_function(small):
    scores, train, valid, _ = small
    top = scores[scores.user_id != "u0"].sort_values("score").groupby("user_id").tail(15)
    table = recbole_conf.calibrate(top, train, valid, show_progress=False)
    function = recbole_conf.calibrate(lambda users: top[top.user_id.isin(users)], train, valid, **QUIET)
    lists = table.recommend(k=50)
    pd.testing.assert_frame_equal(lists, function.recommend(k=50))
    assert (
        len(lists.merge(top, on=["user_id", "item_id"])) == len(lists) > 0 and lists.confidence.notna().all()
    )
    assert table.result["rows"] == {"train": len(train), "valid": len(valid), "test": 0}


def test_scores_from_earlier_moments_give_the_ordinary_forecast(run):
    log = made_up_log()
    users, items = log.user_id.unique(), log.item_id.unique()
    jitter = np.linspace(0, 0.5, len(items))

    def popularity(users, as_of):
        counts = log[log.timestamp <= as_of.timestamp()].item_id.value_counts().reindex(items, fill_value=0)
        return np.tile(counts + jitter, (len(users), 1))

    def table(ends):
        pairs = pd.MultiIndex.from_product([users, items], names=["user_id", "item_id"]).to_frame(index=False)
        moments = pd.to_datetime(ends, unit="s")
        return pd.concat(pairs.assign(as_of=at, score=popularity(users, at).ravel()) for at in moments)

    ordinary = run("Pop", log, horizon="10d", windows=4)
    asked = recbole_conf.calibrate(popularity, log, items=items, horizon="10d", windows=4, **QUIET)
    read = recbole_conf.calibrate(table(log.timestamp.max() - 10 * DAY * np.arange(5)), log, **QUIET)
    assert read.result["event"] == asked.result["event"] == ordinary.result["event"]
    for key, value in asked.metrics.items():  # rounding decides which errors tie in a rank correlation
        assert read.metrics[key] == pytest.approx(value, rel=1e-3 if "spearman" in key else 1e-6)
    assert read.metrics["stated_ratio@10"] == pytest.approx(ordinary.metrics["stated_ratio@10"], abs=0.05)

    # Uneven moments, and a log that goes on after the last: what follows it changes nothing.
    uneven = table(START + DAY * np.array([48, 59, 69, 80, 90]))
    whole = recbole_conf.calibrate(uneven, log, **QUIET)
    cut = recbole_conf.calibrate(uneven, log[log.timestamp <= START + 90 * DAY], **QUIET)
    pd.testing.assert_frame_equal(recbole_conf.load(whole.path).recommend(), cut.recommend())
    assert whole.result["rows"] == cut.result["rows"] and whole.result["event"]["horizon_days"] == 10
    with pytest.raises(UserError, match="needs 5 times in as_of"):
        recbole_conf.calibrate(uneven, log, horizon="11d")
    with pytest.raises(UserError, match="missing days would pass for misses"):
        recbole_conf.calibrate(uneven, log[log.timestamp <= START + 85 * DAY])


def without(scores, rows):
    return scores.merge(rows, how="left", indicator=True).query("_merge == 'left_only'")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s, t, v, e: (s.assign(score=s.score.mask(s.index == 3)), t, v), "row 4: score is NaN"),
        (lambda s, t, v, e: (lambda users: np.full((len(users), 3), np.nan), t, v), "item '0' is nan"),
        (lambda s, t, v, e: (lambda users: np.ones((len(users), 3)), t, v), "id of each column in items"),
        (lambda s, t, v, e: (lambda users: np.ones(3), t, v), "a row for each"),
        (lambda s, t, v, e: (s[s.user_id == "u1"], t, v), "only 1 of the 60 validation users"),
        (lambda s, t, v, e: (s.merge(pd.concat([v, e])), t, v, e), "every miss"),
        (lambda s, t, v, e: (without(s, v), t, v), "every hit"),
        (
            lambda s, t, v, e: (s, pd.concat([t, v[:2]]), v),
            "2 of the .* validation rows are also training rows",
        ),
        (lambda s, t, v, e: (s, pd.concat([t, e[:1]]), v, e), "test rows are also training rows"),
        (lambda s, t, v, e: (pd.concat([s, s[:1].assign(score=9)]), t, v), "two different scores"),
        (lambda s, t, v, e: (s.drop(columns="score"), t, v), "need the columns"),
        (lambda s, t, v, e: (s, t.assign(rating=3), v), "^valid and train have different columns"),
        (lambda s, t, v, e: (s, t), "Give valid"),
        (lambda s, t, v, e: (s, t, v[:0]), "valid has no rows"),
    ],
)
def test_what_would_mislead_is_refused_with_its_cause(small, change, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        recbole_conf.calibrate(*change(*small), output_dir=str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_gauc_needs_every_score(small):
    scores, *parts = small
    assert recbole_conf.calibrate(scores, *parts, metrics=["GAUC"], **QUIET).metrics["gauc"] == pytest.approx(
        0.5, abs=0.08
    )
    with pytest.raises(UserError, match="needs a score for every pair"):
        recbole_conf.calibrate(scores[scores.score > 0], *parts, metrics=["GAUC"])


def test_a_filter_is_not_ignored_in_silence(small):
    with pytest.raises(UserError, match="Filter the rows beforehand"):
        recbole_conf.calibrate(*small, user_inter_num_interval="[20,inf)")


def test_the_stand_in_cannot_be_trained(run):
    with pytest.raises(UserError, match="recbole-conf calibrate"):
        run("GivenScores")


def test_a_loaders_dislikes_are_no_hits(data):
    config = stock_config(
        "BPR", data, threshold={"rating": 4}, load_col={"inter": ["user_id", "item_id", "rating"]}
    )
    loaders = data_preparation(config, create_dataset(config))
    done = recbole_conf.calibrate(BPR(config, loaders[0]._dataset), *loaders, **QUIET)
    found = (
        read_table(done, "topk")
        .merge(read_table(done, "split/test")[["user_id", "item_id"]])
        .merge(made_up_rows())
    )
    assert found.hit.tolist() == (found.rating >= 4).tolist() and found.hit.nunique() == 2


def test_scores_or_rows_that_would_empty_the_test_are_refused(small):
    scores, train, valid, test = small
    without = scores.merge(test, how="left", indicator=True).query("_merge == 'left_only'")
    for arguments, message in (
        ((without, train, valid, test), "relevant test rows"),
        ((scores, train, valid, valid), "Every test row"),
    ):
        with pytest.raises(UserError, match=message):
            recbole_conf.calibrate(*arguments)
