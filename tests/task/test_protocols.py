"""The parts of the dissertation's protocols, against hand calculations."""

import numpy as np
import pandas as pd
import pytest
from support import loaded, made_up_rows, pairs, parts, read_table, setup_of

import recbole_conf
from recbole_conf import UserError
from recbole_conf.data.events import Events
from recbole_conf.runs.configure import resolve
from recbole_conf.task.splitters import ByRatio, Order, WithItemsTrained

POOLED = {"eval_args": {"split": {"RS": [0.75, 0.125, 0.125]}}, "pool_held_out_rows": True}


def frame_of(items_by_user):
    rows = [(user, item) for user, items in items_by_user.items() for item in items]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


@pytest.mark.parametrize(
    ("ratings", "scale", "kept"),
    [
        ([1, 3, 4, 5], None, [4, 5]),
        ([-10, 7.79, 7.8, 10], None, [7.8, 10]),
        ([1, 7, 8, 8], [1, 10], [8, 8]),
    ],
)
def test_the_rating_filter_is_a_share_of_the_highest(ratings, scale, kept):
    rows = frame_of({"u": "abcd"}).assign(rating=ratings)
    assert sorted(pd.concat(parts(rows, min_rating_share=0.78, rating_scale=scale)).rating) == kept


def test_one_pass_filters_items_and_then_users():
    # Item d goes, and then user w. That leaves c with one row, which a second pass would remove.
    rows = frame_of({"u": "abc", "v": "ab", "w": "cd"})
    two = dict.fromkeys(("user_inter_num_interval", "item_inter_num_interval"), "[2,inf)")
    once, repeated = (pd.concat(parts(rows, filter_in_one_pass=flag, **two)) for flag in (True, False))
    assert sorted(pairs(once)) == pairs(frame_of({"u": "abc", "v": "ab"}))
    assert sorted(pairs(repeated)) == pairs(frame_of({"u": "ab", "v": "ab"}))


