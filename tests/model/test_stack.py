import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from scipy.stats import rankdata
from support import DAY, START, made_up_log, made_up_rows, pairs, read_table, setup_of

import recbole_conf
from recbole_conf import UserError
from recbole_conf.calibration import samples
from recbole_conf.calibration.calibration import Calibration
from recbole_conf.model.stack.combiner import Combiner
from recbole_conf.model.stack.leaning import Leaning
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.trainer.checkpoint import Checkpoint
from recbole_conf.trainer.models import Composite, Fitting

ROWS = made_up_rows(users=900, items=200, least=20, most=50)
QUIET = {"show_progress": False, "report": False}


def run_on(rows, folder, model=None, **settings):
    return recbole_conf.run(model, rows, config_dict=QUIET | {"checkpoint_dir": folder} | settings)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return run_on(ROWS, tmp_path_factory.mktemp("runs"))


def members_of(done):
    return [member["model"] for member in done.recommender.settings.flat()["members"]]


def test_a_run_with_no_model_is_a_stack_that_its_config_repeats(stack, tmp_path):
    assert stack.result["model"] == "Stack" and members_of(stack) == [
        "DAN",
        "ChebyCF",
        "SimilarUsers",
        "UAMF",
    ]
    again = recbole_conf.run(None, ROWS, [stack.path / "config.yaml"], {"output_dir": tmp_path / "again"})
    assert again.metrics == stack.metrics


def test_the_confidence_falls_down_each_list_and_is_true(stack):
    lists = stack.recommend(k=150)  # which is past the candidates
    assert (lists.groupby("user_id").confidence.diff().dropna() <= 1e-7).all()
    tested = read_table(stack, "topk")
    assert tested.confidence.sum() / tested.hit.sum() == pytest.approx(1, abs=0.08)

    everything = pd.MultiIndex.from_product(
        [ROWS.user_id.unique(), ROWS.item_id.unique()], names=["user_id", "item_id"]
    )
    known = pairs(pd.concat([read_table(stack, f"split/{part}") for part in ("train", "valid")]))
    deep = stack.predict(everything.difference(known).to_frame(index=False))
    deep = deep[deep.groupby("user_id").score.rank(ascending=False) > 60]
    n_hits = len(deep.merge(read_table(stack, "split/test")))
    assert deep.confidence.sum() / n_hits == pytest.approx(1, abs=0.15)


def test_it_keeps_up_with_its_best_member_whatever_the_others_are(tmp_path):
    best = run_on(ROWS, tmp_path, "DAN").metrics["ndcg@10"]
    with_noise = run_on(ROWS, tmp_path, members=["Random", "DAN", "Pop"]).metrics["ndcg@10"]
    assert with_noise > 0.96 * best > 1.2 * run_on(ROWS, tmp_path, "Pop").metrics["ndcg@10"]


def test_relabelling_the_ids_changes_no_more_than_a_seed(stack, tmp_path):
    """The split follows the rows' order, so it stays the same."""
    relabelled = ROWS.assign(user_id=ROWS.user_id.str[::-1] + "x", item_id=ROWS.item_id.str[::-1])
    changed = run_on(relabelled, tmp_path).metrics
    assert changed["ndcg@10"] == pytest.approx(stack.metrics["ndcg@10"], abs=0.006)
    assert changed["stated_ratio@10"] == pytest.approx(stack.metrics["stated_ratio@10"], abs=0.06)


def test_no_network_and_no_calibrator_sees_the_users_of_a_promise(tmp_path):
    """Other validation rows for the spare users move nobody's confidence."""
    settings = {"members": ["DAN", "SimilarUsers"], "benchmark_filename": ["train", "valid", "test"]}
    place = ROWS.sample(frac=1, random_state=0).groupby("user_id").cumcount().sort_index()
    parts = {"train": ROWS[place >= 6], "valid": ROWS[place < 3], "test": ROWS[place.between(3, 5)]}

    def run_of(name, tables):
        (folder := tmp_path / name / "made").mkdir(parents=True)
        for part, rows in tables.items():
            rows.drop(columns="timestamp").to_csv(folder / f"made.{part}.inter", sep="\t", index=False)
        return run_on(folder, tmp_path, **settings)

    first = run_of("first", parts)
    spare = first.recommender.data.users.ids[first.recommender.calibration.spare_users]
    swapped = {
        name: pd.concat(
            [parts[name][~parts[name].user_id.isin(spare)], parts[other][parts[other].user_id.isin(spare)]]
        )
        for name, other in (("valid", "test"), ("test", "valid"))
    }
    second, asked = run_of("second", parts | swapped), parts["test"]
    assert len(spare) > 200 and first.result["valid"] != second.result["valid"]
    np.testing.assert_allclose(first.predict(asked).confidence, second.predict(asked).confidence, atol=1e-6)


