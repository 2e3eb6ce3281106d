"""The confidence at a user's next visit, and in the rest of one, on a made-up shop."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DAY, START, made_up_visits, pairs, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main

LOG = made_up_visits(users=2500, days=87)
PAST = LOG[LOG.timestamp < START + 80 * DAY]
NOW = PAST.timestamp.max()
SETTINGS = {"horizon": "7d", "repeatable": True, "report": False}


def first_visits(start, log=LOG, hours=6):
    later = log[log.timestamp.between(start, start + 7 * DAY, "right")]
    return later[later.timestamp < later.groupby("user_id").timestamp.transform("min") + hours * 3600]


def hits(lists, events):
    return len(set(pairs(lists)) & set(pairs(events)))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    settings = SETTINGS | {"checkpoint_dir": tmp_path_factory.mktemp("runs")}
    return recbole_conf.load(recbole_conf.run("DAN", PAST, config_dict=settings).path)


def test_one_order_serves_both_events_and_the_visits_confidence_comes_true(shop):
    visits, plain, at_visit = first_visits(NOW), shop.recommend(), shop.recommend(at_visit=True)
    pd.testing.assert_frame_equal(plain.drop(columns="confidence"), at_visit.drop(columns="confidence"))
    came = at_visit[at_visit.user_id.isin(visits.user_id)]
    assert came.confidence.sum() / hits(came, visits) == pytest.approx(1, abs=0.08)
    assert plain.loc[came.index].confidence.sum() < 0.8 * hits(came, visits)
    np.testing.assert_allclose(
        shop.predict(came[:50], at_visit=True).confidence, came.confidence[:50], rtol=1e-4
    )

    check = shop.audit(LOG, at_visit=True).checks["lists"]
    assert (check.overall.observed, check.overall.rows) == (hits(came, visits), len(came))
    assert check.expected == pytest.approx(shop.expected_hits(came, at_visit=True))
    assert "during their next visit" in check.sentence and "6 hours" in check.sentence


def test_the_visits_metrics_follow_from_the_tested_lists(shop):
    lists, visits = read_table(shop, "topk"), first_visits(NOW - 7 * DAY)
    came = lists[lists.user_id.isin(visits.user_id)]
    assert shop.metrics["visit_precision@10"] == pytest.approx(hits(came, visits) / len(came))
    assert shop.metrics["visit_stated_ratio@10"] == pytest.approx(1, abs=0.1)
    assert shop.result["verdict"]["visits"]["verdict"] == "holds"


@pytest.mark.parametrize(("as_strangers", "count"), [(False, 1), (False, 3), (True, 1)])
def test_in_the_middle_of_a_visit_the_confidence_is_for_the_rest_of_it(shop, as_strangers, count):
    visits = first_visits(NOW)
    visits = visits[visits.user_id.isin(PAST.user_id) != as_strangers]
    visits = visits[visits.groupby("user_id").user_id.transform("size") >= count]
    is_seen = visits.groupby("user_id").cumcount() < count
    lists = shop.recommend(history=visits[is_seen], at_visit=True)
    found = hits(lists, visits[~is_seen])
    assert lists.confidence.sum() == pytest.approx(found, abs=3.5 * found**0.5) and found > 40
    # Nobody takes an item twice in one visit here.
    again = shop.predict(visits[is_seen], history=visits[is_seen], at_visit=True)
    assert again.confidence.mean() < 0.25 * lists.confidence.mean()


def test_a_history_that_ended_long_ago_is_asked_about_the_next_visit(shop):
    user = PAST.groupby("user_id").timestamp.max().idxmin()
    by_history = shop.recommend(history=PAST[PAST.user_id == user], at_visit=True)
    pd.testing.assert_frame_equal(by_history, shop.recommend(user, at_visit=True), rtol=1e-4)


def test_a_promise_at_a_visit_holds_for_those_who_come(shop):
    visits, lists = first_visits(NOW), shop.recommend(min_precision=0.13, at_visit=True)
    assert lists.confidence.min() >= shop.promise(0.13, at_visit=True).threshold
    came, taken = lists[lists.user_id.isin(visits.user_id)], set(pairs(visits))
    assert (
        pd.Series([pair in taken for pair in pairs(came)], came.index).groupby(came.user_id).mean().mean()
        > 0.13
    )


def test_lists_of_one_event_are_not_taken_for_the_others(shop):
    with pytest.raises(UserError, match="Add at_visit"):
        shop.audit(LOG, lists=shop.recommend(at_visit=True))
    with pytest.raises(UserError, match="Leave out at_visit"):
        shop.expected_hits(shop.recommend().round(2), at_visit=True)


def test_strangers_lists_have_expected_hits_too(shop):
    lists = shop.recommend(["new", "newer"])
    assert shop.expected_hits(lists).expected == pytest.approx(lists.confidence.sum())


def test_the_commands_take_the_flag(shop, capsys):
    LOG.to_csv("all.csv", index=False)
    for command in (
        ["recommend", "--users=u1"],
        ["predict", "--pairs=all.csv"],
        ["audit", "--events=all.csv"],
    ):
        assert main([command[0], str(shop.path), command[1], "--at_visit"]) == 0
        printed = capsys.readouterr()
        assert "during their next visit" in printed.err + printed.out
    assert "Days since the item's first event" in printed.out and "80% range" in printed.out
    [record] = Path("saved").glob("*/audit.json")
    assert json.loads(record.read_text())["lists"]["expected"]["upper"] > 0


def test_with_dates_alone_a_visit_is_a_day(run):
    log = PAST[::5].assign(timestamp=lambda rows: rows.timestamp // DAY * DAY)
    done, visits = (
        run("RecentPop", log[log.timestamp < START + 70 * DAY], **SETTINGS),
        first_visits(START + 69 * DAY, log, 24),
    )
    check = done.audit(log, at_visit=True).checks["lists"]
    assert "lasts 1 day from" in check.sentence and check.overall.observed == hits(done.recommend(), visits)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"horizon": "none"}, "--horizon"),
        ({"visit_length": None}, "visit_length"),
        ({"calibration": False}, "calibration"),
    ],
)
def test_a_run_with_no_visits_says_how_to_get_them(run, settings, remedy):
    with pytest.raises(UserError, match=f"Make a new run, with.*{remedy}"):
        run("RecentPop", PAST[::10], **settings).recommend(at_visit=True)
