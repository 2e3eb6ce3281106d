"""What the columns and the rows of a user's own log mean."""

import re
import shlex
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from support import DAY, START, made_up_log, pairs, parts, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.data.files import text_file

LOG = made_up_log(users=200, items=40, days=70, repeats=True).drop(columns="rating")
DATES = pd.to_datetime(LOG.timestamp, unit="s")
QUICK = [
    "run",
    "--model=RecentPop",
    "--dataset=log.csv",
    "--report=False",
    "--windows=3",
    "--output_dir=out",
    "--repeatable=True",
]


def rows_of(source, **settings):
    return pd.concat(parts(source, repeatable=True, **settings))


def with_the_suggested_flag(rows, capsys, command=QUICK, **writing):
    """The run stops, and goes through with the first flag that its message names."""
    rows.to_csv("log.csv", index=False, **writing)
    assert main(command) == 2
    flag = re.search(r"""--\w+=("[^"]*"|\[\S*\]|\w+)""", capsys.readouterr().err.partition("Error:")[2])[0]
    assert main([*command, *shlex.split(flag)]) == 0
    return recbole_conf.load("out")


@pytest.mark.parametrize(
    "columns",
    [
        {"TRANSACTION_DT": DATES.dt.strftime("%m/%d/%Y %H:%M:%S")},
        {"purchased_at": LOG.timestamp},
        {"when": DATES},
        {"date": LOG.timestamp / DAY + 25_569},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_times_are_known_by_their_values(columns):
    beside = {"birth_date": "1980-01-02", "order_no": 1_700_000_123}
    log = LOG.drop(columns="timestamp").assign(**beside, **columns)
    log = log.rename(columns={"user_id": "personId", "item_id": "contentId"})
    assert sorted(rows_of(log).timestamp) == sorted(LOG.timestamp)


def test_two_dated_columns_and_dates_in_place_of_ids_stop_the_run(capsys):
    two = LOG.drop(columns="timestamp").assign(placed=DATES, shipped=DATES + pd.Timedelta(days=2))
    assert with_the_suggested_flag(two, capsys).result["event"]["as_of"] == str(DATES.max())
    Path("out").rename("first")
    headless = LOG.assign(timestamp=DATES)[["user_id", "timestamp", "item_id"]]
    assert (
        with_the_suggested_flag(headless, capsys, header=False).result["data"]["items"]
        == LOG.item_id.nunique()
    )


def test_a_date_of_each_user_is_not_taken_for_the_events_time(capsys):
    log = LOG.drop(columns="timestamp").assign(last_login=DATES.groupby(LOG.user_id).transform("max"))
    assert with_the_suggested_flag(log, capsys).result["event"]["kind"] == "held_out"


def test_a_zone_is_named_and_a_time_without_one_is_in_utc():
    with pytest.raises(UserError, match="the zone PST"):
        rows_of(LOG.assign(timestamp=DATES.astype(str) + " PST"))
    mixed = DATES.astype(str).mask(LOG.index % 2 == 0, (DATES + pd.Timedelta(hours=2)).astype(str) + "+02:00")
    assert sorted(rows_of(LOG.assign(timestamp=mixed)).timestamp) == sorted(LOG.timestamp)


@pytest.mark.parametrize("marker", ["NA", "null", "-1", "Guest User"])
def test_a_guest_marker_is_no_user(capsys, marker):
    done = with_the_suggested_flag(LOG.assign(user_id=LOG.user_id.mask(LOG.index % 3 == 0, marker)), capsys)
    assert done.result["data"]["events"] == (LOG.index % 3 > 0).sum()
    assert marker in set(rows_of("log.csv", guests=[]).user_id)


def test_a_column_of_kinds_is_not_ignored(capsys):
    log = LOG.assign(EVENT_TYPE=np.where(LOG.index % 2, "Buy", "View"))
    assert "kind Buy" in with_the_suggested_flag(log, capsys).result["event"]["sentence"]
    assert len(rows_of(log, event_kinds="all")) == len(LOG)
    log.to_csv("bare.csv", index=False, header=False)
    found = rows_of(
        "bare.csv", columns=["user", "item", "time", "kind"], event_kinds={"buy": "hit", "view": 0}
    )
    assert len(found) == len(LOG) // 2
    rated = rows_of(LOG.assign(EVENT_TYPE="RATING", EVENT_VALUE=LOG.index % 5 + 1))
    assert set(rated.rating) == {1, 2, 3, 4, 5}
    with_views = LOG.assign(
        action=np.where(LOG.index % 2, "rate", "view"), rating=np.where(LOG.index % 2, 4, np.nan)
    )
    assert rows_of(with_views).rating.count() == len(LOG) // 2


@pytest.mark.parametrize(("model", "repeatable"), [("DAN", True), ("UAMF", False)])
def test_a_kind_can_hide_an_item_without_being_a_hit(run, model, repeatable):
    log = LOG.drop_duplicates(["user_id", "item_id"])
    log = log.assign(event=np.array(["buy", "buy", "view", "remove"])[np.arange(len(log)) % 4])
    kinds = {"buy": "hit", "view": 0.3, "remove": "hide"}
    done = recbole_conf.load(run(model, log, event_kinds=kinds, repeatable=repeatable, horizon="7d").path)
    of_kind = {kind: set(pairs(rows)) for kind, rows in log.groupby("event")}
    listed, tested = set(pairs(done.recommend())), read_table(done, "topk")
    assert not listed & of_kind["remove"] and listed & of_kind["view"]
    assert set(pairs(tested[tested.hit == 1])) <= of_kind["buy"]
    assert len(done.recommender.model.dataset.events()) == len(log) - len(of_kind["remove"])


@pytest.mark.parametrize("model", ["UAMF", "BPR"])
def test_gradient_models_heed_the_kinds_weights(run, model):
    """Items 0 to 9 are viewed by many, and the others are bought by fewer."""
    users, items = np.nonzero(
        np.random.default_rng(0).random((200, 40)) < np.where(np.arange(40) < 10, 0.5, 0.2)
    )
    log = pd.DataFrame({"user_id": users, "item_id": items, "event": np.where(items < 10, "view", "buy")})

    def lead_of_viewed(weight):
        settings = {
            "epochs": 8,
            "eval_step": 0,
            "learning_rate": 0.01,
            "embedding_size": 2,
            "train_batch_size": 128,
        }
        scores = run(model, log, event_kinds={"buy": "hit", "view": weight}, **settings).predict(
            [(user, item) for user in range(50) for item in range(40)]
        )
        return scores.groupby(scores.item_id.astype(int) < 10).score.mean().diff().iloc[1]

    assert lead_of_viewed(0.02) < 0 < lead_of_viewed(0.95)


def test_negative_feedback_is_a_dislike_also_in_later_files(run):
    log = LOG.drop_duplicates(["user_id", "item_id"])
    log = log.assign(rating=np.arange(len(log)) % 8 - 3)
    signed, plain = (
        run("DAN", rows, repeatable=True, windows=2)
        for rows in (log, log.assign(rating=np.where(log.rating < 0, -1, 1)))
    )
    assert signed.metrics == plain.metrics
    best = signed.recommend("u1", k=1).assign(rating=-3, timestamp=log.timestamp.max())[list(log)]
    assert best.item_id[0] not in set(recbole_conf.load(signed.path).recommend(history=best).item_id)
    tested = read_table(run("MF", log, windows=2), "topk")
    assert set(pairs(tested[tested.hit == 1])) <= set(pairs(log[log.rating >= 0]))


@pytest.mark.parametrize(
    ("code", "levels"), [(0, [5, 6, 7, 8, 9, 10]), (-1, [1, 2, 3, 3, 4, 4, 4, 4, 5, 5, 5])]
)
def test_a_code_for_not_rated_is_no_rating(capsys, code, levels):
    ratings = np.where(LOG.index % 3, np.random.default_rng(0).choice(levels, len(LOG)), code)
    command = ["run", "--model=Biases", *QUICK[2:], "--epochs=1"]
    done = with_the_suggested_flag(LOG.assign(rating=ratings), capsys, command)
    assert done.result["data"]["lowest_rating"] == levels[0]


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_few_stray_late_rows_do_not_set_the_end(capsys, unit):
    strays = LOG.tail(10).assign(timestamp=START + (71 + np.arange(10)) * DAY)
    log = pd.concat([LOG, strays])
    done = with_the_suggested_flag(log.assign(timestamp=log.timestamp * unit), capsys)
    assert done.result["event"]["as_of"] == str(DATES.max())
    with pytest.raises(UserError, match="would pass for misses"):
        done.update(strays.assign(timestamp=strays.timestamp * unit), "new")


def test_a_split_at_given_dates():
    train, valid, test = parts(
        LOG, repeatable=True, eval_args="{split: {AT: [2024-01-01, 2024-01-10T12:00]}}"
    )
    first, second = (pd.Timestamp(date).timestamp() for date in ("2024-01-01", "2024-01-10 12:00"))
    assert train.timestamp.max() < first <= valid.timestamp.min()
    assert valid.timestamp.max() < second <= test.timestamp.min()
    assert len(train) + len(valid) + len(test) == len(LOG)
    with pytest.raises(UserError, match="no rows"):
        parts(LOG, eval_args={"split": {"AT": ["2024-01-01", "2025-01-01"]}})


def test_a_sheet_with_a_stale_size_and_a_late_key_lose_nothing(monkeypatch):
    LOG.head(300).to_excel("whole.xlsx", index=False)
    with ZipFile("whole.xlsx") as whole, ZipFile("stale.xlsx", "w") as stale:
        for name in whole.namelist():
            stale.writestr(name, whole.read(name).replace(b'ref="A1:C301"', b'ref="A1:C50"'))
    assert Path("stale.xlsx").read_bytes().count(b"A1:C50") == 1 and len(rows_of("stale.xlsx")) == 300

    monkeypatch.setattr(text_file, "_BLOCK", 1000)
    halves = LOG[:200], LOG[200:300].assign(rating=4)
    Path("log.jsonl").write_text("".join(half.to_json(orient="records", lines=True) for half in halves))
    assert rows_of("log.jsonl").rating.count() == 100


def test_other_bytes_are_refused_only_in_a_column_that_is_used():
    LOG.assign(note="żółć").to_csv("unused.csv", index=False, encoding="cp1250")
    assert len(rows_of("unused.csv")) == len(LOG)
    LOG.replace({"i1": "żółć"}).to_csv("used.csv", index=False, encoding="cp1250")
    with pytest.raises(UserError, match="--encoding=cp1250"):
        rows_of("used.csv")
    assert "żółć" in set(rows_of("used.csv", encoding="cp1250").item_id)


def test_ids_cannot_steer_the_terminal_or_be_cut_in_a_sheet(run, capsys):
    done = run("Pop", LOG.replace({"i1": "x" * 40_000}), horizon="none")
    Path("stock.txt").write_text("i2\n\x1b[2Jgone\n")
    assert (
        main(["recommend", str(done.path), "--users=\x1b[2Jwho", "--items=stock.txt", "--output=lists.tsv"])
        == 0
    )
    assert main(["recommend", str(done.path), "--items=\x1b[2J.txt"]) == 2
    assert main(["recommend", str(done.path), "--k=40", "--output=lists.xlsx"]) == 2
    said = capsys.readouterr().err
    assert "\x1b" not in said and said.count("\\x1b[2J") >= 3 and "too long for a sheet's cell" in said
