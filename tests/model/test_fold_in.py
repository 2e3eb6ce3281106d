"""Users who are given by their histories, with the items fixed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize, sparse, stats
from support import made_up_rows

import recbole_conf
from recbole_conf.data.events import Events
from recbole_conf.model.fold_in import algebra, ranking, rating_posterior
from recbole_conf.model.scoring import fold_in_scorer
from recbole_conf.model.table.models import MODELS, confident

pytestmark = pytest.mark.filterwarnings("ignore")  # stock models warn on current torch

FOLDING = [name for name, row in MODELS.items() if row.abilities.folds_in]
RATING = [name for name in FOLDING if MODELS[name].abilities.predicts_ratings]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From a model's name to its `Fitted` and its scorer. The epochs are few only to save time."""
    rows, found = made_up_rows(users=150, items=40), {}

    def get(name):
        if name not in found:
            settings = {"epochs": 12, "show_progress": False, "report": False, "calibration": False}
            settings["checkpoint_dir"] = tmp_path_factory.mktemp("runs")
            fitted = recbole_conf.run(name, rows, config_dict=settings).recommender
            found[name] = (
                fitted,
                fold_in_scorer(fitted.model.module, fitted.data.dataset, fitted.task.history),
            )
        return found[name]

    return get


def queries_of(*histories, times=None):
    """Each history is a list of (item, rating)."""
    users = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
    items, ratings = np.array([event for history in histories for event in history]).reshape(-1, 2).T
    events = Events(users, items.astype(int), ratings, times, (len(histories), 41))
    return replace(events.queries(np.arange(len(histories))), users=np.zeros(len(histories), int))


UNTIDY = queries_of(
    [], [(3, 5)], [(3, 1), (3, 5), (9, np.nan)], [(n, 1 + n % 5) for n in range(1, 41)], [(7, 99)]
)


@pytest.mark.parametrize("name", FOLDING)
def test_a_score_follows_from_the_history_alone(trained, name, monkeypatch):
    fitted, scorer = trained(name)
    scores = scorer.score_all(UNTIDY)
    assert scores.values[:, 0].isneginf().all() and scores.values[:, 1:].isfinite().all()
    fresh = fold_in_scorer(fitted.model.module, fitted.data.dataset, fitted.task.history)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda row: fresh.score_all(UNTIDY[row : row + 1]).values, range(5)))
    torch.testing.assert_close(torch.cat(alone), scores.values, atol=1e-4, rtol=1e-4)
    monkeypatch.setattr(algebra, "_VALUES_AT_ONCE", 1)
    turned = scorer.score_all(replace(UNTIDY[::-1], users=np.arange(5))).values.flip(0)
    torch.testing.assert_close(turned, scores.values, atol=1e-4, rtol=1e-4)
    assert scorer.score_all(UNTIDY[:0]).values.shape == (0, 41)
    unrated = replace(UNTIDY, history=replace(UNTIDY.history, ratings=None))
    assert scorer.score_all(unrated).values[:, 1:].isfinite().all()


@pytest.mark.parametrize("name", FOLDING)
def test_trained_users_get_about_their_own_scores_and_the_same_kinds_of_confidence(trained, name):
    fitted, scorer = trained(name)
    queries = fitted.task.history.queries(np.arange(1, 151))
    ours, own = scorer.score_all(queries), fitted.scorer.scorer.score_all(queries)
    if name in ("EASE", "SLIMElastic"):
        torch.testing.assert_close(ours.values, own.values)
    else:
        # After so few steps, a stock model's users are still largely their random start.
        least = 0.4 if MODELS[name].origin == "stock" else 0.7
        assert np.corrcoef(ours.values[:, 1:].ravel(), own.values[:, 1:].ravel())[0, 1] > least
    rows, items = np.array([4, 0, 4]), np.array([2, 7, 1])
    assert (ours.sigma(rows, items) is None) == (own.sigma(rows, items) is None)
    found = ours.own_confidences(rows, items, ours.values[rows, items].numpy())
    assert list(found) == ["raw_confidence"]
    assert ((found["raw_confidence"] >= 0) & (found["raw_confidence"] <= 1)).all()


@pytest.mark.parametrize("name", RATING)
def test_distributions_are_of_the_models_kind_in_any_order(trained, name):
    fitted, scorer = trained(name)
    rows, items = np.array([3, 0, 3, 1, 3, 2]), np.array([5, 0, 2, 8, 5, 8])
    found = scorer.distribution(UNTIDY, rows, items)
    own = fitted.scorer.scorer.distribution(UNTIDY, rows, items)
    assert type(found) is type(own) and found.scale == own.scale and found.mean.dtype == torch.float64
    for place in range(6):
        alone = scorer.distribution(UNTIDY, rows[place : place + 1], items[place : place + 1])
        assert [alone.mean.item(), alone.std.item()] == pytest.approx(
            [found.mean[place].item(), found.std[place].item()], abs=1e-4
        )
    assert found.mean[3].item() == pytest.approx(
        found.mean[5].item(), abs=1e-4
    )  # the latest rating counts, and NaN does not
    assert scorer.score_all(UNTIDY).values[1, 8].item() == pytest.approx(found.mean[3].item(), abs=0.25)
    assert len(scorer.distribution(UNTIDY, rows[:0], items[:0]).mean) == 0


