import numpy as np
import pytest
from recbole.evaluator import register as tables
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import pairs, read_table

from recbole_conf.evaluator import formulas


@pytest.mark.parametrize("seed", range(5))
def test_the_functions_agree_with_scikit_learn_and_scipy(seed):
    generator = np.random.default_rng(seed)
    confidence = generator.random(1500)
    outcome = (generator.random(1500) < confidence**2).astype(float)
    observed, stated = calibration_curve(outcome, confidence, n_bins=15, strategy="quantile")
    assert formulas.ece(confidence, outcome) == pytest.approx(np.abs(observed - stated).mean())
    constant = brier_score_loss(outcome, np.full(1500, outcome.mean()))
    skill = 1 - brier_score_loss(outcome, confidence) / constant
    assert formulas.brier_skill(confidence, outcome) == pytest.approx(skill)
    tied, other = confidence.round(1), confidence + generator.normal(size=1500)
    assert formulas.conf_auc(tied, outcome) == pytest.approx(roc_auc_score(outcome, tied))
    assert formulas.pearson(tied, other) == pytest.approx(stats.pearsonr(tied, other)[0])
    assert formulas.spearman(tied, other) == pytest.approx(stats.spearmanr(tied, other)[0])


def test_ece_of_tied_confidences_ignores_the_order_of_the_rows():
    assert formulas.ece(np.full(30, 0.4), np.arange(30) < 15) == pytest.approx(0.1)


def test_an_undefined_metric_is_none():
    varied, constant = np.linspace(0, 1, 4), np.ones(4)
    for function in (formulas.conf_auc, formulas.brier_skill, formulas.pearson, formulas.spearman):
        assert function(varied, constant) is None


@pytest.mark.parametrize(
    "settings",
    [{}, {"eval_args": {"mode": "fixed6"}}, {"threshold": {"rating": 4}}, {"eval_batch_size": 1}],
    ids=str,
)
def test_the_metrics_follow_from_the_run_folder(run, settings):
    done = run(topk=[3, 10], **settings)
    lists, test = read_table(done, "topk"), read_table(done, "split/test")
    test = test[test.rating >= settings.get("threshold", {}).get("rating", 0)]
    known = set(pairs(read_table(done, "split/train")) + pairs(read_table(done, "split/valid")))
    assert not known & set(pairs(lists))
    assert lists.hit.tolist() == [pair in set(pairs(test)) for pair in pairs(lists)]

    wanted = test.groupby("user_id").size()
    for k in (3, 10):
        top = lists[lists["rank"] <= k]
        found = top.groupby("user_id").hit.sum()[wanted.index]
        gain = (top.hit / np.log2(top["rank"] + 1)).groupby(top.user_id).sum()[wanted.index]
        ideal = wanted.map(lambda count, k=k: (1 / np.log2(np.arange(min(count, k)) + 2)).sum())
        expected = {
            "recall": (found / wanted).mean(skipna=False),
            "precision": found.mean() / k,
            "ndcg": (gain / ideal).mean(skipna=False),
            "conf_auc": roc_auc_score(top.hit, top.confidence),
            "raw_conf_auc": roc_auc_score(top.hit, top.raw_confidence),
            "brier_skill": 1 - brier_score_loss(top.hit, top.confidence) / top.hit.var(ddof=0),
            "ece": formulas.ece(top.confidence.to_numpy(), top.hit.to_numpy()),
        }
        assert {name: done.metrics[f"{name}@{k}"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "best"),
    [("Brier_Skill@10", max), ("raw_ece@10", min), ("conf_error_pearson", min), ("GAUC", max)],
)
def test_early_stopping_can_follow_a_confidence_metric(run, metric, best):
    done = run(eval_step=1, valid_metric=metric, epochs=4, metric_decimal_place=12)
    scores = [record["valid"] for record in done.result["training"]["history"]]
    assert len(set(scores)) == 4
    assert done.result["valid"][metric.lower()] == pytest.approx(best(scores))


def test_the_metrics_are_in_recboles_tables(run):
    run()
    for table in (
        tables.metrics_dict,
        tables.metric_information,
        tables.metric_types,
        tables.smaller_metrics,
    ):
        assert "ece" in table
    assert "conf_auc" not in tables.smaller_metrics
