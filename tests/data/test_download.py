import hashlib
import io
import os
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import pytest
from support import dataset_of, setup_of, split_of

from recbole_conf import UserError
from recbole_conf.data import locate
from recbole_conf.data.locate import RELEASES
from recbole_conf.suites.jobs import jobs_of
from recbole_conf.suites.suite import read_suite


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def as_grouplens(rows):
    """The rows in the layouts of three releases."""
    rows = rows.assign(user_id=rows.user_id.str[1:], item_id=rows.item_id.str[1:])
    ratings = "".join(f"{u}::{i}::{r:g}::{t}\n" for u, i, r, t in rows.itertuples(index=False))
    movie = "1::Misérables, Les (1995)::Drama|Musical\n"
    header = ["userId", "movieId", "rating", "timestamp"]
    return {
        "ml-1m": zipped(
            {
                "ml-1m/README": "",
                "ml-1m/movies.dat": movie.encode("latin-1"),
                "ml-1m/ratings.dat": ratings,
                "ml-1m/users.dat": "1::F::1::10::48067\n",
            }
        ),
        "ml-10m": zipped({"ml-10M100K/movies.dat": movie, "ml-10M100K/ratings.dat": ratings}),
        "ml-20m": zipped(
            {
                "ml-20m/movies.csv": 'movieId,title,genres\r\n1,"Misérables, Les (1995)",Drama|Musical\r\n',
                "ml-20m/ratings.csv": rows.to_csv(index=False, header=header, lineterminator="\r\n"),
            }
        ),
    }


@pytest.fixture
def server(data, rows, monkeypatch):
    """Stands in for RecBole's host and for GroupLens's. Yields the paths that were asked for."""
    good = zipped({"Some/Some.inter": data.read_text(), "../../out.item": "item_id:token\n", "x.exe": ""})
    bodies = {"page": b"<html>", "empty": zipped({"README": ""})} | as_grouplens(rows)
    asked, finished = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:-4]
            asked.append(name)
            body = bodies.get(name, good)
            is_busy = name == "busy" and asked.count(name) < 3
            self.send_response(404 if name == "absent" else 503 if is_busy else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if name in ("cut", "stalled") else body)
            if name == "stalled":
                finished.wait(10)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        names = ("good", "busy", "cut", "stalled", "absent", *bodies)
        urls = {name: f"http://127.0.0.1:{http.server_port}/{name}.zip" for name in names}
        monkeypatch.setattr(locate, "_PAUSES", (0, 0))
        monkeypatch.setattr(locate, "known_urls", lambda: urls)
        for name in RELEASES.keys() & bodies.keys():
            stand_in = replace(RELEASES[name], url=urls[name], md5=hashlib.md5(bodies[name]).hexdigest())
            monkeypatch.setitem(RELEASES, name, stand_in)
        yield asked
        finished.set()
        http.shutdown()


def test_a_known_name_is_fetched_once_and_stays_in_its_folder(server, rows, capsys, tmp_path):
    for _ in range(2):
        split = split_of("good")
        assert len(split.train) + len(split.valid) + len(split.test) == len(rows)
    assert server == ["good"]
    assert "100%" in capsys.readouterr().err
    assert sorted(path.name for path in Path("dataset").rglob("*")) == ["good", "good.inter", "good.item"]
    assert not list(tmp_path.rglob("out.item"))


@pytest.mark.parametrize("name", ["cut", "stalled", "absent", "page", "empty"])
def test_a_failed_download_leaves_nothing_and_says_where_the_files_go(server, name):
    with pytest.raises(UserError, match=f"Put the atomic files in .*{name}, so that it holds {name}.inter"):
        split_of(name, download_timeout=0.3)
    assert not list(Path("dataset").iterdir())


def test_a_download_is_tried_again_unless_the_file_is_not_there(server):
    assert len(split_of("busy").train)
    with pytest.raises(UserError, match="404"):
        split_of("absent")
    assert server == ["busy"] * 3 + ["absent"]


def test_movielens_comes_from_its_publisher_and_the_rest_from_recboles_list():
    urls = locate.known_urls()
    assert urls["ml-1m"] == "https://files.grouplens.org/datasets/movielens/ml-1m.zip"
    assert "recbole" in urls["epinions"]


@pytest.mark.parametrize("name", ["ml-1m", "ml-10m", "ml-20m"])
def test_a_release_of_movielens_becomes_atomic_files(server, rows, name):
    parts = split_of(name).parts.values()
    found = sorted(pair for part in parts for pair in zip(part.times, part.ratings, strict=True))
    assert found == sorted(zip(rows.timestamp, rows.rating, strict=True))

    def tokens(kind, field):
        return list(dataset_of(name, load_col={kind: [f"{kind}_id", field]}).field2id_token[field][1:])

    assert tokens("item", "movie_title") == ["Misérables,", "Les"]
    assert tokens("item", "release_year") == ["1995"]
    assert tokens("item", "genre") == ["Drama", "Musical"]
    assert name != "ml-1m" or tokens("user", "gender") == ["F"]
    assert server == [name]


@pytest.mark.parametrize("served", ["ml-1m", "good"])
def test_a_release_with_another_checksum_is_refused(server, monkeypatch, served):
    urls = locate.known_urls()
    urls["ml-1m"] = urls[served]
    monkeypatch.setitem(RELEASES, "ml-1m", replace(RELEASES["ml-1m"], url=urls[served], md5="0" * 32))
    with pytest.raises(UserError, match="its MD5 is"):
        split_of("ml-1m")
    assert not list(Path("dataset").iterdir())


def test_download_url_names_a_copy_of_a_release_or_a_zip_of_atomic_files(server, tmp_path):
    (copy := tmp_path / "ml-1m.zip").write_bytes(urlopen(RELEASES["ml-1m"].url).read())
    assert len(split_of("ml-1m", download_url=copy.as_uri()).train)
    assert len(split_of("ml-10m", download_url=locate.known_urls()["good"]).train)
    assert server == ["ml-1m", "good"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.xlsx", "a.xz", "a.bz2", "A.CSV"])
def test_a_missing_file_is_not_taken_for_a_name(name):
    with pytest.raises(UserError, match="There is no dataset file at"):
        split_of(name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_a_dataset_but_not_for_a_suite(tmp_path):
    os.mkfifo(pipe := tmp_path / "rows")
    assert locate.locate(setup_of(pipe).settings).interaction_files(None) == [pipe]
    Path("suite.yaml").write_text(f"datasets: [{pipe}]\nmodels: [Pop]")
    with pytest.raises(UserError, match="can be read only once"):
        jobs_of(read_suite("suite.yaml"), tmp_path / "out")
