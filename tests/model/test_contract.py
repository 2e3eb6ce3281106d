"""What every model in the registry must do. A new model is tested by being registered."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import (
    DAY,
    made_up_log,
    made_up_rows,
    read_table,
    tiny_sequential,
    write_atomic,
    write_graph,
    write_side_files,
)

import recbole_conf
from recbole_conf.model.table.models import MODELS as TABLE

pytestmark = pytest.mark.filterwarnings("ignore")  # stock models warn on current torch

N_SEQUENCES = 40

# These pass every check but the one on batches.
RANDOM_BY_DESIGN = {
    "Random": "draws new scores at every call",
    "KTUP": "draws Gumbel noise for every pair that it scores",
    "ADMMSLIM": "adds noise to its scores at every call, to break ties",
}
SMALL = {
    "RaCT": {"metrics_k": 10},
    "NCL": {"num_clusters": 4},
    "NCEPLRec": {"rank": 10},
    "ItemKNN": {"k": 10},
}
SMALL |= {"RippleNet": {"n_memory": 4, "embedding_size": 8}, "KTUP": {"embedding_size": 8}}
SMALL |= {"AsymKNN": {"k": 10}, "ConvNCF": {"cnn_channels": [1, 4, 4, 4, 4]}}
SEQUENTIAL = [name for name, entry in TABLE.items() if entry.abilities.is_sequential]
SMALL |= {name: tiny_sequential(name) | {"benchmark_filename": None, "epochs": 1} for name in SEQUENTIAL}
NAMES = [*TABLE, *(f"ConfGNNRec+{backbone}" for backbone in ("KGAT", "MVIN", "KGCL", "NGCF", "UAGAT"))]


def family_of(row):
    """Models of one family go through the same code of ours."""
    can = row.abilities
    kind = can.predicts_ratings, can.is_sequential, can.needs_graph, can.has_members, can.is_fitted_when_built
    return row.trainer, row.faster_trainer, row.batches, bool(row.backbone), can.folds_in, *kind


ONE_OF_EACH_FAMILY = list(
    {family_of(row): name for name, row in reversed(TABLE.items()) if not row.missing_package}.values()
)


def cases(names):
    """Each model's tests share its fits, and go to whichever worker is free."""

    def marks(name):
        lacks_package = bool(name in TABLE and TABLE[name].missing_package)
        return [
            pytest.mark.xdist_group(name),
            pytest.mark.skipif(lacks_package, reason="needs another package"),
        ]

    return [pytest.param(name, marks=marks(name)) for name in names]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """One split, and the same with other test rows: each user's have other items and other ratings."""
    rows = made_up_rows(users=120, items=40, least=10, most=20)
    place = rows.sample(frac=1, random_state=0).groupby("user_id").cumcount().sort_index()
    train, valid, test = rows[place >= 4], rows[place.isin([2, 3])], rows[place < 2]
    assert set(train.item_id) == set(rows.item_id)
    generator, other = np.random.default_rng(0), test.assign(rating=test.rating % 5 + 1)
    for user, had in rows.groupby("user_id").item_id:
        unseen = sorted(set(rows.item_id) - set(had))
        other.loc[other.user_id == user, "item_id"] = generator.choice(unseen, 2, replace=False)

    folders = [tmp_path_factory.mktemp("contract") / "made" for _ in range(2)]
    for folder, held_out in zip(folders, (test, other), strict=True):
        for name, frame in (("train", train), ("valid", valid), ("test", held_out)):
            write_atomic(frame, folder / f"made.{name}.inter")
        write_graph(rows, folder / "made")
    return folders


@pytest.fixture(scope="module")
def sequences(tmp_path_factory):
    """The same for sequential models, whose test row is each user's last."""
    rows = made_up_rows(users=N_SEQUENCES, items=20, least=4, most=8).sort_values("timestamp")
    is_last = ~rows.duplicated("user_id", keep="last")
    earlier, test = rows[~is_last], rows[is_last]
    assert set(earlier.item_id) >= set(test.item_id)
    other = test.assign(item_id=test.item_id.to_numpy()[::-1], rating=test.rating % 5 + 1)
    had = earlier.groupby("user_id").item_id.agg(set)
    is_repeat = [item in had[user] for user, item in zip(other.user_id, other.item_id, strict=True)]
    other.loc[is_repeat, "item_id"] = test.item_id[is_repeat]
    paths = [tmp_path_factory.mktemp("sequences") / "made.inter" for _ in range(2)]
    for path, last in zip(paths, (test, other), strict=True):
        write_side_files(rows, write_atomic(pd.concat([earlier, last]), path))
    return paths


def settings_for(name):
    common = {
        "epochs": 2,
        "benchmark_filename": ["train", "valid", "test"],
        "show_progress": False,
        "report": False,
    }
    model, _, backbone = name.partition("+")
    return common | {"model": model} | ({"backbone": backbone} if backbone else SMALL.get(name, {}))


@pytest.fixture(scope="module", params=cases(NAMES))
def fitted(request, datasets, sequences, tmp_path_factory):
    def fit(number):
        dataset = (sequences if request.param in SEQUENTIAL else datasets)[number]
        settings = settings_for(request.param) | {"checkpoint_dir": tmp_path_factory.mktemp("runs")}
        return recbole_conf.run(None, dataset, config_dict=settings)

    return request.param, fit, fit(0)


