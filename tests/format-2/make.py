"""Writes runs.tar.xz: a small run of each kind on made-up rows, and what the release answered for it.

Run it with the code of commit fe8d0a9 and this folder's parent on the path, and never with later code.
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from stored_answers import answers_of
from support import DAY, START, made_up_log, made_up_rows, tiny_sequential

import recbole_conf

ARCHIVE = Path(__file__).absolute().with_name("runs.tar.xz")
COMMON = {"report": False, "show_progress": False, "data_path": "/data"}
SMALL = {"embedding_size": 4, "epochs": 8}
FORECAST = {"horizon": "7d"}


def days(log, first, last):
    return log[log.timestamp.between(START + first * DAY, START + last * DAY, inclusive="left")]


def run(name, model, rows, **settings):
    return recbole_conf.run(model, rows, config_dict=COMMON | settings | {"output_dir": name})


def forecasts():
    log = made_up_log(users=450, items=40, days=80, repeats=True).drop(columns="rating")
    new_item = pd.DataFrame({"user_id": ["u1", "newcomer"], "item_id": "new", "timestamp": START + 61 * DAY})
    first, next_days = days(log, 0, 60), pd.concat([days(log, 60, 63), new_item])
    stack = run("stack-forecast", "Stack", first, repeatable=True, candidates=20, **FORECAST)
    stack.update(next_days, "stack-updated")
    run("scratch", "UAMF", first, **SMALL | FORECAST).update(days(log, 60, 68), "uamf-updated")
    kinds = log.assign(event_type=np.where(np.arange(len(log)) % 3, "purchase", "view"))
    titles = pd.DataFrame({"item_id": [f"i{n}" for n in range(30)], "title": [f"No. {n}" for n in range(30)]})
    titles.to_csv("titles.csv", index=False)
    settings = {"event_kinds": {"purchase": "hit", "view": 0.2}, "titles": "titles.csv"}
    run("kinds-and-titles", "DAN", days(kinds, 0, 60), **settings | FORECAST)
    later = dict.fromkeys(("stack-forecast", "stack-updated", "uamf-updated"), days(log, 60, 80))
    return later | {"kinds-and-titles": days(kinds, 60, 80)}


def held_out_runs():
    rows = made_up_rows(users=450, items=50, least=10, most=20).drop(columns="timestamp")
    first, later = rows.drop(rows.index[::6]), rows.iloc[::6]
    run("refitted", "UAMF", first, refit=True, **SMALL)
    run("ratings", "CPMF", first, **SMALL).update(later.iloc[::2], "ratings-updated")
    run("scratch-too", "EASE", first).audit(later.iloc[::2], output_dir="recalibrated", recalibrate=True)
    popularity = first.item_id.value_counts().rename("score").reset_index()
    scores = first[["user_id"]].drop_duplicates().merge(popularity.head(35), how="cross")
    part = np.arange(len(first)) % 5
    tables = first[part > 1], first[part == 0], first[part == 1]
    recbole_conf.calibrate(scores, *tables, output_dir="calibrated", **COMMON)
    names = ("refitted", "ratings", "ratings-updated", "recalibrated", "calibrated")
    return dict.fromkeys(names, later.iloc[1::2])


def sequential():
    log = made_up_log(users=450, items=40, days=80)
    settings = tiny_sequential("SASRecPlus") | {"epochs": 3, "horizon": None}
    run("sequential", "SASRecPlus", days(log, 0, 60), **settings)
    return {"sequential": days(log, 60, 80)}


def without_local_paths(result_file):
    result = json.loads(result_file.read_text())
    result["sources"] = [f"/data/{Path(source).name}" for source in result["sources"]]
    result_file.write_text(json.dumps(result))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz") as archive:
        os.chdir(scratch)
        for name, later in (forecasts() | held_out_runs() | sequential()).items():
            without_local_paths(Path(name, "result.json"))
            later.to_csv(f"{name}.later.csv", index=False)
            answers = answers_of(recbole_conf.load(name), f"{name}.later.csv", Path("asked", name))
            Path(f"{name}.answers.json").write_text(json.dumps(answers))
            for path in sorted([*Path().glob(f"{name}.*"), Path(name)]):
                archive.add(path, filter=lambda member: member.replace(uname="", gname="", deep=False))
