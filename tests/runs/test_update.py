import numpy as np
import pandas as pd
import pytest
from support import DAY, START, made_up_log, pairs, write_graph

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.runs import update

LOG = made_up_log(users=1500, items=100, days=121, repeats=True)
FORECAST = {"horizon": "7d", "repeatable": True, "windows": 4}


def days(first, last, log=LOG):
    return log[log.timestamp.between(START + first * DAY, START + last * DAY, "left")]


def with_strangers(rows):
    strangers = rows.tail(3).assign(user_id=["new", "new", "u1"], item_id=["i1", "novelty", "novelty"])
    return pd.concat([rows, strangers])


@pytest.fixture(scope="module")
def popular(tmp_path_factory):
    settings = FORECAST | {"report": False, "checkpoint_dir": tmp_path_factory.mktemp("runs")}
    return recbole_conf.run("RecentPop", days(0, 100), config_dict=settings)


def files_of(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("name", "refit"), [("MostBought", False), ("DAN", True)])
def test_an_update_scores_as_a_run_on_all_the_events_would(run, name, refit):
    old, later = run(name, days(0, 100), **FORECAST), with_strangers(days(100, 103))
    before = files_of(old.path)
    old.update(later, "new", refit)
    new, whole = recbole_conf.load("new"), run(name, pd.concat([days(0, 100), later]), **FORECAST)
    asked = whole.recommend()
    np.testing.assert_allclose(new.predict(asked).score, asked.score, atol=1e-5)
    assert new.result["event"] == whole.result["event"] and files_of(old.path) == before
    assert new.result["updates"][0] | {"from": ""} == {
        "from": "",
        "refit": refit,
        "audit": None,
        "events": len(later),
        "new_users": len(set(later.user_id) - set(days(0, 100).user_id)),
        "new_items": 1,
    }


@pytest.mark.parametrize("name", ["UAMF", "Stack", "MF"])
def test_without_training_an_update_serves_what_a_history_would(run, name):
    old, later = run(name, days(0, 100), horizon="7d", windows=2), with_strangers(days(100, 101))
    new = old.update(later, "new", refit=False)
    lists = recbole_conf.load("new").recommend()
    pd.testing.assert_frame_equal(lists, new.recommend())
    assert lists.known.all() and lists.confidence.notna().all() and not set(pairs(lists)) & set(pairs(later))
    if name != "Stack":  # whose scores move with the items' recency too
        by_history = old.recommend(history=later[later.user_id == "new"])
        np.testing.assert_allclose(lists[lists.user_id == "new"].score, by_history.score, atol=1e-5)
    assert new.predict([("u2", "novelty")]).confidence.notna()[0] == (name == "Stack")

    refitted = new.update(days(101, 102), "refitted")  # as a forecast does by default
    assert recbole_conf.load("refitted").predict([("u2", "novelty")]).confidence.notna()[0]
    kept, first = (one.recommender.scorer.calibrators["main"].network.linear for one in (refitted, old))
    assert (kept == first).all()


def test_events_that_are_sent_twice_count_once(run):
    old, later = run("MostBought", days(0, 100), **FORECAST), days(100, 102)
    once = old.update(later, "once")
    again = old.update(pd.concat([later, days(90, 102)]), "twice").update(days(0, 102), "thrice")
    pd.testing.assert_frame_equal(again.recommend(), once.recommend())
    assert [step["events"] for step in again.result["updates"]] == [len(later), 0]


def test_after_a_horizon_the_old_lists_are_audited_and_the_level_follows(run):
    """From day 100 on, two thirds of the events are missing."""
    log = pd.concat([days(0, 100), days(100, 121).iloc[::3]])
    first = latest = run("DAN", days(0, 100), **FORECAST)
    for day in (103, 106, 108):
        latest = latest.update(days(0, day, log), f"day-{day}")
    assert [step["audit"] for step in latest.result["updates"]] == [None, None, "overstated"]
    direct = first.audit(log).checks["lists"].overall
    assert pd.read_json(latest.path / "audit.json")["lists"]["overall"]["ratio"] == pytest.approx(
        direct.ratio
    )

    # The level moves before a horizon has passed, and has all but caught up after one.
    levels = [level_of(recbole_conf.load(f"day-{day}")) / level_of(first) for day in (103, 106, 108)]
    assert 0.95 > levels[0] > levels[1] > levels[2] > 1 / direct.ratio
    assert abs(np.log(latest.audit(log).checks["lists"].overall.ratio)) < 0.5 * np.log(direct.ratio)
    tested = [one.result["verdict"]["lists"] for one in (first, latest)]
    assert tested[1]["windows"] == tested[0]["windows"] + 1
    assert tested[1]["observed"] == tested[0]["observed"] + direct.observed


