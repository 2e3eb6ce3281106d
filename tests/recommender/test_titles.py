"""Items' titles in lists and pages, and numbers as people read them."""

import sys

import openpyxl
import pandas as pd
import pytest
from pyarrow import parquet
from support import made_up_log, made_up_rows, write_atomic

import recbole_conf
from recbole_conf.cli import main
from recbole_conf.config.errors import UserError
from recbole_conf.data.files.writing import significant
from recbole_conf.recommender.reader import Reader
from recbole_conf.report.run_page import run_page

TITLES = {f"i{n}": f"<b>Café</b> {n}" for n in range(51)}
QUICK = {"epochs": 1, "show_progress": False, "report": False}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("titles")
    data = write_atomic(made_up_rows(), folder / "made.inter")
    lines = [
        "item_id:token\tyear:token\tmovie_title:token_seq",
        *(f"{i}\t1999\t{t}" for i, t in TITLES.items()),
    ]
    data.with_suffix(".item").write_text("\n".join(lines), "utf-8")
    return recbole_conf.run(
        "UAMF", data, config_dict=QUICK | {"report": True, "output_dir": str(folder / "run")}
    )


def test_the_item_file_names_the_lists_of_an_opened_run_and_its_page(done):
    opened = recbole_conf.load(done.path)
    lists = opened.recommend(k=3)
    assert list(lists)[-2:] == ["known", "title"] and list(lists.title) == [TITLES[i] for i in lists.item_id]
    assert list(map(opened.recommender.data.items.titles.get, ["i2", "other"])) == [TITLES["i2"], None]
    page = (done.path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;Café&lt;/b&gt;" in page and "<b>Café" not in page


def test_an_unreadable_item_file_stops_nothing_and_titles_change_no_figure(done, run, data, caplog):
    data.with_suffix(".item").write_bytes(bytes(range(256)))
    plain = run(epochs=1)
    assert "Lists will have no titles" in caplog.text and plain.metrics == done.metrics
    pd.testing.assert_frame_equal(plain.recommend(), done.recommend().drop(columns="title"))
    with pytest.raises(UserError, match="Cannot read"):
        run(titles="gone.csv")


def test_a_log_gives_its_commonest_descriptions_and_an_update_adds_to_them(tmp_path):
    log = made_up_log().assign(Description=lambda rows: "The " + rows.item_id)
    log.loc[log.item_id.eq(usual := log.item_id.mode()[0]).idxmax(), "Description"] = "damaged"
    log.to_csv(path := tmp_path / "log.csv", index=False)
    old = recbole_conf.run("UAMF", path, config_dict=QUICK | {"titles": path, "horizon": "10d"})
    assert old.recommender.data.items.titles[usual] == f"The {usual}"
    log.tail(1).assign(item_id="new", Description="Novel").to_csv(more := tmp_path / "more.csv", index=False)
    assert main(["update", str(old.path), f"--events={more}", f"--titles={more}", "--output_dir=next"]) == 0
    assert recbole_conf.load("next").recommender.data.items.titles == {
        **old.recommender.data.items.titles,
        "new": "Novel",
    }


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\r\ni1,"Fly, The",Horror\r\ni2,,Drama\r\n',
        "Our range\n\nProduct Name;SKU\nFly, The;i1\n",
        "id\ttitle\ni1\tFly, The\n",
        "item_id\tTitel\ni1\tFly, The\n",
        "i1::Fly, The::Horror\n",
    ],
)
def test_given_titles_are_laid_over_the_runs(done, tmp_path, text):
    (path := tmp_path / "names.csv").write_text(text, "utf-16")
    for source in (path, {"i1": "Fly, The"}, pd.DataFrame({"item_id": ["i1"], "name": ["Fly, The"]})):
        assert Reader(done.recommender).titles(source) == TITLES | {"i1": "Fly, The"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"x": "y"}, "no title for any item"),
        (made_up_rows(), "no column of titles"),
        (["a"], "not list"),
        (pd.DataFrame({"item_id": ["i1"], "price": [1.5]}), "no column of titles"),
    ],
)
def test_titles_that_name_nothing_are_refused(done, source, cause):
    with pytest.raises(UserError, match=cause):
        done.recommend(titles=source)


def test_titles_stay_text_in_files(done, tmp_path):
    pd.DataFrame({"item_id": list(TITLES), "title": "=1+1"}).to_csv("names.csv", index=False)
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        assert (
            main(["recommend", str(done.path), "--users=u1", "--titles=names.csv", f"--output={name}"]) == 0
        )
    assert set(pd.read_csv("out.csv").title) == {"'=1+1"}
    cell = openpyxl.load_workbook("out.xlsx").active["H2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert parquet.read_table("out.parquet")["title"].to_pylist() == ["=1+1"] * 10
    assert main(["recommend", str(done.path), "--titles=names.csv", "--output=names.csv"]) == 2


def test_a_terminal_gets_round_numbers_and_no_control_characters(done, capsys, monkeypatch):
    pd.DataFrame({"item_id": list(TITLES), "title": "a\x1b[2J\nb\u202e"}).to_parquet("names.parquet")
    command = ["recommend", str(done.path), "--users=u1", "--k=1", "--held_out", "--titles=names.parquet"]
    main(command)
    exact = capsys.readouterr().out.split("\n")[1].split("\t")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(command)
    shown = capsys.readouterr().out.split("\n")[1].split("\t")
    assert shown[:3] == exact[:3] and shown[6:] == ["True", r"a\x1b[2J\nb\u202e"]
    assert [float(cell) for cell in shown[3:6]] == [float(f"{float(cell):.4g}") for cell in exact[3:6]]
    assert len(exact[5]) > len(shown[5])


def test_tiny_confidences_keep_their_digits(done):
    assert [significant(x, 3) for x in (0, 0.5, 0.09999, -12345.6)] == ["0", "0.500", "0.100", "-12346"]
    row = {"user_id": "u1", "item_id": "i1", "confidence": 0.00004321, "raw_confidence": 0.5, "hit": 0}
    assert "<td>0.0000432</td>" in run_page(done.result, done.curves, pd.DataFrame([row]), {})