def test_the_latest_rating_is_by_time(trained):
    queries = queries_of([(3, 5), (3, 1)], [(3, 5)], times=np.array([2.0, 1.0, 1.0]))
    torch.testing.assert_close(*trained("MF")[1].score_all(queries).values)


def test_mf_gives_the_prediction_of_a_gaussian_process(trained):
    fitted, scorer = trained("MF")
    head, (users, items) = (
        fitted.model.module.head,
        (table.detach().numpy() for table in fitted.model.module.tables()),
    )
    vectors, inputs = np.c_[users, head.bias.user.detach()][1:], np.c_[items, np.ones(41)]
    mean = inputs @ vectors.mean(axis=0) + (head.bias.common + head.bias.item).detach().numpy()
    kernel = rating_posterior.PRIOR_WIDENING * inputs @ np.cov(vectors.T, bias=True) @ inputs.T
    rated, ratings, noise = [2, 5, 11], np.array([5, 1, 4]), head.mean_square.item()
    gaps = (ratings - head.ratings.mean) / head.ratings.std - mean[rated]
    inverse = np.linalg.inv(kernel[np.ix_(rated, rated)] + noise * np.eye(3))
    prior = rating_posterior.NOISE_PRIOR_RATINGS
    variance = np.diag(kernel - kernel[:, rated] @ inverse @ kernel[rated])
    variance = variance + noise * (prior + gaps @ inverse @ gaps) / (prior + 3)
    expected = head.ratings.mean + head.ratings.std * (mean + kernel[:, rated] @ inverse @ gaps)

    queries = queries_of(list(zip(rated, ratings, strict=True)))
    found = scorer.distribution(queries, np.zeros(40, int), np.arange(1, 41))
    np.testing.assert_allclose(scorer.score_all(queries).values[0, 1:], expected[1:], atol=1e-4)
    np.testing.assert_allclose(found.mean, expected[1:].clip(1, 5), atol=1e-4)
    np.testing.assert_allclose(found.std, head.ratings.std * np.sqrt(variance[1:]), atol=1e-4)


def test_newton_steps_reach_the_probits_mode():
    generator = np.random.default_rng(0)
    inputs, levels = 0.4 * generator.normal(size=(20, 3)), generator.integers(0, 3, 20)
    edges = np.array([-np.inf, -0.5, 0.6, np.inf])

    def loss(vector):
        lower, upper = (stats.norm.cdf(edges[levels + end], inputs @ vector, 0.7) for end in (0, 1))
        return vector @ vector / 2 - np.log(upper - lower).sum()

    tensors = torch.tensor(inputs[:, None]).float(), torch.zeros(20, 1), torch.full((20, 1), 0.49)
    side = rating_posterior.ItemSide(*tensors, cut_points=torch.tensor([[-0.5, 0.6]]))
    history = torch.arange(20)[None], torch.tensor(levels)[None], torch.ones(1, 20, dtype=torch.bool)
    found = rating_posterior.fold_users(side, torch.zeros(1, 1, 3), *history)
    np.testing.assert_allclose(found.mean[0, 0], optimize.minimize(loss, np.zeros(3)).x, atol=5e-3)


def test_a_taste_is_the_weighted_ridge_solution(trained):
    scoring = trained("UAMF")[1].scoring
    weights = np.zeros(41, np.float32)
    weights[[2, 5, 11]] = 1, 0.25, 3
    items = scoring.items[1:].double().numpy()
    inputs, extra = (
        np.c_[items / np.sqrt((items**2).mean()), np.ones(40)],
        ranking.EXTRA_WEIGHT * weights[1:],
    )
    ridge = ranking.RIDGE * (inputs**2).sum(axis=0).mean() * np.eye(inputs.shape[1])
    taste = np.linalg.solve(inputs.T * (1 + extra) @ inputs + ridge, inputs.T @ extra)
    found = scoring.inputs[1:] @ scoring.tastes(sparse.csr_array(weights[None]))[0]
    np.testing.assert_allclose(found, inputs @ taste, atol=1e-5)


def test_no_history_and_only_dislikes_give_the_popular_list(trained):
    fitted, _ = trained("UAMF")
    history = fitted.task.history
    scorer = fold_in_scorer(
        fitted.model.module, fitted.data.dataset, replace(history, ratings=1.0 * (history.ratings > 3))
    )
    empty, disliking = scorer.score_all(queries_of([], [(3, 0)])).values
    assert torch.equal(empty, disliking)
    assert stats.spearmanr(empty[1:], fitted.data.dataset.events().pairs.item_counts[1:])[0] == pytest.approx(
        1
    )


def test_conf_gnnrec_does_not_fold_in_as_its_backbone_does():
    assert not MODELS["ConfGNNRec"].abilities.folds_in
    assert not confident(MODELS["UALightGCN"]).abilities.folds_in
