import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import DAY, START, made_up_log, pairs, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.calibration.promises import PROPORTIONAL_STEPS, PromiseLists, choose_threshold
from recbole_conf.cli import main
from recbole_conf.data.events import Events
from recbole_conf.task import features
from recbole_conf.trainer import checkpoint


def with_row_at(log, time):
    return pd.concat([log, log[:1].assign(item_id="stray", timestamp=time)])


@pytest.fixture(scope="module")
def log():
    return made_up_log()


@pytest.mark.parametrize(("days", "horizon"), [(250, 30), (120, 14), (60, 7), (20, 1), (7, None)])
def test_the_default_horizon_is_the_longest_that_fits_eight_times(run, caplog, days, horizon):
    event = run("Pop", made_up_log(days=days)).result["event"]
    assert (event["kind"], event.get("horizon_days")) == ("forecast" if horizon else "held_out", horizon)
    assert ("uses RecBole's split" in caplog.text) == (horizon is None)


@pytest.mark.parametrize(
    "settings",
    [
        {"horizon": "none"},
        {"eval_args.order": "RO"},
        {"eval_args.split.RS": [8, 1, 1]},
        {"protocol": "conf-gnnrec"},
    ],
    ids=str,
)
def test_a_split_of_ones_own_is_no_forecast(run, log, settings):
    assert run("Pop", log, **settings).result["event"]["kind"] == "held_out"