def test_every_recommendation_has_a_probability(fitted):
    lists = read_table(fitted[2], "topk")
    assert len(lists) == (10 * N_SEQUENCES if fitted[0] in SEQUENTIAL else 1200)
    assert lists.confidence.between(0, 1, inclusive="neither").all()
    assert lists.raw_confidence.between(0, 1).all()
    assert (lists.groupby("user_id").score.diff().dropna() <= 0).all()


def test_one_seed_gives_one_result(fitted):
    name, fit, first = fitted
    if name not in ONE_OF_EACH_FAMILY:
        pytest.skip("the next test fits every model twice, and compares their lists exactly")
    second = fit(0)
    assert second.metrics == first.metrics
    for table in first.path.glob("*.tsv"):
        assert (second.path / table.name).read_bytes() == table.read_bytes()


def test_the_test_rows_change_no_score_and_no_confidence(fitted):
    _, fit, first = fitted
    changed = fit(1)
    before, after = (read_table(done, "topk") for done in (first, changed))
    assert not before.hit.equals(after.hit)
    pd.testing.assert_frame_equal(before.drop(columns="hit"), after.drop(columns="hit"), check_exact=True)
    assert changed.result["valid"] == first.result["valid"]


def test_a_score_depends_on_its_pair_alone(fitted):
    name, _, done = fitted
    if name in RANDOM_BY_DESIGN:
        pytest.skip(f"{name} {RANDOM_BY_DESIGN[name]}")

    def scores(users):
        return done.recommender.scorer.scorer.score_all(
            done.recommender.task.split.train.queries(users)
        ).values

    users = np.arange(1, 31)
    together, order = scores(users), np.random.default_rng(0).permutation(len(users))
    close = {"rtol": 1e-4, "atol": 1e-5 * together[:, 1:].abs().max().item()}
    torch.testing.assert_close(scores(users[order]), together[order], **close)
    torch.testing.assert_close(torch.cat([scores(users[[n]]) for n in range(5)]), together[:5], **close)

    # A stack has no scores without its networks, nor a sequential model without a history.
    if done.recommender.setup.spec.origin == "ours" and name not in ("Stack", *SEQUENTIAL):
        items = np.random.default_rng(1).integers(1, done.model.n_items, len(users))
        with torch.no_grad():
            alone = done.model.predict(
                {"user_id": together.new_tensor(users).long(), "item_id": together.new_tensor(items).long()}
            )
        torch.testing.assert_close(alone, together[users - 1, items], **close)


def test_a_reloaded_run_repeats_its_scores_and_confidences(fitted):
    name, _, done = fitted
    again = recbole_conf.load(done.path)
    assert len(again.recommend(["u1"], 3)) == 3
    if name not in RANDOM_BY_DESIGN:
        saved = read_table(done, "predictions" if done.recommender.scorer.ratings else "topk")
        if name in SEQUENTIAL:  # which by now has read the test row too
            saved = done.predict(saved[["user_id", "item_id"]])
        found = again.predict(saved[["user_id", "item_id"]]).drop(columns="known")
        pd.testing.assert_frame_equal(found, saved[list(found)], check_dtype=False, rtol=0, atol=1e-5)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """One log, and the same with another last window: other users, other items, and an item that is new."""
    log = made_up_log(users=100, items=40, days=60)
    is_last = log.timestamp > log.timestamp.max() - 7 * DAY
    last = log[is_last].assign(
        user_id=lambda rows: rows.user_id.to_numpy()[::-1], rating=lambda rows: rows.rating % 5 + 1
    )
    last.iloc[:3, :2] = [["u1", "new"], ["new", "i1"], ["u2", "i1"]]
    paths = [tmp_path_factory.mktemp("logs") / "made.inter" for _ in range(2)]
    for path, rows in zip(paths, (log, pd.concat([last, log[~is_last]])), strict=True):
        write_side_files(log, write_atomic(rows, path))
    return paths


@pytest.mark.parametrize("name", cases(ONE_OF_EACH_FAMILY))
def test_events_after_a_cut_off_change_nothing_that_is_computed_at_it(logs, name):
    settings = settings_for(name) | {
        "benchmark_filename": None,
        "horizon": "7d",
        "user_inter_num_interval": "[2,inf)",
    }
    first, changed = (recbole_conf.run(None, path, config_dict=settings) for path in logs)
    before, after = (read_table(done, "topk") for done in (first, changed))
    assert not before.hit.equals(after.hit) and before.confidence.between(0, 1).all()
    pd.testing.assert_frame_equal(before.drop(columns="hit"), after.drop(columns="hit"), check_exact=True)
    assert changed.result["valid"] == first.result["valid"]
    if name not in RANDOM_BY_DESIGN:
        asked = first.recommend(["u1", "u2"])
        if (
            first.recommender.setup.spec.abilities.predicts_ratings
        ):  # whose `predict` is about the rating, and not the list
            asked = first.predict(asked)
        np.testing.assert_allclose(
            recbole_conf.load(first.path).predict(asked).confidence, asked.confidence, atol=1e-5
        )
