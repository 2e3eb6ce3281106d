"""A real server on 127.0.0.1, held against the commands."""

import http.client
import io
import json
import logging
import queue
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from support import DAY, START, made_up_log, made_up_rows

import recbole_conf
from recbole_conf.cli import main, serving_commands
from recbole_conf.config.errors import UserError
from recbole_conf.server import connections, listening, schemas
from recbole_conf.server.endpoints import application
from recbole_conf.server.guard import TOKEN_VARIABLE, require_token
from recbole_conf.server.newest_run import NewestRun

TOKEN = "a-token-for-the-tests"
EVENTS = [
    {"item_id": f"i{n}", "rating": 1 + n % 5, "timestamp": START + (94 + n) * DAY} for n in (*range(9), 99)
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, log, rows = tmp_path_factory.mktemp("runs"), made_up_log(), made_up_rows()
    kinds = log.drop(columns="rating").assign(event_type=np.where(log.rating > 2, "buy", "view"))
    numbered = rows.assign(user_id=rows.user_id.str[1:], item_id=rows.item_id.str[1:])
    recipes = {
        "forecast": ("UAMF", log, {"val_interval": {"rating": "[2,inf)"}}),
        "kinds": ("DAN", kinds, {"event_kinds": {"buy": "hit", "view": 0.3, "scroll": 0}}),
        "ratings": ("CPMF", numbered, {"horizon": "none"}),
    }
    for name, (model, frame, more) in recipes.items():
        quick = {"epochs": 2, "show_progress": False, "report": False, "output_dir": str(folder / name)}
        recbole_conf.run(model, frame, config_dict=quick | more)
    return folder


@contextmanager
def serving(path, token=None, **options):
    """Gives a function that asks the server."""
    run = NewestRun(path, partial(listening.warm_answers, **options))
    server = listening.http_server(application(run, token))
    with listening.listener("127.0.0.1", 0) as bound, run.watching(0.02):
        port, thread = bound.getsockname()[1], threading.Thread(target=server.run, args=([bound],))
        thread.start()
        try:
            yield partial(request, port)
        finally:
            server.should_exit = True
            thread.join()


def request(port, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json"} | headers
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, (bytes.decode if path == "/docs" else json.loads)(response.read())


@pytest.fixture(scope="module")
def servers(runs):
    with (
        serving(runs / "forecast") as forecast,
        serving(runs / "kinds") as kinds,
        serving(runs / "ratings") as ratings,
    ):
        yield {"forecast": forecast, "kinds": kinds, "ratings": ratings}


def printed(command, run, *flags, **files):
    """The command's table. Each of `files` is ids, or rows."""
    for name, rows in files.items():
        text = pd.DataFrame(rows).to_csv(index=False) if isinstance(rows[0], dict) else "\n".join(rows)
        Path(f"{name}.csv").write_text(text)
    with redirect_stdout(io.TextIOWrapper(output := io.BytesIO())):
        assert main([command, str(run), *flags, *(f"--{name}={name}.csv" for name in files)]) == 0
        return pd.read_csv(io.BytesIO(output.getvalue()), sep="\t", dtype={"user_id": str, "item_id": str})


def agree(records, table):
    def is_same(got, wanted):
        if isinstance(got, float):
            return got == pytest.approx(wanted, rel=1e-4, abs=1e-6)
        return pd.isna(wanted) if got is None else got == wanted

    return len(records) == len(table) > 0 and all(
        is_same(got, wanted)
        for name in records[0]
        for got, wanted in zip((record[name] for record in records), table[name], strict=True)
    )


def of_user(user, events):
    return [{"user_id": user} | event for event in events]


def test_concurrent_lists_are_the_commands(runs, servers):
    users = [*(f"u{n}" for n in range(40)), "stranger"]
    filters = {"items": [f"i{n}" for n in range(5, 70)], "exclude": ["i7", "i8"]}
    table = printed("recommend", runs / "forecast", f"--users={','.join(users)}", "--k=7", **filters)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda user: servers["forecast"]("/recommend", {"user": user, "k": 7} | filters), users
        )
    for user, (_, answer) in zip(users, answers, strict=True):
        assert agree(answer["items"], table[table.user_id == user])
    assert "most popular items" in answer["event"]["sentence"]


def test_a_threshold_cuts_the_list(servers):
    ask = partial(servers["forecast"], "/recommend")
    whole = ask({"user": "u1"})[1]["items"]
    level = sorted(item["confidence"] for item in whole)[5]
    kept = [item for item in whole if item["confidence"] >= level]
    assert ask({"user": "u1", "min_confidence": level})[1]["items"] == kept
    assert ask({"user": "u1", "items": []})[1]["items"] == []


@pytest.mark.parametrize("user", ["u3", None])
def test_a_history_gives_the_commands_list_and_its_own_event(runs, servers, user):
    table = printed("recommend", runs / "forecast", history=of_user(user or "new", EVENTS))
    dated = [
        event | {"timestamp": pd.Timestamp(event["timestamp"], unit="s").isoformat()} for event in EVENTS
    ]
    for history in (EVENTS, dated, EVENTS[:4] + dated[4:]):
        answer = servers["forecast"]("/recommend", {"user": user, "history": history})[1]
        assert agree(answer["items"], table)
        event = answer["event"]
        assert (event["as_of"], event["skipped_events"], event["horizon_passed"]) == ("2024-02-25", 1, True)


@pytest.mark.parametrize(
    ("events", "words"), [([], "their next visit"), (EVENTS[:9], "the rest of the visit")]
)
def test_a_visits_list_is_the_commands(runs, servers, events, words):
    _, answer = servers["forecast"]("/recommend", {"user": "u1", "history": events, "at_visit": True})
    files = {"history": of_user("u1", events)} if events else {}
    agree(answer["items"], printed("recommend", runs / "forecast", "--users=u1", "--at_visit", **files))
    assert answer["event"]["kind"] == "visit" and words in answer["event"]["sentence"]
    status, refusal = servers["ratings"]("/recommend", {"user": "1", "at_visit": True})
    assert status == 422 and "--horizon" in refusal["detail"]


def test_a_run_that_failed_its_test_is_not_served_without_a_word(runs, tmp_path):
    shutil.copytree(runs / "kinds", tmp_path / "failed")
    result = json.loads((tmp_path / "failed/result.json").read_text())
    result["verdict"]["lists"]["verdict"] = "overstated"
    (tmp_path / "failed/result.json").write_text(json.dumps(result))
    with serving(tmp_path / "failed") as ask:
        assert ask("/health")[1]["verdict"]["lists"] == "overstated"
        assert "failed its test" in ask("/recommend", {"user": "u1"})[1]["event"]["sentence"]


def test_kinds_are_weighed_as_by_the_command(runs, servers):
    history = [{"item_id": f"i{n}", "kind": ("buy", "View", "scroll")[n % 3]} for n in range(12)]
    rows = [{"user_id": "new", "item_id": one["item_id"], "event_type": one["kind"]} for one in history]
    ask = partial(servers["kinds"], "/recommend")
    assert agree(ask({"history": history})[1]["items"], printed("recommend", runs / "kinds", history=rows))
    assert "needs a kind" in ask({"history": [{"item_id": "i1"}]})[1]["detail"]
    assert "Did you mean 'view'" in ask({"history": [{"item_id": "i1", "kind": "veiw"}]})[1]["detail"]


@pytest.mark.parametrize(
    ("name", "user", "item"), [("forecast", "u{}".format, "i{}".format), ("ratings", int, int)]
)
def test_predictions_are_the_commands(runs, servers, name, user, item):
    pairs = [{"user_id": user(u), "item_id": item(i)} for u in (1, 2, 900, 901) for i in (20, 30, 900)]
    history = of_user(user(900), [event | {"item_id": item(n)} for n, event in enumerate(EVENTS)])
    for body in ({"pairs": pairs}, {"pairs": pairs, "history": history}):
        answer, table = servers[name]("/predict", body)[1], printed("predict", runs / name, **body)
        assert list(answer["predictions"][0]) == list(table) and agree(answer["predictions"], table)
    assert answer["event"]["kind"] == ("rating" if name == "ratings" else "forecast")


def test_a_held_out_run_of_timed_data_states_its_figure_only_if_asked(runs, servers):
    answer = servers["ratings"]("/recommend", {"user": 1})[1]
    assert {item["confidence"] for item in answer["items"]} == {None}
    assert "--held_out" in answer["event"]["sentence"]
    status, refusal = servers["ratings"]("/recommend", {"user": 1, "min_confidence": 0.01})
    assert status == 422 and "--horizon" in refusal["detail"]
    with serving(runs / "ratings", held_out=True) as ask:
        items = ask("/recommend", {"user": 1.0})[1]["items"]
    assert agree(items, printed("recommend", runs / "ratings", "--users=1", "--held_out"))


def one_event(**values):
    return {"history": [{"item_id": "i1", "rating": 4} | values]}


BAD_BODIES = [
    (b'{"min_confidence": NaN}', 400, "not valid JSON"),
    (b'{"user": "\\ud800"}', 400, "not valid JSON"),
    (b'{"user": "\xff"}', 400, "not valid JSON"),
    (b"[" * 100_000, 400, "recursion"),
    (b'{"user": ' + b"9" * 5000 + b"}", 400, "out of range"),
    (b'{"user": 1e999}', 422, "user: must be finite"),
    (b"", 422, "body"),
    (b"[]", 422, "body"),
    (b" " * (schemas.MOST_BYTES + 1), 413, "at most"),
    ([b" " * 1024] * 1025, 413, "at most"),  # a list is sent in chunks
    ({"user": True}, 422, "a string or a number"),
    ({"user": " "}, 422, "1 to 256"),
    ({"usr": "u1"}, 422, "usr"),
    ({"k": 10**400}, 422, "1000"),
    ({"items": [1] * (schemas.MOST_ITEMS + 1)}, 422, "at most 50000"),
    ({"history": [{"item_id": 1}] * (schemas.MOST_EVENTS + 1)}, 422, "at most 5000"),
    (one_event(rating=10**400), 422, "history.0.rating"),
    (one_event(rating=None), 422, "keeps events by their rating"),
    (one_event(timestamp=10**400), 422, "history.0.timestamp"),
    (one_event(timestamp="31/01/2024"), 422, "ISO date"),
    (one_event(timestamp=5), 422, "not dates"),
    ({"k": 0}, 422, "k: "),
    ({"history": [*EVENTS, EVENTS[0] | {"timestamp": 1e19}]}, 422, "year 9999"),
    (one_event(kind="buy"), 422, "no event_kinds"),
    ({"history": [*EVENTS, EVENTS[0] | {"timestamp": START * 1000}]}, 422, "mix seconds and milliseconds"),
]


@pytest.mark.parametrize(("body", "status", "cause"), BAD_BODIES, ids=range(len(BAD_BODIES)))
def test_bad_input_is_refused_with_its_cause(servers, body, status, cause):
    got, refusal = servers["forecast"]("/recommend", body)
    assert got == status and cause in refusal["detail"]


def test_json_may_come_in_chunks_but_must_be_called_json(servers):
    ask = partial(servers["forecast"], "/recommend")
    assert ask([b'{"user"', b': "u1"}']) == ask({"user": "u1"})
    assert ask({}, **{"Content-Type": "text/plain"})[0] == 415


@pytest.mark.parametrize("name", ["forecast", "kinds", "ratings"])
@pytest.mark.parametrize("path", ["/recommend", "/predict"])
def test_answers_to_requests_drawn_from_the_schema_follow_it(servers, name, path):
    schema = servers[name]("/openapi.json")[1]
    operation = schema["paths"][path]["post"]

    def schema_of(part):
        return part["content"]["application/json"]["schema"] | {"components": schema["components"]}

    # Ids drawn from the schema are all unknown, and would never reach the model.
    ids = st.integers(0, 9).map(str if name == "ratings" else "i{}".format)
    extremes = st.sampled_from([-1e9, 0, 2, 5, 1e9] if name == "forecast" else [None, 1, 5])
    times = st.sampled_from([None, START, 1e19, -1e19, "0001-01-01T00:00+23:00", "9999-12-31"])
    event = {"item_id": ids, "timestamp": times} | ({"user_id": st.just("1")} if path == "/predict" else {})
    event |= {"kind": st.sampled_from(["buy", "view", "scroll"])} if name == "kinds" else {"rating": extremes}
    known = {"history": st.lists(st.fixed_dictionaries(event), max_size=7)}
    known |= (
        {"pairs": st.just([{"user_id": 1, "item_id": i} for i in (3, "i3")])} if path == "/predict" else {}
    )

    @settings(
        max_examples=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(from_schema(schema_of(operation["requestBody"])), st.fixed_dictionaries(known))
    def check(drawn, of_known_items):
        for body in (drawn, of_known_items):
            status, answer = servers[name](path, body)
            assert status in (200, 422)
            jsonschema.validate(answer, schema_of(operation["responses"][str(status)]))

    check()


def test_the_page_is_whole_without_another_host(servers):
    page = servers["forecast"]("/docs")[1]
    assert "POST /recommend" in page and "min_confidence" in page and "up to 5000" in page
    assert not re.search(r"//|<script|<link|src=", page)


@pytest.mark.parametrize("way", ["link", "replaced", "folder"])
def test_a_newer_run_is_taken_up_without_dropping_a_request(runs, tmp_path, way):
    path = tmp_path / "served"
    old, new = (printed("recommend", runs / name, "--users=u1") for name in ("forecast", "kinds"))
    if way == "link":
        path.symlink_to(runs / "forecast")
        (tmp_path / "next").symlink_to(runs / "kinds")
    else:
        shutil.copytree(runs / "forecast", path / "monday" if way == "folder" else path)
        shutil.copytree(runs / "kinds", path / ".next" if way == "folder" else tmp_path / "next")

    def ask_until_new():
        deadline = time.monotonic() + 60
        while not agree(items := ask("/recommend", {"user": "u1"})[1]["items"], new):
            assert agree(items, old) and time.monotonic() < deadline

    with serving(path) as ask, ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(ask_until_new) for _ in range(3)]
        assert ask("/health")[1]["model"] == "UAMF"
        if way == "replaced":
            path.rename(tmp_path / "old")
        (path / ".next").rename(path / "friday") if way == "folder" else (tmp_path / "next").replace(path)
        for client in clients:
            client.result()
        assert ask("/health")[1]["model"] == "DAN"


def test_a_damaged_run_is_logged_once_and_taken_up_when_it_is_whole(runs, tmp_path, caplog):
    shutil.copytree(runs / "forecast", tmp_path / "old")
    run = NewestRun(tmp_path, listening.warm_answers)
    shutil.copytree(runs / "kinds", tmp_path / "new")
    for part in (b"", b"", b"more"):
        (tmp_path / "new/model.safetensors").write_bytes(part)
        run.refresh()
    assert run.answers.health().model == "UAMF"
    [error] = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert "is damaged" in error
    with pytest.raises(UserError, match="The latest run"):
        NewestRun(tmp_path, listening.warm_answers)
    shutil.copy(runs / "kinds/model.safetensors", tmp_path / "new")
    run.refresh()
    assert run.answers.health().model == "DAN"


def test_the_latest_run_is_by_its_own_record_and_none_before_it_comes_back(runs, tmp_path):
    shutil.copytree(runs / "kinds", tmp_path / "a")
    shutil.copytree(
        runs / "forecast", tmp_path / "b", copy_function=shutil.copyfile
    )  # older, with newer files
    run = NewestRun(tmp_path, listening.warm_answers)
    assert run.answers.health().model == "DAN"
    shutil.rmtree(tmp_path / "a")
    run.refresh()
    assert run.answers.health().model == "DAN"


def test_long_headers_and_stalled_clients_are_cut_off(runs, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_FOR_A_REQUEST", 0.5)
    with serving(runs / "kinds", TOKEN) as ask:
        start = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\n"
        for sent, answer in ((start + b"X: " + b"x" * 2**16, b"HTTP/1.1 400"), (start, b""), (b"", b"")):
            with socket.create_connection(("127.0.0.1", ask.args[0]), timeout=20) as client:
                client.sendall(sent)
                assert client.recv(12) == answer
        many = {"user": "u1", "exclude": [f"item-{n}" for n in range(20_000)]}
        assert ask("/recommend", many, Authorization=f"Bearer {TOKEN}", X="x" * 60_000)[0] == 200


def test_without_a_token_only_a_local_host_header_is_answered(servers):
    for host, status in {"localhost:80": 200, "shop.test": 403, "127.0.0.1.shop.test": 403, "": 403}.items():
        assert servers["forecast"]("/recommend", {}, Host=host)[0] == status


def test_another_address_is_refused_before_anything_is_bound(runs, monkeypatch, capsys):
    monkeypatch.setattr(listening, "listener", listener := mock.Mock(side_effect=AssertionError))
    monkeypatch.setenv(TOKEN_VARIABLE, "")
    assert main(["serve", str(runs / "forecast"), "--host=shop.test"]) == 2
    assert TOKEN_VARIABLE in capsys.readouterr().err and not listener.called
    require_token("shop.test", TOKEN)
    with pytest.raises(UserError, match="16 or more"):
        require_token("127.0.0.1", "short")


def test_what_stops_it_from_starting_is_said(tmp_path, monkeypatch, capsys):
    with listening.listener("127.0.0.1", 0) as taken, pytest.raises(UserError, match="Cannot listen"):
        listening.listener(*taken.getsockname())
    assert main(["serve", str(tmp_path)]) == 2 and "neither a finished run" in capsys.readouterr().err
    monkeypatch.setattr(serving_commands, "find_spec", lambda name: None)
    assert main(["serve", str(tmp_path)]) == 2 and "fastapi uvicorn" in capsys.readouterr().err


def test_the_command_asks_for_its_token_and_logs_no_secret(runs, monkeypatch, caplog):
    started, http_server, body = queue.Queue(), listening.http_server, {"user": "a-private-id"}

    def noted_server(app):
        started.put(server := http_server(app))
        return server

    monkeypatch.setattr(listening, "http_server", noted_server)
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with caplog.at_level(logging.DEBUG), ThreadPoolExecutor(1) as pool:
        status = pool.submit(main, ["serve", str(runs / "kinds"), "--port=0"])
        server = started.get(timeout=60)
        try:
            while not (address := re.search(r"http://127.0.0.1:(\d+)", caplog.text)):
                assert not status.done()
                time.sleep(0.01)
            ask = partial(request, int(address[1]))
            assert set(ask("/health")[1]) == {"status", "model", "run", "as_of", "horizon_passed", "verdict"}
            for header in ("", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"):
                assert ask("/recommend", body, Authorization=header)[0] == 401
            assert ask("/recommend", body, Authorization=f"Bearer {TOKEN}", Host="shop.test")[0] == 200
            assert ask("/predict", body, Authorization=f"Bearer {TOKEN}")[0] == 422
        finally:
            server.should_exit = True
    assert status.result() == 0 and TOKEN not in caplog.text and "a-private-id" not in caplog.text
