import numpy as np
import pandas as pd
import pytest
from support import dataset_of, pairs, parts, read_table, split_of, write_atomic

from recbole_conf import UserError

UNTIDY = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "commas": lambda text: text.replace("\t", ","),
    "semicolons and empty rows": lambda text: text.replace("\t", ";").replace("\nu2;", "\n;;;\n\nu2;"),
    "double colons": lambda text: text.replace("\t", "::"),
    "title": lambda text: "Ratings: an export\n\n" + text,
    "upper-case header": lambda text: text[:55].upper() + text[55:],
    "padding": lambda text: text.replace("\t", " \t ").replace("\n", "\t\n"),
    "quotes": lambda text: '"' + text.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
}


@pytest.mark.parametrize("change", UNTIDY.values(), ids=UNTIDY)
def test_an_untidy_file_gives_the_clean_split(data, change):
    clean = parts(data)
    data.write_bytes(change(data.read_text()).encode())
    for expected, found in zip(clean, parts(data), strict=True):
        pd.testing.assert_frame_equal(expected, found)


def test_odd_ids_come_back_as_typed(rows, as_dataset, run):
    odd = ["007", "7", "NA", "null", "1e3", "[PAD]", "José M", 'say "hi', "<b>x</b>", "nan"]
    for column, letter in (("user_id", "u"), ("item_id", "i")):
        rows[column] = rows[column].replace({f"{letter}{n}": name for n, name in enumerate(odd)})
    done = run(dataset=as_dataset(rows))
    written = pd.concat(read_table(done, f"split/{name}") for name in ("train", "valid", "test"))
    assert sorted(pairs(written)) == sorted(pairs(rows))
    assert set(read_table(done, "topk").user_id) >= set(odd)


def test_the_latest_row_of_a_repeated_pair_counts(rows, data, as_dataset, caplog):
    stale = rows[::3].assign(rating=0.5, timestamp=rows.timestamp - 10**6)
    for expected, found in zip(parts(data), parts(as_dataset(pd.concat([rows, stale]))), strict=True):
        pd.testing.assert_frame_equal(expected, found)
    assert f"Dropped {len(stale[::1].dropna())} repeated rows" in caplog.text


@pytest.mark.parametrize("start", [1_700_000_000, 1_700_000_000 * 10**9])
def test_times_are_exact(rows, as_dataset, start):
    rows["timestamp"] += start - 1_700_000_000
    train, valid, test = parts(as_dataset(rows), eval_args={"order": "TO"})
    for earlier, later in ((train, valid), (valid, test)):
        assert (earlier.groupby("user_id").timestamp.max() < later.groupby("user_id").timestamp.min()).all()
    assert set(pd.concat([train, valid, test]).timestamp) == set(rows.timestamp)


def test_a_split_at_one_moment(data, rows):
    train, valid, test = parts(data, eval_args={"split": {"TS": [0.6, 0.2, 0.2]}})
    assert max(train.timestamp.max(), valid.timestamp.max()) < test.timestamp.min()
    assert (train.groupby("user_id").timestamp.max() < valid.groupby("user_id").timestamp.min()).all()
    assert len(test) == pytest.approx(0.2 * len(rows), abs=1)


@pytest.mark.parametrize("mode", ["full", "uni3", "pop3", "fixed5"])
def test_users_with_one_row_or_every_item(rows, as_dataset, run, mode):
    edge = pd.DataFrame({"user_id": "all", "item_id": rows.item_id.unique(), "rating": 3.0, "timestamp": 1})
    edge.loc[len(edge)] = ["one", "i1", 3.0, 1]
    done = run(dataset=as_dataset(pd.concat([rows, edge])), eval_args={"mode": mode})
    own = read_table(done, "topk").query("user_id == 'all'")
    assert sorted(pairs(own)) == sorted(pairs(read_table(done, "split/test").query("user_id == 'all'")))
    assert own.confidence.between(0, 1).all()


