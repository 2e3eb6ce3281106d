"""Folders that release 0.1.0 wrote, held against what that release answered. See format-1/make.py."""

import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
from support import ROOT, read_table

import recbole_conf
from recbole_conf.model.table.spec import ModelSpec
from recbole_conf.runs import configure

FOLDER = ROOT / "tests/format-1"
WITH_NETWORKS = ["UAMF", "EASE", "LightGCN", "CBPMF", "UAGAT", "ConfGNNRec", "OrdRec", "KGAT"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(FOLDER / "networks.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def without_todays_defaults(monkeypatch):
    monkeypatch.delattr(ModelSpec, "defaults")
    monkeypatch.delattr(configure, "read_defaults")


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_a_run_with_network_calibrators_gives_the_released_answers(stored, name):
    old = recbole_conf.load(stored / name)
    predicted, listed = (
        pd.read_csv(stored / f"{name}.{kind}.tsv", sep="\t") for kind in ("predict", "recommend")
    )
    close = {"check_dtype": False, "rtol": 1e-4, "atol": 1e-4}
    assert old.result["calibration"]["kind"] == "network" and "reliability" in old.figures()
    pd.testing.assert_frame_equal(old.predict(predicted[["user_id", "item_id"]]), predicted, **close)
    pd.testing.assert_frame_equal(old.recommend(listed.user_id.unique(), k=5), listed, **close)
    assert old.promise(0.2, k=5).threshold == json.loads((stored / f"{name}.promise.json").read_text())


@pytest.mark.parametrize(("name", "table"), [("UAMF", "topk"), ("CPMF", "predictions")])
def test_a_run_with_the_simplest_calibrators_repeats_its_own_table(name, table):
    old = recbole_conf.load(FOLDER / name)
    saved = read_table(old, table)
    np.testing.assert_allclose(old.predict(saved).confidence, saved.confidence, atol=1e-5)


@pytest.mark.parametrize("refit", [False, True])
def test_an_update_keeps_the_confidence_at_its_level(stored, refit):
    old = recbole_conf.load(stored / "UAMF")
    before = old.recommend(held_out=True)
    later = before.head(3)[["user_id", "item_id"]].assign(rating=4)
    after = recbole_conf.load(old.update(later, "new", refit=refit).path).recommend(held_out=True)
    assert after.confidence.notna().all()
    assert after.confidence.mean() == pytest.approx(before.confidence.mean(), rel=0.15)
