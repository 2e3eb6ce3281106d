import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import DAY, START, made_up_log, made_up_rows, pairs

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.data.files.writing import digest
from recbole_conf.evaluator.agreement import agreement

CUT = START + 80 * DAY


@pytest.fixture(scope="module")
def log():
    return made_up_log(users=6000, items=100, days=90)


@pytest.fixture(scope="module")
def done(log, tmp_path_factory):
    settings = {"output_dir": tmp_path_factory.mktemp("audited") / "run", "report": False}
    return recbole_conf.run("EASE", log[log.timestamp < CUT], config_dict=settings)


@pytest.fixture
def later(log):
    return log[log.timestamp >= CUT]


def test_the_figures_are_those_of_a_count_by_hand_and_the_run_is_untouched(done, log, later, capsys):
    lists, files = done.recommend(), sorted(path for path in done.path.rglob("*") if path.is_file())
    end, before = log.timestamp[log.timestamp < CUT].max() + 7 * DAY, digest(*files)
    hits = len(set(pairs(lists)) & set(pairs(later[later.timestamp <= end])))
    log.to_csv("all.csv", sep=";", index=False, header=["User", "Item", "Stars", "Time"])
    assert main(["audit", str(done.path), "--events=all.csv", "--output_dir=out"]) == 0
    record, printed = json.loads(Path("out/audit.json").read_text()), capsys.readouterr().out
    overall = record["lists"]["overall"]
    assert (overall["observed"], overall["stated"]) == (hits, pytest.approx(lists.confidence.sum()))
    assert record["verdict"] == "holds" and len(record["lists"]["groups"]) == 5
    assert all(sum(row["observed"] for row in rows) == hits for rows in record["lists"]["groups"].values())
    assert (
        done.result["event"]["sentence"] in printed
        and "The confidence holds" in Path("out/audit.html").read_text()
    )
    assert sorted(path.name for path in Path("out").iterdir()) == ["audit.html", "audit.json"]
    assert digest(*files) == before and len(files) + 1 == len(list(done.path.rglob("*")))


def test_a_forecast_that_fails_gets_status_1_and_recalibrating_mends_it(done, later, capsys):
    later[::3].to_csv("quiet.csv", index=False)
    command = ["audit", str(done.path), "--events=quiet.csv"]
    assert (
        main([*command, "--recalibrate", "--output_dir=new"]) == 1 and "too high" in capsys.readouterr().out
    )
    assert main([*command, "--tolerance=5"]) == 0
    new = recbole_conf.load("new")
    assert new.audit("quiet.csv").checks["lists"].overall.ratio == pytest.approx(1, abs=0.1)
    assert new.recommend().item_id.equals(done.recommend().item_id)
    assert new.metrics["ndcg@10"] == done.metrics["ndcg@10"] and "ece@10" not in new.metrics


def test_the_lists_that_were_sent(done, later):
    sent = done.recommend(k=3, min_confidence=0.02)
    whole, bare = (
        done.audit(later, lists).checks["lists"].overall for lists in (sent, sent[["user_id", "item_id"]])
    )
    assert whole.rows == len(sent) and (bare.stated, bare.observed) == (
        pytest.approx(whole.stated),
        whole.observed,
    )
    assert done.audit(later, sent.assign(confidence=sent.confidence / 2)).verdict == "understated"
    with pytest.raises(UserError, match="from 0 to 1"):
        done.audit(later, sent.assign(confidence=sent.confidence * 100))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[rows.timestamp < CUT + 5 * DAY], "do not cover"),
        (lambda rows: rows[rows.timestamp > CUT + 2 * DAY], "do not cover"),
        (lambda rows: rows.assign(timestamp=rows.timestamp - 50 * DAY), "do not cover"),
        (lambda rows: rows[~rows.timestamp.between(CUT + 3 * DAY, CUT + 8 * DAY)], "there is none between"),
        (lambda rows: rows.assign(item_id="x" + rows.item_id), "knows no item"),
        (lambda rows: rows.drop(columns="timestamp"), "column of times"),
        (lambda rows: rows.assign(user_id="x" + rows.user_id), "knows no user"),
        (lambda rows: rows[:0], "no events"),
    ],
)
def test_events_that_cannot_judge_the_forecast_are_refused(done, later, change, cause):
    with pytest.raises(UserError, match=cause):
        done.audit(change(later), output_dir="out")
    assert not Path("out").exists()


def test_it_writes_over_nothing(done, later):
    for folder, cause in (
        (done.path / "audit", "outside"),
        (done.path, "outside"),
        ("..", "not a run folder"),
    ):
        with pytest.raises(UserError, match=cause):
            done.audit(later, output_dir=folder)


def test_a_held_out_figure_fails_against_what_users_did_next(run, log, later):
    held_out = run("EASE", log[log.timestamp < CUT], horizon="none")
    assert held_out.audit(later[later.timestamp < CUT + 2 * DAY]).verdict == "overstated"


def test_ratings_of_randomly_shown_items_mend_the_bias_of_chosen_ones(run):
    everything = made_up_rows(users=600, items=60, least=60, most=60).drop(columns="timestamp")
    is_liked = (everything.rating >= 4) | (np.random.default_rng(0).random(len(everything)) < 0.08)
    chosen = is_liked & (np.random.default_rng(1).random(len(everything)) < 0.8)
    shown = everything[~chosen].sample(frac=0.3, random_state=0)
    first, second = (rows for _, rows in shown.groupby(shown.user_id.str[1:].astype(int) % 2))
    done = run("MF", everything[chosen], epochs=40)
    before = done.audit(second)
    assert list(before.checks) == ["ratings"] and before.checks["ratings"].ece > 0.15
    done.audit(first, output_dir="new", recalibrate=True)
    new = recbole_conf.load("new")
    assert (
        new.audit(second).checks["ratings"].ece < 0.04 and "audited" in new.result["event"]["rating_sentence"]
    )
    assert new.predict(second)["mean"].equals(done.predict(second)["mean"])
    assert new.recommend().equals(done.recommend())


def test_ratings_only_leaves_a_forecasts_lists_alone(run, log, later):
    forecast = run("Biases", log[log.timestamp < CUT])
    assert list(forecast.audit(later).checks) == ["lists", "ratings"]
    assert list(forecast.audit(later[::5], output_dir="new", recalibrate=True, ratings_only=True).checks) == [
        "ratings"
    ]
    assert recbole_conf.load("new").recommend().equals(forecast.recommend())


def test_the_interval_is_poissons_for_rare_independent_hits():
    is_hit = np.arange(10**6) < 7
    found = agreement("all", np.full(10**6, 1e-5), is_hit, np.arange(10**6))
    exact = stats.binomtest(7, 10**6).proportion_ci()
    assert (found.lower, found.upper) == pytest.approx((1e-5 / exact.high, 1e-5 / exact.low), rel=1e-3)
    assert (
        agreement("all", np.full(100, 0.1), np.zeros(100, bool), np.arange(100)).verdict(1.25) == "overstated"
    )


@pytest.mark.parametrize(("returning", "rate"), [(0.1, 0.5), (1, 0.05), (1, 0.7)])
def test_the_interval_covers_the_truth_when_hits_come_in_clumps(returning, rate):
    generator, users, covered = np.random.default_rng(0), np.repeat(np.arange(400), 10), []
    for _ in range(400):
        is_hit = (generator.random(400) < returning)[users] & (generator.random(4000) < rate)
        found = agreement("all", np.full(4000, returning * rate), is_hit, users)
        covered.append(found.lower <= 1 <= found.upper)
    assert 0.92 < np.mean(covered) < 0.99
