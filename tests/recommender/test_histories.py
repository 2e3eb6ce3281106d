"""Lists and predictions for users who are given by their events."""

import numpy as np
import pandas as pd
import pytest
from support import DAY, made_up_log, made_up_rows, pairs, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.cli import main

ROWS = made_up_rows(users=2400, items=200, least=20, most=50).drop(columns="timestamp")
IS_NEW = ROWS.user_id.str[1:].astype(int) >= 1200
LOG = made_up_log(users=1500, items=150)


def run_on(rows, folder, model, **settings):
    quiet = {"show_progress": False, "report": False, "checkpoint_dir": folder}
    return recbole_conf.run(model, rows, config_dict=quiet | settings)


@pytest.fixture(scope="module", params=["DAN", "UAMF", "Stack"])
def done(request, tmp_path_factory):
    return recbole_conf.load(run_on(ROWS[~IS_NEW], tmp_path_factory.mktemp("runs"), request.param).path)


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    return run_on(LOG, tmp_path_factory.mktemp("runs"), "DAN", horizon="7d")


def new_users_parts():
    """Their training, validation and test rows, in the run's shares."""
    rows = ROWS[IS_NEW].sample(frac=1, random_state=0)
    place, tenth = rows.groupby("user_id").cumcount(), rows.groupby("user_id").item_id.transform("size") // 10
    return rows[place >= 2 * tenth], rows[place < tenth], rows[(place >= tenth) & (place < 2 * tenth)]


def with_hits(lists, outcomes):
    return lists.assign(hit=pd.Series(pairs(lists), lists.index).isin(set(pairs(outcomes))))


def test_users_who_were_left_out_get_good_lists_and_a_true_confidence(done):
    train, valid, test = new_users_parts()
    lists = with_hits(done.recommend(history=train, k=16), valid)
    lists = with_hits(lists[~lists.hit].groupby("user_id").head(10), test)
    assert not lists.known.any() and not set(pairs(lists)) & set(pairs(train))
    assert lists.hit.mean() > 0.9 * done.metrics["precision@10"]
    assert lists.confidence.sum() / lists.hit.sum() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("length", [0, 1, 4])
def test_so_do_those_with_a_short_history_or_none(done, length):
    train, _, test = new_users_parts()
    history = train.groupby("user_id").head(length)
    lists = with_hits(done.recommend(history=history) if length else done.recommend(train.user_id), test)
    assert lists.confidence.sum() / lists.hit.sum() == pytest.approx(1, abs=0.2)


def test_predict_gives_a_history_the_confidence_of_its_list(done):
    history = new_users_parts()[0].groupby("user_id").head(25).head(300)
    lists, known = done.recommend(history=history), done.recommend("u1")
    found = done.predict(pd.concat([lists, known]), history=history)
    np.testing.assert_allclose(found.confidence, np.r_[lists.confidence, known.confidence], atol=1e-4)


def test_a_forecast_states_nothing_of_several_events_with_no_time(forecast, caplog):
    history = pd.DataFrame({"user_id": ["one", "two", "two"], "item_id": ["i1", "i1", "i2"]})
    counts = forecast.recommend(history=history).groupby("user_id")[["score", "confidence"]].count()
    assert counts.to_numpy().tolist() == [[10, 10], [10, 0]] and "Add the times" in caplog.text


def test_a_known_users_events_are_added_once_and_unknown_items_are_counted(forecast, caplog):
    own = LOG[LOG.user_id == "u5"]
    first = forecast.recommend("u5")
    pd.testing.assert_frame_equal(forecast.recommend(history=own.tail(2)), first)

    fresh = pd.DataFrame(
        {"user_id": "u5", "item_id": [first.item_id[0], "unheard of"], "timestamp": LOG.timestamp.max()}
    )
    as_stranger = forecast.recommend(history=pd.concat([own, fresh]).assign(user_id="twin"))
    lists = forecast.recommend(history=fresh)
    assert "Skipped 1 of 2 events" in caplog.text and first.item_id[0] not in set(lists.item_id)
    assert lists.known.all() and not as_stranger.known.any()
    np.testing.assert_allclose(lists.confidence, as_stranger.confidence)


def test_a_list_depends_on_its_own_users_events_alone(forecast):
    """A later event moves only that user's clock."""
    end = LOG.timestamp.max()
    history = pd.DataFrame(
        {
            "user_id": ["a", "a", "b"],
            "item_id": ["i1", "i2", "i3"],
            "timestamp": [end - DAY, end, end + 99 * DAY],
        }
    )
    together, alone = forecast.recommend(history=history), forecast.recommend(history=history[:2])
    pd.testing.assert_frame_equal(together[:10], alone)
    later = forecast.recommend(history=history[:2].assign(timestamp=history.timestamp[:2] + 3 * DAY))
    pd.testing.assert_frame_equal(later, alone)