def test_a_user_with_every_item_in_training_has_no_negatives(rows, as_dataset, run):
    full = pd.DataFrame({"user_id": "all", "item_id": rows.item_id.unique(), "rating": 3.0, "timestamp": 1})
    done = run(dataset=as_dataset(pd.concat([rows, full])), eval_args={"split": {"RS": [1, 0, 0]}})
    assert done.result["rows"]["train"] == len(rows) + len(full)
    assert done.metrics == {}


def test_ratings_are_neither_filled_in_nor_rescaled(rows, as_dataset):
    rows.loc[0, "rating"] = np.nan
    found = pd.concat(parts(as_dataset(rows), normalize_all=True, threshold={"rating": 4}))
    np.testing.assert_array_equal(found.rating.sort_values(), rows.rating.sort_values())


def test_a_row_without_an_id_is_left_out(rows, as_dataset, caplog):
    rows.loc[3, "user_id"], rows.loc[9, "item_id"] = None, None
    assert sorted(pairs(pd.concat(parts(as_dataset(rows))))) == sorted(pairs(rows.dropna()))
    assert "line 5" in caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("u1\ti1\tfour\t1", "line 42: rating .* 'four'"),
        ("u1\ti1\t4\t1\t9", "line 42"),
        ("u\ti\tinf\t1", "'inf'"),
    ],
)
def test_a_bad_row_names_its_line(data, line, expected):
    lines = data.read_text().splitlines()
    data.write_text("\n".join([*lines[:20], "", *lines[20:40], line, *lines[40:]]))
    with pytest.raises(UserError, match=expected):
        split_of(data)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"USER_ID_FIELD": "usr_id"}, "Did you mean 'user_id'"),
        ({"user_inter_num_interval": "[900,inf)"}, "no rows"),
        ({"load_col": {"inter": ["user_id", "item_id"]}, "eval_args": {"order": "TO"}}, "needs times"),
        ({"val_interval": {"ratng": "[3,5]"}}, "Did you mean 'rating'"),
        ({"benchmark_filename": ["a", "b", "c"]}, "made.a.inter"),
    ],
)
def test_settings_that_do_not_fit_the_data(data, settings, expected):
    with pytest.raises(UserError, match=expected):
        split_of(data, **settings)


def test_side_features_load_with_their_gaps_filled(data):
    data.with_suffix(".item").write_text(
        "item_id:token\tgenre:token_seq\tprice:float\ni1\ta b\t2\ni2\t\t\ni3\tb\t4\n"
    )
    dataset = dataset_of(data, load_col={"item": "*"}, filter_inter_by_user_or_item=False)
    features = dataset.item_feat[dataset.token2id("item_id", ["i1", "i2", "i4"])]
    assert features["price"].tolist() == [2, 3, 3]
    assert dataset.id2token("genre", features["genre"][0].numpy()).tolist() == ["a", "b"]
    assert not features["genre"][1:].any()


def test_a_ready_made_split_is_kept_and_no_training_pair_is_tested(data):
    given = parts(data)
    for name, frame in zip("abc", [*given[:2], pd.concat([given[2], given[0][:5]])], strict=True):
        write_atomic(frame, data.with_suffix(f".{name}.inter"))
    assert list(map(pairs, parts(data, benchmark_filename=list("abc")))) == list(map(pairs, given))

    train, valid, test = parts(data, benchmark_filename=list("ac"))
    assert sorted(pairs(train) + pairs(valid)) == sorted(pairs(given[0]))
    assert len(valid) >= 60 and pairs(test) == pairs(given[2])


def test_data_path_wins_over_recboles_own_copy(rows, tmp_path):
    write_atomic(rows, tmp_path / "ml-100k" / "ml-100k.inter")
    assert sum(map(len, parts("ml-100k", data_path=tmp_path))) == len(rows)
    assert sum(map(len, parts("ml-100k"))) == 100_000


def test_a_short_row_is_refused_since_any_cell_may_be_missing(data):
    data.write_text(data.read_text() + "u1\ti49\t1700000000\n")
    with pytest.raises(UserError, match="fewer values"):
        split_of(data)
