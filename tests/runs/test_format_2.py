"""Folders that release 0.2.0 wrote, held against what that release answered. See format-2/make.py."""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from scipy.special import expit, logit
from stored_answers import answers_of
from support import ROOT

import recbole_conf

NAMES = [
    "stack-forecast",
    "stack-updated",
    "uamf-updated",
    "kinds-and-titles",
    "refitted",
    "ratings",
    "ratings-updated",
    "recalibrated",
    "calibrated",
    "sequential",
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    with tarfile.open(ROOT / "tests/format-2/runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def at_level_of(ours, theirs):
    """An update follows the log more closely than that release's did: by one factor, for the odds of scored lists."""
    log_odds, is_scored = logit(ours.confidence), ours.score.notna()
    shift = (logit(theirs.confidence) - log_odds)[is_scored].median()
    assert abs(shift) < 0.25
    return ours.assign(confidence=expit(log_odds + shift * is_scored))


@pytest.mark.parametrize("name", NAMES[:4])
def test_a_stored_forecast_refuses_visits_with_the_remedy(stored, name):
    with pytest.raises(recbole_conf.UserError, match="Make a new run, with a visit_length"):
        recbole_conf.load(stored / name).recommend(at_visit=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_gives_the_released_answers(stored, name):
    released = json.loads((stored / f"{name}.answers.json").read_text())
    run = recbole_conf.load(stored / name)
    found = answers_of(run, stored / f"{name}.later.csv", Path())
    for question, expected in released.items():
        if isinstance(expected, list):
            ours, theirs = (pd.DataFrame(rows) for rows in (found[question], expected))
            if question == "update" and run.result["event"]["kind"] == "forecast":
                ours = at_level_of(ours, theirs)
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3, atol=1e-4, obj=question)
        elif question == "audit" and isinstance(expected, dict):
            tables = (pd.DataFrame(checks).T.infer_objects() for checks in (found[question], expected))
            pd.testing.assert_frame_equal(*tables, rtol=1e-4, obj=question)
        elif isinstance(expected, str):  # a refusal may name models that RecBole 1.2.0 lacks
            assert re.sub(r"\w+CPR, ", "", found[question]) == re.sub(r"\w+CPR, ", "", expected)
        else:
            assert found[question] == expected