def test_every_week_is_audited_and_missing_days_are_no_misses(popular, caplog):
    latest = popular
    for week, hour in enumerate((3, 6, 9)):  # each week's last event is earlier in its day
        latest = latest.update(days(100, 107 + 7 * week - hour / 24), f"week-{week}")
    assert None not in [step["audit"] for step in latest.result["updates"]]
    assert level_of(popular.update(days(104, 105), "gap")) == level_of(popular)
    assert "Events are missing" in caplog.text


def level_of(run):
    return run.recommender.calibration.odds_factor


def test_events_that_come_late_undo_what_their_absence_did_to_the_level(run):
    old, week = run("DAN", days(0, 100), **FORECAST), days(100, 108)
    thin, whole = old.update(week.iloc[::4], "thin"), old.update(week, "whole")
    mended = recbole_conf.load("thin").update(week, "mended")
    assert 0.25 < level_of(thin) < 0.6
    assert level_of(mended) == pytest.approx(level_of(whole), rel=1e-4)


def test_a_held_out_run_takes_none_of_its_own_rows_again_in_any_unit(run):
    old = run("DAN", days(0, 100), horizon="none")
    again = days(0, 100).assign(timestamp=lambda rows: rows.timestamp * 1000)
    assert old.update(again, "new").result["updates"][0]["events"] == 0


def with_stray(rows, day):
    return pd.concat([rows, rows.head(1).assign(timestamp=START + day * DAY)])


def test_a_refit_starts_from_the_old_weights(run):
    old = run("UAMF", days(0, 100), epochs=1, learning_rate=1e-6, init_std=0.1, **FORECAST)
    old.model.backbone.item_embedding.data += 1
    new = old.update(with_strangers(days(100, 101)), "new", refit=True)
    before, after = (one.model.backbone.item_embedding.detach() for one in (old, new))
    assert (after[:-1] / before).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("name", ["UAMF", "NeuMF", "KGCN", "CBPMF"])
def test_a_held_out_run_is_updated_too(run, rows, as_dataset, name):
    rows = rows.drop(columns="timestamp")
    write_graph(rows, data := as_dataset(rows))
    old = run(name, data)
    later = pd.concat([old.recommend("u1", k=2), old.recommend("u2", k=12).assign(user_id="new")]).assign(
        rating=4
    )
    for refit in (False, True):
        lists = recbole_conf.load(
            old.update(later[["user_id", "item_id", "rating"]], f"new-{refit}", refit).path
        ).recommend()
        assert not set(pairs(lists[lists.score.notna()])) & set(pairs(pd.concat([rows, later])))
        assert not set(pairs(lists)) & set(pairs(later)) and lists.user_id.nunique() == 61


def test_a_kill_leaves_no_folder_and_the_next_try_works(run, monkeypatch, tmp_path):
    old = run("DAN", days(0, 100), **FORECAST)
    days(100, 101).to_csv("later.csv", index=False)
    command = ["update", str(old.path), "--events=later.csv", "--output_dir=runs/new"]
    with monkeypatch.context() as killed:
        killed.setattr(update, "save_run", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        killed.setattr("shutil.rmtree", lambda *_, **__: None)  # as after a kill, nothing is tidied
        assert main(command) == 130
    assert not (tmp_path / "work/runs/new").exists()
    assert main(command) == 0 and [path.name for path in (tmp_path / "work/runs").iterdir()] == ["new"]
    assert main(command) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.drop(columns="timestamp"), "time of every event"),
        (lambda rows: rows.assign(timestamp=rows.timestamp + 400 * DAY), "Nothing happens from"),
        (lambda rows: rows.assign(item_id="x" + rows.item_id), "knows no item"),
        (lambda rows: with_stray(rows, -300), "Nothing happens from"),
        (lambda rows: with_stray(rows, 106), "only 1 rows follow"),
        (lambda rows: rows[:0], "no events"),
    ],
)
def test_events_that_would_mislead_are_refused(popular, change, cause):
    old = popular
    with pytest.raises(UserError, match=cause):
        old.update(change(days(100, 101)), "new")
    with pytest.raises(UserError, match="outside"):
        old.update(days(100, 101), old.path / "new")
