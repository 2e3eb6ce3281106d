"""The next item: SASRecPlus, its event, and all that a finished run does."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from support import DAY, START, made_up_log, pairs, read_table, stage_of

import recbole_conf
from recbole_conf import UserError
from recbole_conf.model.sequential.sasrec_plus import NEXT_ITEMS
from recbole_conf.trainer.training import Training

N_ITEMS, FOLLOWS = 150, 0.6


def walks(users, length=9, seed=0):
    """Each item is followed by the one after it with chance `FOLLOWS`, and else by any."""
    generator = np.random.default_rng(seed)
    items = generator.integers(N_ITEMS, size=(users, length))
    for step in range(1, length):
        items[:, step] = np.where(
            generator.random(users) < FOLLOWS, (items[:, step - 1] + 1) % N_ITEMS, items[:, step]
        )
    user, step = np.divmod(np.arange(items.size), length)
    return pd.DataFrame(
        {"user_id": [f"u{seed}-{u}" for u in user], "item_id": items.ravel().astype(str), "timestamp": step}
    )


WALKS = walks(3000, 5)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    settings = {"show_progress": False, "repeatable": True, "checkpoint_dir": tmp_path_factory.mktemp("runs")}
    return recbole_conf.run("SASRecPlus", WALKS, config_dict=settings)


def training_on(rows, **settings):
    setup, stage = stage_of(rows, "SASRecPlus", **settings)
    return Training(setup, stage.data)


def test_the_confidence_is_the_known_chance_of_the_next_item(done):
    first = read_table(done, "topk").query("rank == 1").set_index("user_id")
    before = read_table(done, "split/valid").set_index("user_id").item_id.astype(int)[first.index]
    assert (first.item_id.astype(int) == (before + 1) % N_ITEMS).mean() > 0.98
    assert first.confidence.mean() == pytest.approx(FOLLOWS, abs=0.04)
    assert done.result["event"]["kind"] == "next" and "next one" in (done.path / "report.html").read_text()


def test_the_chances_of_a_next_item_add_up_to_one_at_most(done):
    eager = SimpleNamespace(predict=lambda features: 0.5 * np.exp(-features["log_rank"]))  # 1/2, 1/4, 1/6 ...
    recommender = replace(done.recommender.scorer, calibrators={"main": eager})
    lists = recommender.recommend(
        done.recommender.task.history.queries(np.array([1])), 5, done.recommender.task.hidden
    )
    shares = 1 / np.arange(1, 21)
    np.testing.assert_allclose(lists["confidence"], shares[:5] / shares.sum())


def test_a_saved_run_looks_ahead_from_all_events_and_from_a_history(done):
    again, last = recbole_conf.load(done.path), WALKS.groupby("user_id").item_id.last().astype(int)
    best = again.recommend(k=1, min_confidence=0.3).set_index("user_id").item_id.astype(int)
    assert len(best) > 2900 and (best == (last[best.index] + 1) % N_ITEMS).mean() > 0.98

    history = pd.DataFrame(
        {"user_id": "new", "item_id": ["90", "unknown", "7", "41"], "timestamp": [1, 2, 9, 3]}
    )
    assert again.recommend(history=history, k=1).item_id[0] == "8"
    updated = again.update(history.assign(user_id="u0-1", timestamp=history.timestamp + 10).drop(1), "new")
    assert recbole_conf.load(updated.path).recommend("u0-1", k=1).item_id[0] == "8"


def test_an_audit_counts_each_returning_users_first_event(done):
    last = WALKS.groupby("user_id").tail(1).head(1000)
    follows = np.random.default_rng(1).random(len(last)) < FOLLOWS
    first = last.assign(
        item_id=((last.item_id.astype(int) + np.where(follows, 1, 70)) % N_ITEMS).astype(str), timestamp=20
    )
    second = last.assign(item_id=((last.item_id.astype(int) + 1) % N_ITEMS).astype(str), timestamp=21)
    overall = done.audit(pd.concat([second, first]), k=1).checks["lists"].overall
    assert overall.rows == 1000 and overall.ratio == pytest.approx(1, abs=0.08)


def test_an_untimed_history_keeps_its_repeats(done):
    assert (
        done.recommend(history=pd.DataFrame({"user_id": "new", "item_id": list("595")}), k=1).item_id[0]
        == "6"
    )


def test_other_users_events_leave_the_confidence_as_it_was(done):
    users = WALKS.user_id.unique()[:300]
    more = done.update(walks(6000, 5, seed=1), "more")
    assert more.recommend(users).confidence.sum() == pytest.approx(
        done.recommend(users).confidence.sum(), rel=0.02
    )


def test_where_seen_items_are_hidden_a_repeat_is_no_event(run):
    rows = walks(100)
    done, again = run("SASRecPlus", rows), rows[rows.timestamp == 0].assign(timestamp=50)
    for lists in (done.recommend(history=again), done.update(again, "new").recommend()):
        np.testing.assert_allclose(lists.score, done.recommend().score, atol=1e-5)
    following = done.recommend(k=1)[["user_id", "item_id"]].assign(timestamp=51)
    assert done.audit(pd.concat([again, following]), k=1).checks["lists"].overall.observed == 100


def test_no_position_sees_a_later_one():
    model = training_on(walks(50)).module.eval()
    items, times = torch.randint(1, 100, (4, 12)), torch.arange(12).repeat(4, 1)
    other_items, other_times = items.clone(), times.clone()
    other_items[:, 7:], other_times[:, 7:] = 5, 1000
    with torch.no_grad():
        before, after = model(items, times), model(other_items, other_times)
    assert torch.equal(before[:, :7], after[:, :7]) and not torch.allclose(before[:, 7], after[:, 7])


def test_windows_teach_each_step_of_the_training_rows_once():
    training = training_on(walks(60, 30), MAX_ITEM_LIST_LENGTH=8, repeatable=True)
    taught = []
    for batch in training.batches:
        is_filled = batch[NEXT_ITEMS] > 0
        taught += zip(
            batch["item_id_list"][is_filled].tolist(), batch[NEXT_ITEMS][is_filled].tolist(), strict=True
        )
    events = training.dataset.events()
    rows = pd.DataFrame({"user": events.users, "item": events.items, "time": events.times})
    rows = (
        rows.sort_values(["user", "time"])
        .assign(next=lambda rows: rows.groupby("user").item.shift(-1))
        .dropna()
    )
    assert rows.time.max() == 26 and sorted(taught) == sorted(zip(rows.item, rows.next, strict=True))


def test_the_loss_is_the_cross_entropy_among_the_items_that_are_new():
    training = training_on(walks(40))
    model, batch = training.module.eval(), next(iter(training.batches))
    items, losses = batch["item_id_list"], []
    with torch.no_grad():
        scores = model(items, batch["timestamp_list"]) @ model.item_embedding.T + model.item_bias
        for row, place in (batch[NEXT_ITEMS] > 0).nonzero().tolist():
            scores[row, place, [0, *items[row, : place + 1]]] = -torch.inf
            losses.append(-scores[row, place].log_softmax(dim=0)[batch[NEXT_ITEMS][row, place]])
        assert model.calculate_loss(batch) == pytest.approx(np.mean(losses), abs=1e-4)

        model.negatives, whole = 60, np.mean(losses)
        torch.manual_seed(0)
        assert np.mean([model.calculate_loss(batch) for _ in range(50)]) == pytest.approx(whole, abs=0.03)


def test_a_test_item_changes_no_list(run):
    rows = walks(200)
    changed = rows.assign(item_id=np.where(rows.timestamp == 8, rows.item_id[::-1], rows.item_id))
    before, after = (
        read_table(run("SASRecPlus", one.sort_values("timestamp", kind="stable"), repeatable=True), "topk")
        for one in (rows, changed)
    )
    assert not before.hit.equals(after.hit)
    pd.testing.assert_frame_equal(before.drop(columns="hit"), after.drop(columns="hit"))


@pytest.mark.parametrize(("name", "repeats"), [("SASRecPlus", False), ("GRU4Rec", True)])
def test_seen_items_follow_repeatable_and_the_run_says_so(run, caplog, name, repeats):
    caplog.set_level("INFO", "recbole_conf")
    rows = walks(100)
    lists = run(name, rows, epochs=1).recommend(k=N_ITEMS)
    assert bool(set(pairs(lists)) & set(pairs(rows))) == repeats
    assert ("Lists may hold what" if repeats else "Lists hide what") in caplog.text


def test_one_event_a_long_history_and_tied_times(run):
    rows = pd.concat([walks(100), pd.DataFrame({"user_id": ["lone"], "item_id": ["3"], "timestamp": [0]})])
    done = run("SASRecPlus", rows, MAX_ITEM_LIST_LENGTH=4)
    assert "lone" in set(read_table(done, "split/train").user_id) - set(read_table(done, "topk").user_id)
    assert len(lone := done.recommend("lone")) == 10 and lone.confidence.isna().all()

    history = pd.DataFrame({"user_id": "new", "item_id": list("123456789"), "timestamp": range(9)})
    asked = [("new", "50"), ("new", "51")]
    np.testing.assert_allclose(
        done.predict(asked, history).score, done.predict(asked, history[-4:]).score, atol=1e-6
    )
    tied = history.assign(timestamp=0)
    assert not np.allclose(done.predict(asked, tied).score, done.predict(asked, tied[::-1]).score)

    tied = walks(100).drop_duplicates(["user_id", "item_id"]).assign(timestamp=0)
    by_file, by_seed = (
        read_table(run("SASRecPlus", tied, epochs=1, ties=ties), "split/test") for ties in ("file", "seed")
    )
    assert set(pairs(by_file)) == set(pairs(tied.groupby("user_id").tail(1))) != set(pairs(by_seed))


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (walks(50).drop(columns="timestamp"), {}, "TIME_FIELD"),
        (walks(50).drop(columns="timestamp"), {"model": "Stack", "members": ["SASRecPlus"]}, "TIME_FIELD"),
        (walks(50), {"eval_args": {"split": {"RS": [8, 1, 1]}}}, "--horizon"),
        (walks(50, 1), {}, "one event"),
        (walks(50), {"n_heads": 3}, "multiple of n_heads"),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(run, rows, settings, cause):
    with pytest.raises(UserError, match=cause):
        run(**{"model": "SASRecPlus", "dataset": rows} | settings)


@pytest.mark.parametrize(
    "settings", [{"model": "SASRecPlus"}, {"model": "Stack", "members": ["RecentPop", "SASRecPlus"]}]
)
def test_with_a_horizon_it_forecasts_and_is_updated(run, settings):
    log = made_up_log(users=200, days=72)
    known, later = (part for _, part in log.groupby(log.timestamp > START + 70 * DAY))
    done = run(dataset=known, horizon="7d", **settings)
    assert done.result["event"]["kind"] == "forecast" and done.metrics["stated_ratio@10"] == pytest.approx(
        1, abs=0.35
    )
    for refit in (False, True):
        new = done.update(later, f"new-{refit}", refit)
        pd.testing.assert_frame_equal(recbole_conf.load(new.path).recommend(), new.recommend())


def test_a_suite_gives_general_and_sequential_models_one_split_and_one_rule(tmp_path):
    rows = pd.concat([walks(100), walks(20, 3, seed=1)])
    rows.to_csv("walks.csv", index=False)
    suite = {
        "datasets": ["walks.csv"],
        "models": ["BPR", "Stack", "GRU4Rec", "SASRecPlus"],
        "settings": {"epochs": 1},
    }
    assert not recbole_conf.benchmark(suite, "out").failures
    runs = [recbole_conf.load(path.parent) for path in (tmp_path / "work/out").rglob("result.json")]
    assert {one.result["model"] for one in runs if one.result["event"]["kind"] != "next"} == {"BPR"}
    assert len(runs) == 4 and not any(one.recommender.settings.data.repeatable for one in runs)
    for part in ("train", "valid", "test"):
        assert len({(one.path / f"split/{part}.tsv").read_bytes() for one in runs}) == 1
