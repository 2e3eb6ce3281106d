"""Folders that release 0.2.0 wrote, held against what that release answered. See format-2/make.py."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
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


@pytest.mark.parametrize("name", NAMES)
def test_a_run_gives_the_released_answers(stored, name):
    released = json.loads((stored / f"{name}.answers.json").read_text())
    found = answers_of(recbole_conf.load(stored / name), stored / f"{name}.later.csv", Path())
    for question, expected in released.items():
        if isinstance(expected, list):
            tables = (pd.DataFrame(rows) for rows in (found[question], expected))
            pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-4, obj=question)
        elif question == "audit" and isinstance(expected, dict):
            tables = (pd.DataFrame(checks).T.infer_objects() for checks in (found[question], expected))
            pd.testing.assert_frame_equal(*tables, rtol=1e-4, obj=question)
        else:
            assert found[question] == expected