def test_samples_from_kept_candidates_are_those_of_the_finished_scorer(tmp_path):
    log = made_up_log(users=1500, items=150)
    settings = {"horizon": "7d", "windows": 2, "members": ["DAN", "RecentPop"], "candidates": 30}
    done = run_on(log, tmp_path, **settings)
    setup, plan = prepare(resolve([], {"dataset": log} | settings))
    stage, reranker = plan.tested, done.recommender.calibration.reranker
    fold, (model, _) = stage.test, Composite.fit(setup, stage.data, Fitting())
    bare = model.uncalibrated(stage.data.events, stage.task)
    finished = Calibration(reranker=reranker).applied_to(bare)

    kept = pd.DataFrame(reranker.lists_in(reranker.spare_sample(bare, fold, 20), 20))
    direct = pd.DataFrame(samples.list_sample(finished, fold, 20))
    kept = kept.sort_values(["user", "rank"], ignore_index=True)[list(direct)]
    pd.testing.assert_frame_equal(kept, direct, check_dtype=False, atol=1e-4)

    chosen = fold.user_sample(leaves_spare_users=True)
    kept = pd.DataFrame(reranker.hits_in(reranker.sample(bare, fold, chosen)))
    direct = pd.DataFrame(samples.hit_sample(finished.cross_fitted(fold, True), fold, chosen))
    for name in ("log_odds", "log_rank", "weight"):
        np.testing.assert_allclose(
            np.sort(kept[kept.hit][name]), np.sort(direct[direct.hit][name]), atol=1e-3
        )
    assert kept[~kept.hit].weight.sum() == pytest.approx(direct[~direct.hit].weight.sum(), rel=0.03)


@pytest.mark.parametrize(("noise", "least", "most"), [(0.2, 0, 0.1), (9, 0.7, 1)])
def test_it_leans_on_its_best_member_as_far_as_the_networks_are_behind(noise, least, most):
    generator = np.random.default_rng(0)
    truth = generator.normal(-3, 1.5, (1500, 40))
    hits, is_filled = generator.random(truth.shape) < expit(truth), np.ones(truth.shape, bool)
    networks, *members = (truth + size * generator.normal(size=truth.shape) for size in (noise, 9, 2))
    ranks = np.log(np.stack([rankdata(-scores, axis=1) for scores in members], axis=2))
    has_hit = hits.any(axis=1)
    leaning = Leaning.fit(
        networks[has_hit], ranks[has_hit], {"hit": hits[has_hit], "counts": is_filled[has_hit]}, 0
    )
    assert leaning.member == 1 and least <= leaning.weight <= most
    dealt = Leaning(1, 1.0).applied(networks, ranks, is_filled)
    np.testing.assert_array_equal(np.argsort(dealt), np.argsort(members[1]))
    np.testing.assert_array_equal(np.sort(dealt), np.sort(networks))


def test_a_feature_that_only_marks_a_quiet_window_does_not_set_the_level():
    generator, windows = np.random.default_rng(0), np.arange(1200) % 4
    of_pairs = generator.normal(size=(1200, 10, 2)).astype(np.float32)
    marks = (windows == 0) + 0.02 * generator.normal(size=1200)
    of_users = np.stack([marks, generator.normal(size=1200)], axis=1).astype(np.float32)
    hits = generator.random((1200, 10)) < expit(of_pairs[..., 0] - 2 - 1.5 * (windows == 0)[:, None])
    sample = {
        "of_pairs": of_pairs,
        "of_users": of_users,
        "hit": hits,
        "counts": hits | True,
        "window": windows,
    }
    combiner = Combiner.fit(sample | {"weight": np.ones(1200), "part": np.arange(1200) % 3}, seed=0)
    log_odds = combiner.log_odds(torch.from_numpy(of_pairs), torch.from_numpy(of_users)).numpy()
    assert abs(log_odds[windows == 0].mean() - log_odds[windows > 0].mean()) < 0.3


