"""A second file that another program has saved gives the clean result, or is refused."""

import json
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DAY, START, made_up_log

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main

LOG = made_up_log(users=400, items=40, days=80, repeats=True).drop(columns="rating")
LOG = LOG.assign(item_id=LOG.item_id.str[1:].str.zfill(3), user_id="c" + LOG.user_id)
PAST = LOG[LOG.timestamp < START + 72 * DAY]
LOG = LOG[LOG.user_id.isin(PAST.user_id) & LOG.item_id.isin(PAST.item_id)]
SETTINGS = {"horizon": "7d", "repeatable": True, "windows": 2, "report": False}


def dated(rows, form):
    return rows.assign(timestamp=pd.to_datetime(rows.timestamp, unit="s").dt.strftime(form))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    settings = SETTINGS | {"checkpoint_dir": tmp_path_factory.mktemp("runs")}
    return recbole_conf.run("MostBought", PAST, config_dict=settings)


IDS = [
    lambda ids: ids.str.upper(),
    lambda ids: "'" + ids,
    lambda ids: ids.str.replace(r"^0+(?=\d)", "", regex=True),
    lambda ids: ids.str.replace(r"^0*(\d+)$", r"\1.0", regex=True),
]
TIMES = {
    "as they were": lambda rows: rows,
    "milliseconds": lambda rows: rows.assign(timestamp=rows.timestamp * 1000),
    "iso": lambda rows: dated(rows, "%Y-%m-%dT%H:%M:%SZ"),
    "an offset": lambda rows: dated(rows.assign(timestamp=rows.timestamp + 7200), "%Y-%m-%d %H:%M:%S+02:00"),
    "minutes": lambda rows: dated(rows, "%m/%d/%Y %H:%M"),
    "rounded": lambda rows: rows.assign(timestamp=(rows.timestamp + 30) // 60 * 60),
    "nearest day": lambda rows: rows.assign(timestamp=(rows.timestamp + DAY // 2) // DAY * DAY),
    "dates": lambda rows: dated(rows, "%Y-%m-%d"),
    "east": lambda rows: rows.assign(timestamp=rows.timestamp + 7200),
    "west": lambda rows: dated(rows.assign(timestamp=rows.timestamp - 8 * 3600), "%Y-%m-%d %H:%M"),
    "far east": lambda rows: rows.assign(timestamp=rows.timestamp + 19_800),
}


@pytest.mark.parametrize("seed", range(33))
def test_a_respelt_file_adds_the_same_events_or_is_refused(shop, seed):
    generator, spelling = np.random.default_rng(seed), list(TIMES)[seed % len(TIMES)]
    later = LOG[LOG.timestamp > START + generator.choice([0, 60, 70]) * DAY]
    messy = TIMES[spelling](later)
    for field in ("user_id", "item_id"):
        is_changed = generator.random(len(messy)) < generator.choice([0, 0.3, 1])
        messy = messy.assign(**{field: messy[field].mask(is_changed, generator.choice(IDS)(messy[field]))})
    if spelling in ("east", "west", "far east"):
        for ask in (
            lambda: shop.update(messy, "new"),
            lambda: shop.audit(messy),
            lambda: shop.recommend(history=messy),
        ):
            with pytest.raises(UserError, match="another zone"):
                ask()
        return
    shop.update(messy, "new")
    added, expected = (
        pd.read_csv("new/split/update-1.tsv", sep="\t", dtype=str),
        later.drop(PAST.index, errors="ignore"),
    )
    assert sorted(zip(added.user_id, added.item_id, strict=True)) == sorted(
        zip(expected.user_id, expected.item_id, strict=True)
    )


def test_a_short_overlap_in_another_zone_is_noticed(shop):
    later = LOG[LOG.timestamp > PAST.timestamp.max() - 4 * 3600]
    with pytest.raises(UserError, match="another zone"):
        shop.update(later.assign(timestamp=later.timestamp + 5 * 3600), "new")


def test_a_precise_file_after_one_with_dates_alone_counts_once(shop):
    later = LOG.drop(PAST.index)
    days = (later.timestamp - START) // DAY
    new = shop.update(dated(later[days < 75], "%Y-%m-%d"), "dates").update(
        later[days.between(73, 76)], "precise"
    )
    assert new.result["updates"][1]["events"] == days.between(75, 76).sum()


def test_standing_orders_and_late_repeats_are_new_events(run):
    def orders(days):
        return (
            PAST.head(30)
            .merge(pd.Series(days, name="day"), "cross")
            .assign(timestamp=lambda rows: START + rows.pop("day") * DAY + rows.timestamp % DAY)
            .drop(columns="day", errors="ignore")
        )

    old = run("MostBought", pd.concat([PAST, orders(range(60, 72))]), **SETTINGS)
    late = PAST.tail(6).assign(timestamp=lambda rows: rows.timestamp - 3 * 3600 * np.arange(1, 7) - 7)
    assert old.update(pd.concat([orders([72]), late]), "new").result["updates"][0]["events"] == 36


def test_true_repeats_on_one_day_count_as_in_a_run(run):
    log = LOG.assign(timestamp=LOG.timestamp // DAY * DAY)
    log = pd.concat([log, log.tail(30)])
    old = run("MostBought", log[log.timestamp < START + 75 * DAY], **SETTINGS)
    new = old.update(log[log.timestamp >= START + 73 * DAY], "new").update(log, "newer")
    assert [step["events"] for step in new.result["updates"]] == [
        (log.timestamp >= START + 75 * DAY).sum(),
        0,
    ]


def test_spelling_that_tells_ids_apart_is_not_overlooked(run):
    old = run("MostBought", PAST.replace({"cu1": "CU2"}), **SETTINGS)
    later = LOG.drop(PAST.index)
    with pytest.raises(UserError, match="tells some of its ids apart"):
        old.update(later.assign(user_id=later.user_id.str.upper()), "new")


def test_a_run_remembers_how_its_dates_were_spelt_and_still_takes_iso(run):
    day = LOG[LOG.timestamp.between(START + 78 * DAY, START + 79 * DAY)]  # the first of February
    past = dated(LOG[LOG.timestamp < START + 78 * DAY], "%d/%m/%Y %H:%M:%S")
    for number, settings in enumerate(({}, {"time_format": "%d/%m/%Y %H:%M:%S"})):
        old = recbole_conf.load(run("MostBought", past, **SETTINGS, **settings).path)
        for form in ("%d/%m/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S"):
            new = old.update(dated(day, form), f"new-{number}-{form[1]}")
            assert new.result["event"]["as_of"].startswith("2024-02-01")


def test_dates_are_read_on_a_clock_of_milliseconds_and_far_times_are_refused(run):
    old = run("DAN", PAST.assign(timestamp=PAST.timestamp * 1000), time_unit="milliseconds", **SETTINGS)
    history = LOG.tail(20)
    in_ms = old.recommend(history=history.assign(timestamp=history.timestamp * 1000))
    pd.testing.assert_frame_equal(old.recommend(history=dated(history, "%Y-%m-%d %H:%M:%S")), in_ms)
    with pytest.raises(UserError, match="far from the run's"):
        old.recommend(history=history)


def test_lists_and_stock_are_held_against_the_run_too(shop):
    lists = shop.recommend()
    unpadded = lists.assign(item_id=lists.item_id.astype(int))
    assert shop.audit(LOG, lists=unpadded).checks == shop.audit(LOG, lists=lists).checks
    assert set(shop.recommend(items=[3, 12]).item_id) == {"003", "012"}
    with pytest.raises(UserError, match="knows no item"):
        shop.audit(LOG, lists=lists.assign(item_id="x" + lists.item_id))


def test_a_later_file_with_guests_or_other_kinds_stops_until_it_is_explained(shop, capsys):
    later = LOG.drop(PAST.index)
    guests = later.assign(user_id="NULL", timestamp=later.timestamp - 1)
    pd.concat([later, guests]).assign(action=["view", "buy"] * len(later)).to_csv("later.csv", index=False)
    command = ["update", str(shop.path), "--events=later.csv", "--output_dir=new"]
    for flag in ("--event_kinds=all", "--guests=['NULL']"):
        assert main(command) == 2 and flag.partition("=")[0] in capsys.readouterr().err
        command.append(flag)
    assert main(command) == 0
    assert json.loads(Path("new/result.json").read_text())["updates"][0]["events"] == len(later)


def test_a_run_is_as_private_as_what_it_was_made_from_and_keeps_that_safe(run, capsys):
    def others_may_enter(path):
        return bool(Path(path).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))

    for name, rows in (("log.csv", PAST), ("later.csv", LOG)):
        rows.to_csv(name, index=False)
        Path(name).chmod(0o644)
    shared = run("MostBought", "log.csv", **SETTINGS)
    Path("own").mkdir(0o700)
    assert others_may_enter(shared.update("later.csv", "open").path)
    assert not others_may_enter(shared.update("later.csv", "own").path)
    Path("log.csv").chmod(0o600)
    private = run("MostBought", "log.csv", **SETTINGS)
    assert not others_may_enter(private.path) and not others_may_enter(
        private.update("later.csv", "next").path
    )
    assert main(["recommend", "open", "--output=later.csv", "--use_gpu=False"]) == 2
    assert "would overwrite" in capsys.readouterr().err
