"""Dislikes, filters, and scales on which a confidence would mean nothing."""

import numpy as np
import pandas as pd
import pytest
from support import made_up_log, made_up_rows, pairs, parts, read_table

import recbole_conf
from recbole_conf import UserError


@pytest.mark.parametrize(("column", "dislike"), [("label", 0), ("rating", -1), ("rating", False)])
@pytest.mark.parametrize("is_forecast", [False, True])
def test_a_dislike_is_no_hit_no_positive_and_never_listed(run, column, dislike, is_forecast):
    rows = made_up_log(users=600) if is_forecast else made_up_rows(300)
    is_liked = rows.pop("rating") >= 4
    rows[column] = np.where(is_liked, True if dislike is False else 1, dislike)
    done = run("Pop", rows)
    lists, liked = read_table(done, "topk"), rows[is_liked]
    assert lists.hit.any() and set(pairs(lists[lists.hit == 1])) <= set(pairs(liked))
    served = recbole_conf.load(done.path).recommend()
    assert not set(pairs(served)) & set(pairs(rows))
    trained = liked if is_forecast else read_table(done, "split/train").query("rating == 1")
    counts = trained.item_id.value_counts()
    np.testing.assert_allclose(served.score, served.item_id.map(counts).fillna(0) / counts.max())


def test_on_two_levels_the_event_is_that_the_rounded_mean_is_right(run):
    rows = made_up_rows(users=1500).assign(rating=lambda rows: 1 * (rows.rating >= 4))
    done = run("MF", rows, epochs=30)
    found = read_table(done, "predictions")
    assert set(found.rating) == {0, 1} and found.confidence.min() > 0.2
    assert found.confidence.mean() == pytest.approx((found["mean"].round() == found.rating).mean(), abs=0.03)
    assert ((found.lower <= 0) | (found.upper >= 1)).all() and "within 0.5" in done.result["event"][
        "rating_sentence"
    ]


def test_a_narrow_interval_still_holds_a_possible_rating(run):
    found = read_table(run("MF", interval_level=0.1), "predictions")
    assert (np.ceil(found.lower) <= found.upper).all()


@pytest.mark.parametrize("is_forecast", [False, True])
def test_an_item_that_a_filter_removed_is_still_one_that_the_user_has_had(run, is_forecast):
    rows = made_up_log(users=600) if is_forecast else made_up_rows()
    done = recbole_conf.load(run("Pop", rows, val_interval={"rating": "[3,inf)"}).path)
    assert (done.result["event"]["kind"] == "forecast") == is_forecast
    assert not set(pairs(done.recommend(k=99))) & set(pairs(rows))


def test_filters_come_before_repeats_are_dropped(rows):
    again = rows.assign(rating=0.0, timestamp=rows.timestamp + 10**4)
    assert sum(map(len, parts(pd.concat([rows, again]), val_interval={"rating": "[1,5]"}))) == len(rows)


def test_an_unused_column_still_orders_the_split_and_no_model_sees_it(run):
    settings = {"eval_args": {"order": "TO"}, "threshold": {"rating": 3}}
    plain, without = run(**settings), run(unused_col={"inter": ["timestamp", "rating"]}, **settings)
    assert without.metrics == plain.metrics and without.recommender.data.dataset.inter_feat.columns == [
        "user_id",
        "item_id",
    ]


@pytest.mark.parametrize(("users", "slip"), [(60, 55), (60, 7), (60, -9), (600, 6)])
def test_one_slip_never_sets_the_scale(run, as_dataset, users, slip):
    rows = made_up_rows(users)
    rows.loc[40, "rating"] = slip
    with pytest.raises(UserError, match=f"line 42: the rating {slip} .*rating_scale"):
        run("MF", as_dataset(rows))
    assert (
        run("Biases", rows, val_interval={"rating": "[1,5]"}).result["calibration"]["ratings"]["delta"] == 1
    )
    assert run("Biases", rows, rating_scale=[-9, 55]).result["calibration"]["ratings"]["delta"] == 16


def test_play_counts_are_for_ranking_models(run, rows):
    rows["rating"] = np.ceil(np.random.default_rng(0).lognormal(4, 2, len(rows)))
    with pytest.raises(UserError, match="logarithm"):
        run("CPMF", rows)
    assert (
        run("Pop", rows).metrics["ndcg@10"] > 0
        and run("CPMF", rows.assign(rating=np.log(rows.rating))).metrics["rmse"] < 3
    )


def test_the_run_prints_each_levels_share(run, rows, caplog):
    rows.loc[rows.index[::4], "rating"] = 0
    with caplog.at_level("INFO"):
        run("Biases", rows, rating_scale=[0, 5])
    assert "Ratings: 0 (25.0%), 1 (" in caplog.text


@pytest.mark.parametrize("likes_alone", [False, True])
@pytest.mark.parametrize("is_forecast", [False, True])
def test_where_repeats_are_allowed_likes_come_again_and_dislikes_do_not(run, is_forecast, likes_alone):
    rows = made_up_log(users=600) if is_forecast else made_up_rows(300)
    rows = rows.drop_duplicates(["user_id", "item_id"]).assign(rating=lambda rows: 1 * (rows.rating >= 3))
    done = run("Pop", rows, repeatable=True, val_interval={"rating": "[1,1]"} if likes_alone else None)
    assert (done.result["event"]["kind"] == "forecast") == is_forecast
    served = set(pairs(recbole_conf.load(done.path).recommend()))
    assert served & set(pairs(rows.query("rating == 1"))) and not served & set(
        pairs(rows.query("rating == 0"))
    )
    known = pd.concat(read_table(done, f"split/{part}") for part in ("train", "valid"))
    assert not set(pairs(read_table(done, "topk"))) & set(pairs(known.query("rating == 0")))


@pytest.mark.parametrize("share", [0.03, 0.6])
def test_a_code_for_not_rated_never_sets_the_scale(run, rows, share):
    rows.loc[rows.sample(frac=share, random_state=0).index, "rating"] = 99
    with pytest.raises(UserError, match="the rating 99 lies far from the others"):
        run("Biases", rows)
