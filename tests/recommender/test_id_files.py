"""The files of `--items` and `--exclude`, as people save them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import made_up_rows

import recbole_conf
from recbole_conf.cli import main
from recbole_conf.config.errors import UserError
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.item_table import read_item_ids
from recbole_conf.recommender.reader import Reader

IDS = ["i1", "i2", "i3"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    settings = {"epochs": 1, "show_progress": False, "report": False}
    settings["output_dir"] = str(tmp_path_factory.mktemp("ids") / "run")
    return recbole_conf.run("UAMF", made_up_rows(), config_dict=settings)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "ids.csv").write_bytes(text.encode(encoding))
        return path

    return save


def allowed(done, source):
    return sorted(done.recommender.data.items.ids[Reader(done.recommender).allowed(source, None)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "i1\ni2\ni3",
        "i1\r\n\r\n i2 \r\ni3\r\n\r\n",
        "i1\ri2\ri3\r",
        '"i1"\n"i2"\n""\n"i3"\n',
        "i1,,\n,,\ni2,,\ni3,,\n",
        "item_id\ni1\ni2\ni3\n",
        "item_id:token\ni1\ni2\ni3\n",
        "id\ni1\ni2\ni3\n",
        'Stock list\n\nname;SKU;left\n"a;b";i1;3\n;;\nc;i2;4\nd;i3;5\n',
        ",item_id\n0,i1\n1,i2\n2,i3\n",
        "id,product\ni1,Tea\ni2,Jam\ni3,Rye\n",
        "id,product\n1,i1\n2,i2\n3,i3\n",
        '{"item_id": "i1"}\n{"item_id": "i2"}\n{"item_id": "i3"}\n',
    ],
)
def test_untidy_text_gives_the_same_items(done, saved, text, encoding, caplog):
    assert allowed(done, saved(text, encoding)) == IDS and not caplog.text


def test_workbooks_parquet_frames_and_pipes(done, tmp_path):
    frame = pd.DataFrame({"left": [1, 2, 3], "Product ID": IDS})
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    frame[["Product ID"]].to_excel(tmp_path / "bare.xlsx", index=False, header=False)
    frame.to_parquet(tmp_path / "table.parquet")
    for source in (frame, *(tmp_path / name for name in ("table.xlsx", "bare.xlsx", "table.parquet"))):
        assert allowed(done, source) == IDS
    if Path("/dev/fd").is_dir():
        reader, writer = os.pipe()
        os.write(writer, b"i1\ni2\ni3\n")
        os.close(writer)
        assert allowed(done, f"/dev/fd/{reader}") == IDS
        os.close(reader)


def test_ids_may_look_like_headers_and_hold_commas(done, saved):
    ids = ["Book", "Fly, The", "007", "NA"]
    items, settings = Catalogue.padded(np.array(ids)), FileForm.of(done.recommender.settings.flat())
    for text in (
        "Book\nFly, The\n007\nNA\n",
        'Book\n"Fly, The"\n007\nNA\n',
        "item\nBook\nFly, The\n007\nNA\n",
    ):
        assert read_item_ids(saved(text), settings, items) == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user_id,item_id\nu1,i1\n", "column of users, 'user_id'"),
        ("Customer ID\nu1\n", "column of users"),
        ("u1,i1\nu2,i2\n", "line 1 has several values"),
        ("u1 i1\nu2 i2\n", "line 1 has several values"),
        ("i1\ni2,i3\n", "line 2 has several values"),
        ("movie_id,book_id\ni1,i2\n", "needs one column of item ids"),
    ],
)
def test_an_ambiguous_file_is_refused(done, saved, text, cause):
    with pytest.raises(UserError, match=cause):
        done.recommend(["u1"], exclude=saved(text))


def test_a_frame_with_users_is_refused(done):
    with pytest.raises(UserError, match="column of users"):
        done.recommend(exclude=made_up_rows())


@pytest.mark.parametrize("text", ["", "\ufeff", "\r\n\r\n", "item_id\n", "x1\n"])
def test_nothing_to_exclude_is_fine_and_nothing_to_list_is_not(done, saved, text):
    pd.testing.assert_frame_equal(done.recommend(["u1"], exclude=saved(text)), done.recommend(["u1"]))
    with pytest.raises(UserError, match="no item that the run knows"):
        done.recommend(["u1"], items=saved(text))


def test_the_command_names_a_missing_file(done, capsys):
    assert main(["recommend", str(done.path), "--exclude=gone.txt"]) == 2
    assert "Cannot read gone.txt: No such file" in capsys.readouterr().err