def test_on_a_log_it_learns_that_fashions_change(tmp_path):
    """Each week has new favourites, which a model of all pairs cannot know."""
    generator = np.random.default_rng(0)
    days = generator.uniform(0, 100, 15_000)
    items = np.round(2 * days + generator.normal(0, 12, len(days))).astype(int)
    log = pd.DataFrame(
        {
            "user_id": generator.integers(600, size=len(days)),
            "item_id": items,
            "timestamp": START + days * DAY,
        }
    )
    done = run_on(log, tmp_path, horizon="7d", repeatable=True)
    assert members_of(done) == ["DAN", "ChebyCF", "SimilarUsers", "DAN", "RecentPop", "MostBought"]
    assert done.metrics["ndcg@10"] > 0.9 * done.result["rivals"]["RecentPop"]["ndcg@10"]
    assert done.metrics["ndcg@10"] > 3 * run_on(log, tmp_path, "DAN", horizon="7d").metrics["ndcg@10"]
    assert done.promise(0.005).windows == 3


def test_members_have_their_own_settings_and_inherit_the_runs(run):
    members = "[dan, {model: UAMF, embedding_size: 4}, {model: MF, epochs: 2}, EASE]"
    done = run("Stack", members=members)
    assert [member["epochs"] for member in done.result["training"]["members"]] == [1, 3, 2, 1]
    assert done.model.members[1].backbone.user_embedding.shape[1] == 4
    pd.testing.assert_frame_equal(
        recbole_conf.load(done.path).recommend(held_out=True), done.recommend(held_out=True)
    )


@pytest.mark.parametrize("members", [None, ["UAMF"]])
def test_a_given_setting_reaches_the_members_even_at_its_default(data, members):
    usual, own = (setup_of(data, name).settings.training for name in ("Stack", "UAMF"))
    assert usual.learning_rate != own.learning_rate and usual.eval_step != own.eval_step
    setup = setup_of(data, "Stack", members=members, learning_rate=usual.learning_rate)
    for one in (setup, resolve([], setup.to_repeat())):  # as a suite passes it on
        member = prepare(one)[0].settings.flat()["members"][-1]
        assert (member["learning_rate"], member["eval_step"]) == (usual.learning_rate, own.eval_step)
    searched = resolve([], setup.to_repeat(), {"learning_rate": 0.5})
    assert prepare(searched)[0].settings.flat()["members"][-1]["learning_rate"] == 0.5
    from_config = resolve([], setup.settings.to_repeat(), {"members": ["UAMF"]})
    assert from_config.settings.flat()["members"][0]["eval_step"] == own.eval_step


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"members": ["DANN"]}, "no model 'DANN'"),
        ({"members": ["Stack"]}, "cannot be a member"),
        ({"members": ["os:system"]}, "no class of your own"),
        ({"members": [{"epochs": 2}]}, "must name each model"),
        ({"members": [{"model": "DAN", "seed": 1}]}, "share seed"),
        ({"members": [{"model": "DAN", "reg_wieght": 1}]}, "member DAN.*reg_weight"),
        ({"eval_args": {"split": {"RS": [9, 0, 1]}}}, "learns from validation rows"),
    ],
)
def test_a_bad_stack_is_refused(run, settings, cause):
    with pytest.raises(UserError, match=cause):
        run("Stack", **settings)


def test_an_interrupted_stack_goes_on_to_the_same_result(run, monkeypatch):
    settings, save, epochs = {"members": ["DAN", "UAMF"], "epochs": 6, "refit": True}, Checkpoint.save, []
    whole = run("Stack", **settings)

    def save_and_stop(self, trainer):
        self.due = 0
        save(self, trainer)
        epochs.append(len(trainer.history))
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run("Stack", **settings)
    assert run("Stack", **settings).metrics == whole.metrics and epochs[3] == 4


def test_users_with_equally_many_rows_get_a_true_confidence(tmp_path):
    rows = made_up_rows(users=400, items=200, least=20, most=50).groupby("user_id").head(20)
    done = run_on(rows, tmp_path, members=["DAN", "SimilarUsers"])
    assert done.metrics["stated_ratio@10"] == pytest.approx(1, abs=0.2)


def test_a_catalogue_smaller_than_the_shortlist_may_grow(tmp_path):
    log = made_up_log(users=200, items=40)
    is_early = log.timestamp < log.timestamp.max() - 17 * DAY
    done = run_on(log[~(is_early & (log.item_id == "i1"))], tmp_path, horizon="7d")
    assert done.recommend().confidence.between(0, 1).all()
