import numpy as np
import pandas as pd
import pytest
from support import made_up_rows, pairs, read_table, write_atomic

import recbole_conf

ROWS = made_up_rows(users=900, items=200, least=20, most=50).drop(columns="timestamp")


@pytest.mark.parametrize("name", ["UAMF", "DAN"])
def test_a_refit_is_the_model_of_the_training_and_validation_rows(run, tmp_path, name):
    plain, refitted = (run(name, ROWS, epochs=40, refit=refit) for refit in (False, True))
    assert refitted.result["valid"] == plain.result["valid"]
    train, valid, test = (read_table(plain, f"split/{part}") for part in ("train", "valid", "test"))
    for part, rows in (("train", pd.concat([train, valid])), ("valid", test[:0]), ("test", test)):
        write_atomic(rows, tmp_path / "made" / f"made.{part}.inter")
    epochs = plain.result["training"]["best_epoch"]
    direct = run(name, tmp_path / "made", benchmark_filename=["train", "valid", "test"], epochs=epochs)
    assert refitted.metrics["ndcg@10"] == pytest.approx(
        direct.metrics["ndcg@10"], abs=1e-6 if name == "DAN" else 0.01
    )
    assert len(refitted.recommender.data.dataset.inter_feat) == len(train) + len(valid)
    assert not set(pairs(read_table(refitted, "topk"))) & set(pairs(valid))
    assert refitted.metrics["stated_ratio@10"] == pytest.approx(plain.metrics["stated_ratio@10"], abs=0.08)


@pytest.mark.parametrize("name", ["Stack", "MF"])
def test_a_refit_keeps_the_calibrators_and_opens_again(run, name):
    plain, refitted = (run(name, ROWS, refit=refit) for refit in (False, True))
    before, after = (done.recommender.scorer.calibrators["main"].network.linear for done in (plain, refitted))
    assert (before == after).all() and refitted.metrics != plain.metrics
    saved = read_table(refitted, "predictions" if name == "MF" else "topk")
    np.testing.assert_allclose(
        recbole_conf.load(refitted.path).predict(saved).confidence, saved.confidence, atol=1e-5
    )


def test_a_promise_is_tested_before_the_refit_and_claims_no_guarantee(run):
    plain, refitted = (run("DAN", ROWS, refit=refit) for refit in (False, True))
    promised = recbole_conf.load(refitted.path).promise(0.2)
    assert promised.threshold == plain.promise(0.2).threshold
    assert "no guarantee" in str(promised) and "no guarantee" not in str(plain.promise(0.2))
