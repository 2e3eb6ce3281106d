"""The guide's own commands, on a made-up shop."""

import json
import os
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import pandas as pd
from support import DAY, ROOT, START, made_up_log

from recbole_conf.cli import main

GUIDE = (ROOT / "docs/updates.md").read_text("utf-8")


def write_shop():
    log = made_up_log(users=400, items=60, days=77, repeats=True)
    events = pd.DataFrame(
        {
            "customer": log.user_id,
            "product": log.item_id.str.replace("i", "p20"),
            "event": (log.rating >= 3).map({True: "purchase", False: "view"}),
            "time": pd.to_datetime(log.timestamp, unit="s"),
        }
    )
    for name, first, last in (("log", 0, 70), ("day-1", 69, 71), ("week-1", 70, 77)):
        events[log.timestamp.between(START + first * DAY, START + last * DAY)].to_csv(
            f"{name}.csv", index=False
        )
    products = events[["product"]].drop_duplicates()
    products.assign(name="Teapot " + products["product"]).to_csv("products.csv", index=False)
    products[1:].to_csv("stock.txt", index=False, header=False)
    return products["product"].iloc[0]


def test_the_guide_leads_from_a_log_to_lists_an_audit_and_an_endpoint():
    sold_out = write_shop()
    *commands, serve = (shlex.split(line) for line in re.findall(r"^recbole-conf (.*)$", GUIDE, re.M))
    assert [main(command) for command in commands] == [0] * 6
    lists = pd.read_csv("lists-1.csv")
    assert len(lists) and sold_out not in set(lists.item_id) and (lists.confidence >= 0.02).all()
    assert (lists.title == "Teapot " + lists.item_id).all()
    updated = json.loads(Path("runs/day-7/result.json").read_text())
    assert [step["audit"] is None for step in updated["updates"]] == [True, False]

    command = [sys.executable, "-m", "recbole_conf", *serve[:-1], "--port=0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    ) as server:
        try:
            address = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            body = re.search(r"`(\{\"history.*\})`", GUIDE)[1].encode()
            request = urllib.request.Request(
                f"{address}/recommend", body, {"Content-Type": "application/json"}
            )
            with urllib.request.urlopen(request, timeout=60) as response:
                answer = json.load(response)
        finally:
            server.terminate()
    assert (
        answer["event"]["as_of"][:10] == updated["event"]["as_of"][:10]
        and answer["event"]["skipped_events"] == 0
        and answer["event"]["kind"] == "visit"
    )
    assert [
        0 < item["confidence"] < 1 and item["title"].startswith("Teapot") for item in answer["items"]
    ] == [True] * 10
