"""What a run on RecBole's split may and may not say: its event, repeats, ties, and whom it has measured."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import DAY, ROOT, made_up_log, made_up_rows, pairs, parts, read_table

import recbole_conf
from recbole_conf.calibration import samples
from recbole_conf.calibration.learning import fit_to_hits
from recbole_conf.cli import main


@pytest.mark.parametrize("is_of_format_1", [False, True])
def test_new_lists_of_timed_data_get_no_held_out_figure_unless_it_is_asked_for(run, capsys, is_of_format_1):
    done = recbole_conf.load(ROOT / "tests/format-1/UAMF") if is_of_format_1 else run()
    plain, asked = done.recommend(), done.recommend(held_out=True)
    assert plain.confidence.isna().all() and asked.confidence.notna().all()
    pd.testing.assert_frame_equal(plain.drop(columns="confidence"), asked.drop(columns="confidence"))
    assert done.predict(asked).confidence.notna().all() and done.result["event"]["kind"] == "held_out"
    for threshold in ("--min_confidence=0.1", "--min_precision=0.1"):
        assert main(["recommend", str(done.path), threshold]) == 2 and "--horizon" in capsys.readouterr().err
    assert main(["recommend", str(done.path), "--min_confidence=0.1", "--held_out"]) == 0
    assert "not the chance that they take the item next" in capsys.readouterr().err


def test_without_times_the_command_says_what_the_figure_stands_for(run, rows, capsys):
    done = run(dataset=rows.drop(columns="timestamp"))
    assert main(["recommend", str(done.path), "--min_confidence=0.01"]) == 0
    assert "record growing by the held-out share" in capsys.readouterr().err


@pytest.mark.parametrize("eval_args", [{"order": "TO"}, {"split": {"TS": [8, 1, 1]}}], ids=str)
def test_a_later_repeat_does_not_erase_an_earlier_event(eval_args, caplog):
    log = made_up_log(repeats=True)
    kept = pd.concat(parts(log, eval_args=eval_args)).set_index(["user_id", "item_id"]).timestamp
    assert kept.to_dict() == log.groupby(["user_id", "item_id"]).timestamp.min().to_dict()
    assert "--repeatable=True" in caplog.text


def test_with_repeats_allowed_lists_hold_what_users_had_and_stay_calibrated(run):
    log = made_up_log(users=3000, repeats=True)
    done = run("Pop", log, repeatable=True, eval_args={"split": {"RS": [7, 1, 2]}})
    assert sum(done.result["rows"].values()) == len(log)
    assert set(pairs(read_table(done, "topk"))) & set(pairs(read_table(done, "split/train")))
    assert done.metrics["stated_ratio@10"] == pytest.approx(1, abs=0.08)
    assert recbole_conf.load(done.path).recommend(held_out=True).equals(done.recommend(held_out=True))


@pytest.mark.parametrize("split", [{"RS": [8, 1, 1]}, {"LS": "valid_and_test"}, {"TS": [8, 1, 1]}], ids=str)
def test_tied_times_follow_the_seed_and_not_the_file(split, caplog):
    log = made_up_log(days=3).assign(timestamp=lambda rows: rows.timestamp // DAY * DAY)

    def validation_rows(rows, **settings):
        return set(pairs(parts(rows, eval_args={"order": "TO", "split": split}, **settings)[1]))

    by_item = log.sort_values("item_id")
    with caplog.at_level("INFO"):
        assert validation_rows(log) == validation_rows(by_item) != validation_rows(log, seed=1)
    assert "--ties=file" in caplog.text
    assert validation_rows(log, ties="file") != validation_rows(by_item, ties="file")


def test_users_too_small_to_have_a_validation_row_get_no_figure_and_the_promise_holds(run):
    rows = made_up_rows(users=4000, items=100, least=20, most=50).drop(columns="timestamp")
    number = rows.user_id.str[1:].astype(int)
    rows = rows[(number % 2 == 0) | (rows.groupby("user_id").cumcount() <= number // 2 % 2)]
    done, sizes = run("EASE", rows), rows.user_id.value_counts()
    for lists in (read_table(done, "topk"), done.recommend()):
        assert lists.confidence.isna().equals(lists.user_id.map(sizes) <= 2) and lists.confidence.isna().any()
    lists = read_table(done, "topk")
    assert lists[lists.confidence >= done.promise(0.2).threshold].groupby("user_id").hit.mean().mean() >= 0.2


@pytest.mark.parametrize(
    "data",
    [made_up_rows(users=900, items=120, least=20, most=60), made_up_log(users=1500)],
    ids=["held out", "forecast"],
)
def test_the_size_of_a_block_changes_no_confidence(run, data):
    first, second = (
        run("EASE", data, eval_batch_size=size).recommend(held_out=True) for size in (10**7, 1000)
    )
    pd.testing.assert_frame_equal(first, second, rtol=0, atol=1e-4)


def test_another_sample_barely_moves_a_confidence(run):
    recommender = run("EASE", "ml-100k").recommender
    fold, found = recommender.task.valid_fold(recommender.data.users), []
    for seed in (0, 1):
        sample = samples.hit_sample(recommender.scorer, fold, fold.user_sample(True, seed))
        scorer = replace(recommender.scorer, calibrators=fit_to_hits([sample], len(fold.relevant)))
        found.append(
            scorer.recommend(fold.history.queries(fold.users), 10, recommender.task.hidden)["confidence"]
        )
    assert 0 < np.quantile(np.abs(found[0] - found[1]), 0.99) < 0.02


@pytest.mark.parametrize(("users", "units"), [(120, 10), (300, 25)])
def test_the_calibrators_size_follows_the_number_of_validation_rows(run, users, units):
    done = run("Pop", made_up_rows(users, least=10, most=15))
    assert done.result["calibration"]["rows"] == users
    assert len(done.recommender.scorer.calibrators["main"].network.outer) == units


def test_promises_are_tested_on_users_whose_labels_the_calibrator_never_saw(run, as_dataset):
    rows = made_up_rows(users=600, items=60).drop(columns="timestamp")
    place = rows.groupby("user_id").cumcount()
    folder = as_dataset(rows).parent

    def fit(valid):
        for name, frame in (("a", rows[place >= 4]), ("b", valid), ("c", rows[place < 2])):
            as_dataset(frame).replace(folder / f"made.{name}.inter")
        return run("Pop", folder / "made.inter", benchmark_filename=list("abc"))

    valid = rows[place.isin([2, 3])]
    first = fit(valid)
    spare = first.recommender.data.users.ids[first.recommender.calibration.spare_users]
    had = rows.groupby("user_id").item_id.agg(set)
    others = [sorted(set(rows.item_id) - had[user])[n % 2] for n, user in enumerate(valid.user_id)]
    second = fit(valid.assign(item_id=valid.item_id.where(~valid.user_id.isin(spare), others)))
    asked = pd.DataFrame({"user_id": "u1", "item_id": rows.item_id.unique()})
    assert 120 < len(spare) < 240 and second.predict(asked).equals(first.predict(asked))
