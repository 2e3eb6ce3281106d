"""The manual's commands and Python examples run, on small data. Each page's run in order, in one folder.

The examples of extending.md, plugin.md and updates.md are run by the tests of those features.
"""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DAY, ROOT, START, made_up_log, made_up_rows, write_atomic

import recbole_conf
from recbole_conf.cli import main

NEEDS_MORE = re.compile(r"recbole-conf (serve|benchmark)|import AlternatingLeastSquares|weekly\.csv")


def examples(page):
    """Each as its kind and its text. Those that start a server or a suite, or need another package, are left out."""
    blocks = re.findall(r"^```(python|sh|bash)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    for kind, text in blocks:
        commands = re.findall(r"^(?:recbole-conf|python run_recbole_conf\.py) .*", text, re.M)
        yield from (
            (kind, one) for one in ([text] if kind == "python" else commands) if not NEEDS_MORE.search(one)
        )


@pytest.fixture
def files():
    """Those that the manual names, and small stand-ins for the public datasets."""
    shutil.copytree(ROOT / "dataset/example", "dataset/example")
    rows = made_up_rows(users=40, items=40)
    for name in ("ml-100k", "ml-1m", "ml-1m-timed"):
        write_atomic(rows, Path("dataset", name, f"{name}.inter"))
    log = made_up_log(users=200, items=40, days=80).replace(
        {"u1": "ann", "u2": "bo", "i1": "alien", "i2": "up"}
    )
    known = log[log.timestamp < START + 70 * DAY]
    part = np.random.default_rng(0).choice(["train", "valid", "test"], len(log), p=[0.8, 0.1, 0.1])
    scores = pd.merge(
        log.user_id.drop_duplicates(), log.item_id.value_counts().rename("score").reset_index(), "cross"
    )
    tables = {"events": known, "log": known, "later": log, "scores": scores, **dict(list(log.groupby(part)))}
    for name, table in (tables | dict.fromkeys(("pairs", "fresh", "visits"), known.tail(20))).items():
        table.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    "pages",
    [
        ["README.md"],
        ["docs/forecasts.md", "docs/serving.md", "docs/run-folder.md"],
        ["docs/calibrate.md"],
        ["docs/stack.md"],
        ["docs/sequential.md"],
    ],
    ids=lambda pages: pages[0],
)
def test_the_examples_run(files, pages):
    names, found = {"recbole_conf": recbole_conf}, [one for page in pages for one in examples(page)]
    assert found
    for kind, text in found:
        if kind == "python":
            exec(text, names)
        else:
            words = shlex.split(text.replace("python run_recbole_conf.py", "recbole-conf run"), comments=True)
            assert main(words[1:]) == 0, text
    assert list(Path().rglob("result.json"))
