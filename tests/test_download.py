import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import split_of

from recbole_conf import UserError
from recbole_conf.backend import locate


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def server(data, monkeypatch):
    """Stands in for RecBole's host. Yields the paths that were asked for."""
    good = zipped({"Some/Some.inter": data.read_text(), "../../out.item": "item_id:token\n", "x.exe": ""})
    bodies = {"page": b"<html>", "empty": zipped({"README": ""})}
    asked, finished = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:-4]
            asked.append(name)
            body = bodies.get(name, good)
            self.send_response(404 if name == "absent" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if name in ("cut", "stalled") else body)
            if name == "stalled":
                finished.wait(10)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        names = ("good", "cut", "stalled", "absent", *bodies)
        urls = {name: f"http://127.0.0.1:{http.server_port}/{name}.zip" for name in names}
        monkeypatch.setattr(locate, "known_urls", lambda: urls)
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


def test_recboles_list_is_read():
    assert locate.known_urls()["ml-1m"].endswith("/ml-1m.zip")