def test_a_forecasts_popular_list_comes_true_for_newcomers(tmp_path):
    log = made_up_log(users=3000, items=150, days=107)
    log["user_id"] += "-" + (log.timestamp // (10 * DAY)).astype(str)  # so that users keep arriving
    known, later = (part for _, part in log.groupby(log.timestamp > log.timestamp.max() - 7 * DAY))
    newcomers = later[~later.user_id.isin(known.user_id)]
    lists = with_hits(run_on(known, tmp_path, "Pop", horizon="7d").recommend(newcomers.user_id), newcomers)
    assert lists.confidence.sum() / lists.hit.sum() == pytest.approx(1, abs=0.15)


def test_a_rare_one_time_visitor_is_not_taken_for_a_regular(tmp_path):
    regulars = made_up_log(users=1500, items=150, repeats=True)
    regulars = regulars[regulars.user_id.map(regulars.user_id.value_counts()) >= 12]
    visitors = made_up_log(users=30, items=150, seed=1).groupby("user_id").sample(random_state=0)
    log = pd.concat([regulars, visitors.assign(user_id="visitor " + visitors.user_id)])
    done = run_on(log, tmp_path, "DAN", horizon="7d")
    own = log[log.user_id.str.startswith("visitor")]
    as_known, as_new = (
        done.recommend(own.user_id),
        done.recommend(history=own.assign(user_id="new " + own.user_id)),
    )
    assert as_new.confidence.sum() == pytest.approx(as_known.confidence.sum(), rel=0.01)


@pytest.mark.parametrize("name", ["MF", "CBPMFPlus"])
def test_a_new_users_ratings_are_calibrated(tmp_path, name):
    done, (train, _, test) = run_on(ROWS[~IS_NEW], tmp_path, name, epochs=40), new_users_parts()
    for history, worst in ((train, 1.05), (train.groupby("user_id").head(2), 1.6)):
        found = recbole_conf.load(done.path).predict(test, history=history)
        errors = found["mean"] - test.rating.to_numpy()
        assert errors.pow(2).mean() ** 0.5 < worst * done.metrics["rmse"]
        assert found.confidence.mean() == pytest.approx((errors.abs() <= 1).mean(), abs=0.03)
    with pytest.raises(UserError, match="rating 9"):
        done.predict(test, history=train.assign(rating=9))


def test_a_model_that_cannot_names_those_that_can(run, rows):
    for done in (run("NeuMF", epochs=1), run("Stack", members=["DAN", "NeuMF"], epochs=1)):
        with pytest.raises(UserError, match=r"NeuMF cannot score a history.*DAN.*UAMF"):
            done.recommend(history=rows)


def test_filters_apply_before_the_cut_and_change_no_confidence(done):
    users, history = ["u1", "u2", "nobody"], new_users_parts()[0].head(50)
    items, exclude = [f"i{n}" for n in range(0, 200, 3)], ["i0", "i3", "i1"]
    for asked in ({"users": users}, {"history": history}):
        whole = done.recommend(**asked, k=200)
        expected = whole[whole.item_id.isin(set(items) - set(exclude))].groupby("user_id").head(10)
        found = done.recommend(**asked, items=items, exclude=exclude)
        assert pairs(found) == pairs(expected) and list(found["rank"][:10]) == list(range(1, 11))
        np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-6)


def test_a_promise_is_tested_on_the_lists_as_filtered(done, forecast):
    for run, level in ((done, 0.12), (forecast, 0.01)):
        likeliest = read_table(run, "split/train").item_id.value_counts().index[:-30]
        assert run.promise(level, exclude=["i-none"]) == run.promise(level)
        with pytest.raises(UserError, match="cannot be promised"):
            run.recommend(min_precision=level, exclude=likeliest)


def test_the_command_takes_files_and_says_what_to_expect(forecast, tmp_path, capsys):
    (tmp_path / "new.csv").write_text(
        "Customer;Product;Date\nann;i1;2024-02-20\nann;i2;2024-02-21\nbo;i9;2024-02-22\n"
    )
    (tmp_path / "stock.txt").write_text("\n".join(f"i{n}" for n in range(100)))
    flags = [
        f"--history={tmp_path / 'new.csv'}",
        f"--items={tmp_path / 'stock.txt'}",
        "--min_confidence=0.005",
    ]
    assert main(["recommend", str(forecast.path), *flags, "--output=lists.tsv"]) == 0
    lists, said = pd.read_csv("lists.tsv", sep="\t"), capsys.readouterr().err
    assert set(lists.user_id) == {"ann", "bo"} and (lists.item_id.str[1:].astype(int) < 100).all()
    assert (
        f"2 of 2 users got a list. Of the {len(lists)} items listed, about {lists.confidence.sum():.1f}"
        in said
    )
    assert "horizon ended at 2024-02-29" in said