def test_the_default_horizon_follows_weekly_dates_and_no_stray_early_time(run, log):
    weekly = made_up_log(days=400).assign(timestamp=lambda rows: rows.timestamp // (7 * DAY) * 7 * DAY)
    assert [run("Pop", rows).result["event"]["horizon_days"] for rows in (weekly, with_row_at(log, 0))] == [
        14,
        7,
    ]


def test_a_named_dataset_keeps_recboles_split_unless_a_horizon_is_asked_for(run, log, as_dataset):
    folder = as_dataset(log).parent
    named = folder.rename(folder.with_name("made"))
    kinds = [
        run("Pop", "made", data_path=named.parent, **more).result["event"]["kind"]
        for more in ({}, {"horizon": "1w"})
    ]
    assert kinds == ["held_out", "forecast"]


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (lambda log: log, {"horizon": "30d"}, "must fit into it 8 times"),
        (lambda log: log, {"horizon": "1h"}, r"only \d+ relevant events"),
        (lambda log: log.assign(timestamp=log.timestamp // DAY * DAY), {"horizon": "36h"}, "steps of 1 day"),
        (lambda log: with_row_at(log, START + 110 * DAY), {"horizon": "7d"}, "only 1 rows follow"),
        (lambda log: log, {"horizon": "soon"}, "such as 30d"),
        (lambda log: log, {"horizon": "7d", "eval_args.order": "TO"}, "cannot have eval_args.order"),
        (lambda log: log, {"horizon": "7d", "eval_args.mode": "uni5"}, "ranks all items"),
        (lambda log: log.drop(columns="timestamp"), {"horizon": "7d"}, "TIME_FIELD"),
        (lambda log: log.assign(timestamp=log.index), {"horizon": "7d"}, "time_unit"),
    ],
)
def test_a_horizon_that_cannot_be_had_is_refused(run, log, change, settings, cause):
    with pytest.raises(UserError, match=cause):
        run("Pop", change(log), **settings)
    assert not Path("saved").exists()


SPELLINGS = {
    "milliseconds": lambda times: times * 1000,
    "nanoseconds": lambda times: times * 10**9,
    "dates": lambda times: pd.to_datetime(times, unit="s").dt.strftime("%Y-%m-%d"),
    "digits": lambda times: pd.to_datetime(times, unit="s").dt.strftime("%Y%m%d").astype(int),
    "days": lambda times: (times - START) // DAY,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_neither_the_spelling_of_times_nor_the_order_of_rows_matters(run, log, spelling):
    by_day = log.assign(timestamp=log.timestamp // DAY * DAY)
    other = by_day.assign(timestamp=SPELLINGS[spelling](by_day.timestamp)).sort_values("item_id")
    clean, found = run("EASE", by_day), run("EASE", other, time_unit="days" if spelling == "days" else None)
    pd.testing.assert_frame_equal(found.recommend(), clean.recommend())
    assert found.metrics == clean.metrics
    assert found.result["event"]["as_of"] == ("day 99" if spelling == "days" else "2024-02-22")


@pytest.mark.parametrize("settings", [{}, {"repeatable": True}, {"threshold": {"rating": 4}}], ids=str)
def test_the_folder_holds_the_backtest_and_the_metrics_follow_from_it(run, settings):
    log = made_up_log(repeats=True)
    end = log.timestamp.max()
    strangers = pd.DataFrame(
        {"user_id": ["new", "u1"], "item_id": ["i1", "new"], "rating": 5.0, "timestamp": end}
    )
    done = run("EASE", pd.concat([log, strangers]), **settings)
    train, valid, test, lists = (
        read_table(done, name) for name in ("split/train", "split/valid", "split/test", "topk")
    )
    assert len(train) + len(valid) + len(test) == len(log) + 2
    # Eight windows of a week, each starting on another weekday.
    assert train.timestamp.max() <= end - 63 * DAY < valid.timestamp.min()
    assert valid.timestamp.max() <= end - 7 * DAY < test.timestamp.min()

    before = pd.concat([train, valid])
    assert set(lists.user_id) == set(before.user_id) and set(lists.item_id) <= set(before.item_id)
    assert bool(set(pairs(lists)) & set(pairs(before))) == ("repeatable" in settings)
    wanted = set(
        pairs(test[test.user_id.isin(before.user_id) & (test.rating >= 4 * ("threshold" in settings))])
    )
    wanted -= set() if "repeatable" in settings else set(pairs(before))
    assert lists.hit.tolist() == [pair in wanted for pair in pairs(lists)]
    sought = pd.Series([user for user, _ in wanted]).value_counts()
    expected = {
        "recall@10": (lists.groupby("user_id").hit.sum()[sought.index] / sought).mean(),
        "stated_ratio@10": lists.confidence.sum() / lists.hit.sum(),
        "conf_auc@10": roc_auc_score(lists.hit, lists.confidence),
    }
    assert {key: done.metrics[key] for key in expected} == pytest.approx(expected)
    assert done.recommend("new").confidence.notna().all()  # the served model has seen every row


@pytest.mark.parametrize(("model", "repeatable"), [("EASE", False), ("UAMF", True)])
def test_without_drift_the_forecast_comes_true(run, model, repeatable):
    stated = hits = 0
    for seed in range(3):  # one log's hits vary by 3%
        log = made_up_log(users=10_000, items=400, days=90, repeats=True, seed=seed)
        past, later = (rows for _, rows in log.groupby(log.timestamp >= START + 80 * DAY))
        lists, end = (
            run(model, past, repeatable=repeatable, epochs=20).recommend(),
            past.timestamp.max() + 7 * DAY,
        )
        stated += lists.confidence.sum()
        hits += len(set(pairs(lists)) & set(pairs(later[later.timestamp <= end])))
    assert stated / hits == pytest.approx(1, abs=0.05)


def test_filters_apply_as_of_the_cut_off(run, log):
    done = run("Pop", log, user_inter_num_interval="[8,inf)")
    counts = log[log.timestamp <= log.timestamp.max() - 7 * DAY].user_id.value_counts()
    assert set(read_table(done, "topk").user_id) == set(counts.index[counts >= 8])
    assert done.recommend().user_id.nunique() == (log.user_id.value_counts() >= 8).sum() > (counts >= 8).sum()


def test_a_rating_model_forecasts_both_and_reopens(run):
    done = run("CPMF", made_up_log(users=6000), epochs=30, report=True)
    assert done.metrics["coverage"] == pytest.approx(0.9, abs=0.04) and done.metrics["ece"] < 0.05
    assert "within 7 days after" in (done.path / "report.html").read_text()
    again = recbole_conf.load(done.path)
    pd.testing.assert_frame_equal(again.recommend(), done.recommend())
    pd.testing.assert_frame_equal(again.predict([("u1", "i2")]), done.predict([("u1", "i2")]))


def test_config_yaml_records_the_horizon_and_repeats_the_run(run, log, as_dataset):
    first = run("UAMF", as_dataset(log))
    assert "horizon: 7d" in (first.path / "config.yaml").read_text()
    assert recbole_conf.run(config_file_list=[first.path / "config.yaml"]).metrics == first.metrics


def test_no_forecast_is_given_for_a_pair_that_the_user_has_had(run, log):
    done = run("Pop", log)
    assert done.predict(log[:5]).confidence.isna().all()
    assert done.predict(done.recommend("u1")).confidence.notna().all()


def test_a_row_with_no_time_reaches_only_the_served_model(run, log):
    untimed = pd.DataFrame({"user_id": ["u1"], "item_id": ["odd"], "rating": 3.0})
    plain, mixed = run("EASE", log), run("EASE", pd.concat([untimed, log]))
    assert read_table(mixed, "topk").equals(read_table(plain, "topk"))
    assert "odd" not in set(mixed.recommend("u1", k=99).item_id) and "odd" in set(
        mixed.recommend("u2", k=99).item_id
    )


@pytest.mark.parametrize(
    "stop_at", [2, 9, 26, 29]
)  # in the search for epochs, in two windows, and in the last fit
def test_a_killed_forecast_goes_on_to_the_same_result(run, log, monkeypatch, stop_at):
    settings = {"epochs": 3, "learning_rate": 0.003, "output_dir": "out"}
    whole, save, saves = (
        run("UAMF", log, **settings | {"output_dir": "whole"}),
        checkpoint.Checkpoint.save,
        [],
    )
    assert whole.result["training"]["best_epoch"] == 3

    def save_and_stop(self, trainer):
        self.due = 0
        save(self, trainer)
        saves.append(1)
        if len(saves) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run("UAMF", log, **settings)
    resumed = run("UAMF", log, **settings)
    assert len(saves) == 10 * 3 and not list(resumed.path.glob("checkpoint*"))  # no epoch was done twice
    assert resumed.metrics == whole.metrics and resumed.recommend().equals(whole.recommend())


def test_time_features_by_hand():
    ages = np.array([0.0, 0.2, 10, 30])
    events = Events(
        np.array([1, 1, 1, 2]), np.array([1, 1, 2, 2]), None, (100 - ages) * DAY, (3, 3), as_of=100 * DAY
    )
    queries, horizon = events.queries(np.array([2, 1])), 30 * DAY
    users = features.user_recency(queries, horizon, 30 * DAY)
    np.testing.assert_allclose([users["since_last"], users["since_first"]], np.log1p([[30, 0], [30, 10]]))
    weights = np.exp(-ages / 30) / (1 - np.exp(-1))  # the log is one horizon old
    np.testing.assert_allclose(np.exp(users["medium_events"]) - 0.1, [weights[3], weights[:3].sum()])
    np.testing.assert_allclose(np.exp(users["medium_visits"]) - 0.1, [weights[3], weights[0] + weights[2]])
    share = features.item_recency(events, horizon)["medium_share"][1]
    assert np.exp(share) == pytest.approx(weights[:2].sum() / weights.sum() + 0.1 / 3)
    repeats = features.pair_repeats(
        queries, (np.array([0, 1, 1]), np.array([1, 1, 2])), features.ItemFeatures(3, {}, horizon, 30 * DAY)
    )
    np.testing.assert_allclose(np.expm1(repeats["times_had"]), [0, 2, 1])
    np.testing.assert_allclose(repeats["freshness"], [0, 1, 1 / (1 + np.log(11))])


def test_a_threshold_must_pass_in_every_window():
    generator = np.random.default_rng(0)
    stated = generator.random((4000, 1)) * 0.4 * np.ones(5)
    items = np.ones(stated.shape, int)
    good, poor = (
        PromiseLists.plain(stated, generator.random(stated.shape) < stated * share, items, 5)
        for share in (1, 0.7)
    )
    alone, both = (
        choose_threshold(windows, 0.22, 0.1, PROPORTIONAL_STEPS) for windows in ([good], [good, poor])
    )
    # The mean precision above a threshold t is share x (t + 0.4) / 2.
    assert 0.04 < alone < 0.1 and 0.228 < both < 0.3
    assert choose_threshold([good, poor], 0.3, 0.1, PROPORTIONAL_STEPS) is None


def test_a_forecasts_promise_claims_only_the_past_and_holds_without_drift(run):
    log = made_up_log(users=6000, items=100, days=90, repeats=True)
    past, later = (rows for _, rows in log.groupby(log.timestamp >= START + 83 * DAY))
    done = recbole_conf.load(run("EASE", past, repeatable=True).path)
    assert "each of the last 3 windows" in (text := str(done.promise(0.1))) and "no guarantee" in text
    lists, taken = done.recommend(min_precision=0.1), set(pairs(later))
    assert (
        0.1 < pd.Series([pair in taken for pair in pairs(lists)]).groupby(lists.user_id).mean().mean() < 0.2
    )
    with pytest.raises(UserError, match="train with 50 in topk"):
        done.promise(0.1, k=50)


def test_the_commands_state_the_event(log, capsys):
    log.to_csv("log.csv", index=False)
    assert main(["run", "--model=Pop", "--dataset=log.csv", "--output_dir=out"]) == 0
    printed, sentence = (
        capsys.readouterr(),
        json.loads(Path("out/result.json").read_text())["event"]["sentence"],
    )
    assert sentence in printed.out and "Fit 9 of 9" in printed.err and "from 2023-11-15" in printed.err
    for command in (["recommend", "out"], ["predict", "out", "--pairs=log.csv"]):
        assert main(command) == 0 and sentence in capsys.readouterr().err
