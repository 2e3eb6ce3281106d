"""The closed forms and the rules of thumb, against dense calculations."""

import numpy as np
import pandas as pd
import pytest
from support import DAY, made_up_log, made_up_rows, read_table

import recbole_conf


def scores_and_matrix(done):
    """Without the padding user and item."""
    history = done.recommender.task.history
    matrix = np.zeros(history.shape)
    matrix[history.users, history.items] = 1
    values = done.recommender.scorer.scorer.score_all(history.queries(np.arange(1, len(matrix)))).values
    return values.numpy()[:, 1:], matrix[1:, 1:]


def dense_dan(matrix, reg, dropout, a, b):
    gram = matrix.T @ (matrix / matrix.sum(axis=1, keepdims=True) ** b)
    inverse = np.linalg.inv(gram + np.diag(reg + dropout / (1 - dropout) * np.diag(gram)))
    counts = np.maximum(matrix.sum(axis=0), 1)
    weights = -inverse / np.diag(inverse) * (counts[:, None] / counts) ** a
    np.fill_diagonal(weights, 0)
    return weights


@pytest.mark.parametrize("blocks", [{}, {"dense_items": 1, "block_items": 60, "neighbours": 60}])
def test_dan_is_its_formula(run, blocks):
    """A block that holds every item leaves nothing to approximate."""
    found, matrix = scores_and_matrix(run("DAN", **blocks))
    np.testing.assert_allclose(found, matrix @ dense_dan(matrix, 10, 0.7, 0.2, 0.5), atol=1e-5)


def test_dan_without_its_discounts_is_recboles_ease(run):
    plain = {"reg_weight": 20, "dropout_prob": 0, "item_exponent": 0, "user_exponent": 0}
    ours, stock = (scores_and_matrix(done)[0] for done in (run("DAN", **plain), run("EASE", reg_weight=20)))
    np.testing.assert_allclose(ours, stock, atol=1e-5)


def test_sparse_dan_finds_the_blocks_of_separate_communities(run, as_dataset):
    """No weight joins two communities, so blocks that follow them lose nothing."""
    groups = [made_up_rows(users=40, items=16, least=6, most=12, seed=seed) for seed in range(8)]
    rows = pd.concat(
        g.assign(user_id=g.user_id + f"-{n}", item_id=g.item_id + f"-{n}") for n, g in enumerate(groups)
    )
    done = run("DAN", as_dataset(rows), dense_items=1, block_items=64, neighbours=16)
    found, matrix = scores_and_matrix(done)
    assert done.model.weights.nnz <= 16 * 129
    assert np.corrcoef(found.ravel(), (matrix @ dense_dan(matrix, 10, 0.7, 0.2, 0.5)).ravel())[0, 1] > 0.99


def test_chebycf_is_its_filter_on_the_eigenvalues(run):
    found, matrix = scores_and_matrix(run("ChebyCF", rank=5, order=6))
    of_users, of_items = matrix.sum(axis=1), np.maximum(matrix.sum(axis=0), 1)
    normalised = matrix / np.sqrt(of_users[:, None] * of_items)
    values, vectors = np.linalg.eigh(normalised.T @ normalised)
    nodes = np.cos(np.pi * (np.arange(7) + 0.5) / 7)
    polynomial = np.polyfit(nodes, (1 - np.sign(nodes) * np.abs(nodes) ** 4) / 2, 6)
    gains = np.polyval(polynomial, 1 - 2 * values) + 0.5 * (values >= values[-5])
    expected = (matrix * of_items**-0.3) @ (vectors * gains) @ vectors.T * of_items**0.3
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_similar_users_vote_by_their_cosine(run):
    found, matrix = scores_and_matrix(run("SimilarUsers"))
    weighted = matrix * np.maximum(matrix.sum(axis=0), 1) ** -0.25
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    cosines = weighted @ weighted.T - np.eye(len(matrix))
    np.testing.assert_allclose(found, cosines**3 @ matrix, atol=1e-4)


def test_recent_items_discounts_by_the_number_of_later_events(run, rows, as_dataset):
    rows["timestamp"] //= 600  # so that some are tied
    done = run("DAN", as_dataset(rows), recent_items=3)
    found, matrix = scores_and_matrix(done)
    history, weighted = done.recommender.task.history, np.zeros_like(matrix)
    later = pd.Series(history.times).groupby(history.users).rank(method="min", ascending=False) - 1
    weighted[history.users - 1, history.items - 1] = np.exp(-later / 3)
    np.testing.assert_allclose(found, weighted @ dense_dan(matrix, 10, 0.7, 0.2, 0.5), atol=1e-5)


def test_a_dislike_is_no_part_of_a_history(run, rows, as_dataset):
    done = run("DAN", as_dataset(rows.assign(rating=(rows.rating >= 3) * 1.0)))
    history, (found, _) = done.recommender.task.history, scores_and_matrix(done)
    likes = np.zeros(history.shape)
    likes[history.users, history.items] = history.ratings
    np.testing.assert_allclose(found, likes[1:, 1:] @ done.model.weights[1:, 1:], atol=1e-5)
    np.testing.assert_array_equal(scores_and_matrix(recbole_conf.load(done.path))[0], found)


def test_the_rules_of_thumb_follow_a_hand_count(run):
    log = made_up_log(repeats=True)
    recent = np.exp((log.timestamp - log.timestamp.max()) / (7 * DAY / 4))
    totals = recent.groupby(log.user_id).transform("sum")  # the five busiest users count as the sixth does
    recent = (recent * (np.unique(totals)[-6] / totals).clip(upper=1)).groupby(log.item_id).sum()
    popular, bought = (run(name, log, horizon="7d", repeatable=True) for name in ("RecentPop", "MostBought"))
    assert list(popular.recommend("u3").item_id) == list(recent.nlargest(10).index)
    counts = log[log.user_id == "u3"].item_id.value_counts().reindex(recent.index, fill_value=0)
    expected = pd.DataFrame({"count": counts, "recent": recent}).nlargest(10, ["count", "recent"])
    assert list(bought.recommend("u3").item_id) == list(expected.index)


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_forecast_reports_its_rivals_as_their_own_runs_would(run, repeatable):
    log, settings = made_up_log(repeats=True), {"horizon": "7d", "repeatable": repeatable}
    done = run("DAN", log, report=True, **settings)
    assert list(done.result["rivals"]) == [*["RecentPop", "MostBought"][: 1 + repeatable], "MostPopular"]
    for name, figures in done.result["rivals"].items():
        own = run(name.replace("MostPopular", "Pop"), log, **settings)
        assert figures["ndcg@10"] == pytest.approx(own.metrics["ndcg@10"])
        assert f"{figures['ndcg@10']:.4f}" in (done.path / "report.html").read_text()
    assert read_table(done, "topk").confidence.between(0, 1).all()