def test_a_pooled_split_rounds_training_down_and_halves_the_rest(rows):
    train, valid, test = parts(rows, **POOLED)
    assert train.user_id.value_counts().to_dict() == (rows.user_id.value_counts() * 3 // 4).to_dict()
    assert len(valid) == (len(rows) - len(train)) // 2
    assert sorted(pairs(pd.concat([train, valid, test]))) == sorted(pairs(rows))
    assert (test.user_id.value_counts() - valid.user_id.value_counts()).abs().max() > 1  # not user by user


@pytest.mark.parametrize(
    ("fewest", "expected"), [(1, [[0, 1, 2, 4, 5, 7], [6], [3]]), (2, [[0, 1, 2, 3, 4, 5, 6, 7], [], []])]
)
def test_the_earliest_rows_of_a_rare_item_move_into_training(fewest, expected):
    # Before the move, rows 2 and 6 validate, and 3 and 7 test. Items 4 and 5 have no training row.
    users, items = np.repeat([1, 2], 4), np.array([1, 2, 4, 3, 1, 3, 4, 5])
    events = Events(users, items, None, np.arange(8.0), (3, 6))
    found = WithItemsTrained(ByRatio([2, 1, 1]), fewest).divide(events, Order(True, 0))
    assert [sorted(part) for part in found] == expected


def test_only_users_with_enough_test_rows_are_scored_and_no_list_moves(run):
    everyone, some = (run("Pop", min_test_rows=fewest, **POOLED) for fewest in (None, 3))
    counts, lists = read_table(some, "split/test").user_id.value_counts(), read_table(everyone, "topk")
    lists = lists[lists.user_id.map(counts) >= 3].reset_index(drop=True)
    assert 0 < lists.user_id.nunique() < len(counts)
    pd.testing.assert_frame_equal(
        *(one.drop(columns="confidence") for one in (read_table(some, "topk"), lists))
    )
    assert some.result["test"]["precision@10"] == pytest.approx(lists.hit.mean(), abs=1e-4)
    assert some.result["valid"] == everyone.result["valid"]

    valid, test = (read_table(some, f"split/{part}").user_id.value_counts() for part in ("valid", "test"))
    both = valid.index.intersection(test.index)
    usual, held_out = test[both].sum() / (test + valid)[both].sum(), test.add(valid, fill_value=0)
    luck = lists.user_id.map(test / held_out / usual * (1 - usual**held_out))
    odds = [one.confidence / (1 - one.confidence) for one in (read_table(some, "topk"), lists)]
    pd.testing.assert_series_equal(odds[0], odds[1] * luck, check_names=False)


@pytest.mark.parametrize(("least", "most", "fewest"), [(16, 24, 4), (5, 8, 1), (5, 8, 2)])
def test_the_confidence_holds_for_users_whose_pooled_rows_fell_to_the_test(run, least, most, fewest):
    rows = made_up_rows(users=6000, items=60, least=least, most=most)
    done = run("Pop", rows, min_test_rows=fewest, **POOLED)
    assert done.metrics["stated_ratio@10"] == pytest.approx(1, abs=0.08)


def test_the_confidence_counts_the_users_with_no_liked_held_out_row(run):
    rows = made_up_rows(users=6000, items=60, least=15, most=25).drop(columns="timestamp")
    is_liked = np.random.default_rng(0).random(len(rows)) < 0.25
    done = run("EASE", rows.assign(rating=is_liked.astype(int)))
    lists, test = read_table(done, "topk"), read_table(done, "split/test")
    assert set(lists.user_id) == set(test.user_id)
    assert done.predict(lists).confidence.sum() / lists.hit.sum() == pytest.approx(1, abs=0.1)
    of_seekers = lists[lists.user_id.isin(test.user_id[test.rating == 1])]
    assert len(of_seekers) < len(lists) / 2
    assert done.metrics["precision@10"] == pytest.approx(of_seekers.hit.mean())


def test_a_rating_model_is_still_measured_when_no_list_is(run, caplog):
    done = run("Biases", protocol="dissertation-rating", calibration=False)
    assert "rmse" in done.result["test"] and "ndcg@10" not in done.result["test"]
    assert "No user has 10 test rows" in caplog.text


def test_the_protocol_of_the_code_is_saved_with_its_lowest_rating(run):
    rows = made_up_rows(users=30, items=150, least=100, most=140).assign(rating=lambda r: r.index % 3 + 3)
    done = recbole_conf.load(run("Pop", rows, protocol="dissertation-ranking-code", calibration=False).path)
    train, test = (read_table(done, f"split/{part}") for part in ("train", "test"))
    counts = test.user_id.value_counts()
    assert done.recommender.settings.data.val_interval == {"rating": "[3.9,inf)"} and train.rating.min() == 4
    assert set(read_table(done, "topk").user_id) == set(counts.index[counts >= 10]) != set()
    again = resolve([done.path / "config.yaml"]).settings.data
    assert (again.val_interval, again.min_rating_share) == ({"rating": "[3.9,inf)"}, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_rating_share": 0.5, "val_interval": {"rating": "[1,5]"}}, "both filter"),
        ({"min_rating_share": 0.5, "RATING_FIELD": None}, "needs ratings"),
        ({"pool_held_out_rows": True, "eval_args": {"split": {"LS": "valid_and_test"}}}, "RS split"),
        ({"min_test_rows": 10, "horizon": "7d"}, "cannot have min_test_rows"),
    ],
)
def test_parts_that_cannot_apply_are_refused(data, settings, message):
    with pytest.raises(UserError, match=message):
        loaded(data, **settings)


def test_the_defaults_leave_a_forecast_possible():
    typed = {"min_test_rows": "None", "pool_held_out_rows": "False", "horizon": "7d"}
    assert setup_of("x", **typed).settings.data.horizon == "7d"
