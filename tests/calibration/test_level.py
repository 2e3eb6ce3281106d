"""The level of a forecast, its range and its verdict, on made-up logs whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import DAY, START, made_up_log, pairs

from recbole_conf import UserError
from recbole_conf.calibration.level import Tally, TrackRecord
from recbole_conf.data.events import Events
from recbole_conf.evaluator.agreement import agreement_of
from recbole_conf.task.season import Returns

WEEKLY = {"horizon": "7d", "repeatable": True}


def record_of(stated, hits):
    return TrackRecord(tested=[Tally(n, 10**7, stated, one, one) for n, one in enumerate(hits)])


def are_hits(lists, log, start, days=7):
    taken = set(pairs(log[log.timestamp.between(start, start + days * DAY, "right")]))
    return np.array([pair in taken for pair in pairs(lists)])


def test_with_many_hits_the_range_is_students():
    errors = np.array([0.3, -0.2, 0.1, -0.4, 0.25])
    _, lower, upper = record_of(1e5, 1e5 * np.exp(errors)).expected_hits(1e5, 10**7)
    margin = stats.t.ppf(0.9, 5) * np.sqrt(np.mean(errors**2))
    np.testing.assert_allclose([lower, upper], 1e5 * np.exp([-margin, margin]), rtol=0.01)


@pytest.mark.parametrize("stated", [0.4, 3, 50])
def test_with_no_drift_the_range_of_a_few_hits_is_poissons(stated):
    found = record_of(1e6, [1e6] * 4).expected_hits(stated, 1000)
    assert [found.lower, found.upper] == stats.poisson.ppf([0.1, 0.9], stated).tolist()


@pytest.mark.parametrize(("stated", "drift"), [(30, 0.1), (300, 0.05), (3000, 0.4)])
def test_the_range_holds_four_times_in_five(stated, drift):
    generator = np.random.default_rng(0)
    hits = generator.poisson(stated * np.exp(drift * generator.normal(size=(500, 7))))
    ranges = np.array([record_of(stated, row[:-1]).expected_hits(stated, 10**5)[1:] for row in hits])
    assert 0.76 < np.mean((ranges[:, 0] <= hits[:, -1]) & (hits[:, -1] <= ranges[:, 1])) < 0.9


def test_the_interval_of_a_verdict_covers_how_windows_differ():
    hits = np.array([700, 1300, 900, 1100, 1000])
    found = agreement_of("all", record_of(1000, hits).tested)
    expected = stats.t.interval(0.95, 4, hits.sum(), hits.std(ddof=1) * 5**0.5)
    assert found.most - found.fewest == pytest.approx(expected[1] - expected[0], rel=0.1)


def test_a_steady_log_has_a_narrow_range_and_a_short_one_none(run, caplog):
    log = made_up_log(users=3000, items=40, days=107, repeats=True)
    past = log[log.timestamp < START + 100 * DAY]
    done = run("RecentPop", past, **WEEKLY)
    expected, lower, upper = done.expected_hits(lists := done.recommend())
    assert expected == pytest.approx(lists.confidence.sum()) and 1.02 < upper / lower < 1.2
    assert are_hits(lists, log, past.timestamp.max()).sum() == pytest.approx(expected, rel=0.08)
    assert (
        done.result["verdict"]["lists"]["windows"] == 6
        and done.result["verdict"]["lists"]["verdict"] == "holds"
    )

    few = run("RecentPop", past[::4], windows=3, **WEEKLY)
    assert few.expected_hits(few.recommend()).lower is None and "There is no range" in caplog.text
    assert "There is no range" in few.result["verdict"]["lists"]["comparison"]
    with pytest.raises(UserError, match="room for 9"):
        run("RecentPop", past, windows=12, **WEEKLY)


def test_a_run_that_failed_its_test_says_so_whenever_it_serves(run, caplog):
    """In the last week, two thirds of the users stay away. Those who come take what they always did."""
    log = made_up_log(users=2000, items=30, days=80, repeats=True)
    is_away = (log.timestamp > log.timestamp.max() - 7 * DAY) & (log.user_id.str[1:].astype(int) % 3 > 0)
    done = run("RecentPop", log[~is_away], windows=2, **WEEKLY)
    verdict = done.result["verdict"]["lists"]
    assert verdict["verdict"] == "overstated" and verdict["advice"].startswith("Do not act on it")
    caplog.clear()
    done.recommend("u1", at_visit=True)
    assert "failed its test" not in caplog.text
    done.recommend("u1")
    assert "failed its test" in caplog.text


def test_returning_users_are_counted_at_any_cut_off():
    generator = np.random.default_rng(0)
    users, times = generator.integers(1, 30, 200), generator.integers(100, size=200).astype(float)
    cut_offs = np.arange(0.0, 100, 3)
    counted = Returns(Events(users, users, None, times, (30, 30)), 10).count(cut_offs)
    by_hand = [
        len(set(users[times <= one]) & set(users[(times > one) & (times <= one + 10)])) for one in cut_offs
    ]
    assert counted.tolist() == by_hand


@pytest.mark.parametrize("has_season", [True, False])
def test_last_years_season_counts_only_where_it_came_again(run, has_season):
    """Two months of each year are quiet; or just one of the first year, whose date is about to return."""
    log = made_up_log(users=6000, items=30, days=1000, repeats=True)
    days = (log.timestamp - START) / DAY
    is_quiet = (days % 182).between(40, 70) if has_season else days.between(586, 616)
    log = log[~is_quiet | (np.arange(len(log)) % 3 == 0)]
    past = log[log.timestamp < START + 950 * DAY]
    lists = run("RecentPop", past, horizon="30d", repeatable=True, windows=4).recommend()
    ratio = lists.confidence.sum() / are_hits(lists, log, past.timestamp.max(), 30).sum()
    assert 0.9 < ratio < (1.6 if has_season else 1.1)  # it would be 3 without the season


def fading_log(days, users=500, seed=0):
    """Twelve items appear each day, and their appeal halves in a day and a half. Weekends are quiet."""
    generator = np.random.default_rng(seed)
    born, appeal = (
        np.sort(generator.uniform(-10, days, 12 * (days + 10))),
        generator.gamma(3, size=12 * (days + 10)),
    )
    item = np.repeat(np.arange(len(born)), generator.poisson(16 * appeal))
    time = born[item] + generator.exponential(1.5 / np.log(2), len(item))
    rates = generator.gamma(1, size=users)
    user = generator.choice(users, len(item), p=rates / rates.sum())
    log = pd.DataFrame(
        {"user_id": np.char.add("u", user.astype(str)), "item_id": np.char.add("i", item.astype(str))}
    )
    is_kept = (time > 0) & (time < days) & ((time % 7 < 5) | (generator.random(len(time)) < 0.4))
    return log.assign(timestamp=(START + time * DAY).astype(int))[is_kept]


def test_old_and_new_items_both_hold_through_nightly_updates(run):
    log, places = fading_log(days=107), []
    latest = run("RecentPop", log[log.timestamp < START + 86 * DAY], horizon="7d")
    assert latest.result["out_of_reach"] > 0.6
    for night in range(87, 101):
        known = log[log.timestamp < START + night * DAY]
        latest = latest.update(known[known.timestamp > START + (night - 1) * DAY], f"night-{night}")
        lists, now = latest.recommend(), known.timestamp.max()
        ages = now - lists.item_id.map(known.groupby("item_id").timestamp.min())
        places.append(lists.assign(hit=are_hits(lists, log, now), is_new=ages < 2 * DAY))
    sums = pd.concat(places).groupby("is_new")[["confidence", "hit"]].sum()
    assert (sums.confidence / sums.hit).between(0.8, 1.25).tolist() == [True, True]


@pytest.mark.parametrize("model", ["DAN", "RecentPop"])
def test_a_robot_moves_no_one_else(run, model):
    log, generator = made_up_log(users=600, items=40, repeats=True), np.random.default_rng(0)
    robot = pd.DataFrame(
        {"user_id": "robot", "item_id": generator.choice(log.item_id.unique(), 20_000), "rating": 3}
    )
    robot["timestamp"] = log.timestamp.max() - generator.integers(5 * DAY, size=len(robot))
    users = log.user_id.unique()
    alone, beside = (run(model, rows, **WEEKLY).recommend(users) for rows in (log, pd.concat([log, robot])))
    assert beside.confidence.sum() == pytest.approx(alone.confidence.sum(), rel=0.02)
