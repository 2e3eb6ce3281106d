"""Property files as people write them for RecBole, its older releases and its extensions."""

import pytest
from support import setup_of, split_of

from recbole_conf import UserError
from recbole_conf.config.errors import suggest
from recbole_conf.config.sections import GENERAL_KEYS
from recbole_conf.config.sources import notice_of
from recbole_conf.model.table.lookup import all_model_keys
from recbole_conf.runs.configure import resolve


@pytest.fixture
def read(tmp_path):
    def settings_of(text, **flags):
        (tmp_path / "a.yaml").write_text(text)
        return resolve([tmp_path / "a.yaml"], {"model": "BPR", "dataset": "x"} | flags).settings

    return settings_of


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("neg_sampling: {uniform: 4}", "Use train_neg_sample_args"),
        ("min_user_inter_num: 0", "Use user_inter_num_interval"),
        ("nproc: 2", "nproc has no effect"),
        ("source_domain: {dataset: a}", "RecBole-CDR"),
        ("n_heads: 2", "BPR has no setting n_heads"),
        ("my_note: 1", "no setting 'my_note'"),
        ("u_embedding_size: 1", "no setting 'u_embedding_size'"),
        ("eval_args: {split_valid: 1}", "no key 'split_valid'"),
        ("gpu_id: '0,1'", "GPU 0"),
        ("epochs: 7\nepochs: 300", "line 2: epochs is set twice"),
    ],
)
def test_what_does_nothing_gets_a_warning_and_changes_nothing(read, caplog, line, warning):
    assert read(line).flat() == read("").flat()
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("eval_setting: TO_LS,uni100", "Use eval_args"),
        ("split_ratio: [0.6, 0.2, 0.2]", "Use eval_args.split"),
        ("min_user_inter_num: 5", "Use user_inter_num_interval"),
        ("lowest_val: {rating: 3}", "Use val_interval"),
        ("load_col: {net: [a, b]}", "Leave out load_col.net"),
    ],
)
def test_what_would_have_changed_the_rows_is_refused(read, line, remedy):
    with pytest.raises(UserError, match=remedy):
        read(line)


def test_no_setting_in_use_is_said_to_do_nothing():
    assert [key for key in (*GENERAL_KEYS, *all_model_keys()) if notice_of(key)] == []


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("epoch: 3", "epochs"),
        ("sede: 3", "seed"),
        ("Learning-Rate: 1", "learning_rate"),
        ("embeding_sise: 8", "embedding_size"),
        ("eval_args: {oder: TO}", "order"),
    ],
)
def test_a_near_miss_is_refused(read, line, meant):
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        read(line)


@pytest.mark.parametrize("key", ["my_note", "eval_args.my_note"])
def test_a_flag_is_strict_even_if_a_file_has_its_key(read, key):
    with pytest.raises(UserError, match="'my_note'"):
        read("my_note: 1", **{key: 2})


@pytest.mark.parametrize("name", ["log_dir", "train_stage", "test_interval", "use_cache", "min_delta"])
def test_no_far_fetched_name_is_suggested(name):
    assert suggest(name, GENERAL_KEYS) == ""


def test_one_error_has_a_line_for_each_problem(read):
    text = (
        "epoch: 1\nseed: -1\nlearner: x\nlearning_rate: 0\nembedding_size: a\nties: y\nprotocol: z\nhorizon: q\n"
        "metrics: [NDGC]\ntrain_neg_sample_args: {alpah: 1, sample_num: 0}"
    )
    with pytest.raises(UserError) as refusal:
        read(text, my_note=1)
    lines = str(refusal.value).splitlines()
    names = (
        "'epoch' seed learner learning_rate embedding_size ties protocol 'q' ndcg alpah sample_num my_note"
    )
    assert len(lines) == len(names.split())
    assert [name for name in names.split() if name not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("typed", "gpu"), [("'2,3'", 2), ("[1, 0]", 1), ("'1'", 1), ("-1", None), ("''", None)]
)
def test_gpu_id_as_recbole_writes_it(read, typed, gpu):
    assert read(f"gpu_id: {typed}").run.gpu_id == gpu


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{popularity: 3}", ("popularity", 3, False, 0)),
        ("{uniform: 2, dynamic: 5}", ("uniform", 2, True, 5)),
        ("{strategy: by, by: 4, distribution: uniform, dynamic: none}", ("uniform", 4, False, 0)),
        ("{strategy: none}", None),
        ("{distribution: ~}", None),
        ("{distribution: none, sample_num: none, alpha: none}", None),
    ],
)
def test_older_shapes_of_negative_sampling(read, typed, expected):
    found = read(f"train_neg_sample_args: {typed}").training.train_neg_sample_args
    assert (found and (found.distribution, found.sample_num, found.dynamic, found.candidate_num)) == expected


def test_a_flag_wins_over_an_older_shape(read):
    settings = read("train_neg_sample_args: {uniform: 2}", **{"train_neg_sample_args.sample_num": "6"})
    assert settings.training.train_neg_sample_args.sample_num == 6


def test_the_direction_in_a_file_gives_way_to_the_metric(read):
    assert read("valid_metric_bigger: False").evaluation.valid_metric_bigger is None


@pytest.mark.parametrize(
    ("key", "gone", "kept"), [("TIME_FIELD", "times", "ratings"), ("RATING_FIELD", "ratings", "times")]
)
def test_an_empty_role_leaves_its_column_unread(data, key, gone, kept):
    rows = next(iter(split_of(data, **{key: None}).parts.values()))
    assert getattr(rows, gone) is None and getattr(rows, kept) is not None


def test_an_empty_role_keeps_a_column_that_a_filter_needs(caplog):
    settings = setup_of("x", RATING_FIELD=None, val_interval={"rating": "[3,inf)"}).settings
    assert settings.data.unload_col is None and "RATING_FIELD is empty" in caplog.text
