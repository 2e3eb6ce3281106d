"""What `--output` writes, and what it must leave alone."""

import csv
import os
import stat
import threading
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from support import made_up_rows, pairs, parts

import recbole_conf
from recbole_conf.cli import main

ODD = [
    "=1+1",
    "'=x",
    "@a",
    "-2",
    "+b",
    "a\tb",
    "two\nlines",
    "c\rd",
    '"q"',
    'say "hi',
    "a\\",
    "007",
    "NA",
    "_x000D_",
    "é,;",
]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    rows, folder = made_up_rows().drop(columns="timestamp"), tmp_path_factory.mktemp("output")
    rows = rows.replace({f"{letter}{n}": name for letter in "ui" for n, name in enumerate(ODD)})
    rows.to_parquet(folder / "source.parquet")
    return recbole_conf.run(
        "Pop", folder / "source.parquet", config_dict={"output_dir": folder / "run", "report": False}
    )


def recommend(done, output):
    return main(["recommend", str(done.path), f"--output={output}"])


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.csv", "a.xlsx", "a.parquet", "a.jsonl", "a.csv.gz"])
def test_whatever_is_written_can_be_read_back(done, name):
    assert recommend(done, name) == 0
    lists, found = done.recommend(), done.predict(name)
    assert set(ODD) <= set(lists.user_id) and pairs(found) == pairs(lists) and found.known.all()


def test_the_runs_own_tables_can_be_read_back(done):
    written = pd.concat(
        [pd.concat(parts(done.path / f"split/{name}.tsv")) for name in ("train", "valid", "test")]
    )
    assert sorted(pairs(written)) == sorted(pairs(pd.read_parquet(done.result["sources"][0])))


def test_text_stays_text_in_a_spreadsheet_and_exact_for_programs(done):
    assert [recommend(done, name) for name in ("a.csv", "a.xlsx", "a.parquet")] == [0, 0, 0]
    with Path("a.csv").open(newline="", encoding="utf-8-sig") as stream:
        ids = {cell for row in csv.reader(stream) for cell in row[:2]}
    assert [cell for cell in ids if cell[0] in "=+-@"] == ["-2"] and "'=1+1" in ids
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row[:2]]
    assert {cell.data_type for cell in cells} == {"s"} and "=1+1" in {cell.value for cell in cells}
    pd.testing.assert_frame_equal(
        pd.read_parquet("a.parquet"), done.recommend(), check_dtype=False, check_exact=True
    )


def test_neither_the_runs_source_nor_its_files_nor_an_input_is_overwritten(done, capsys):
    source = Path(done.result["sources"][0])
    Path("link").symlink_to(done.path / "topk.tsv")
    Path("pairs.csv").write_text("user,item\nu20,i20\n")
    before = source.read_bytes()
    for output in (source, "link", done.path / "result.json", "pairs.csv"):
        assert main(["predict", str(done.path), "--pairs=pairs.csv", f"--output={output}"]) == 2
        assert "would overwrite" in capsys.readouterr().err
    assert source.read_bytes() == before


def test_it_behaves_as_a_shells_redirection(done):
    assert recommend(done, "plain.tsv") == 0
    expected = Path("plain.tsv").read_bytes()
    for name in ("private.tsv", "first.tsv"):
        Path(name).touch(0o600)
    Path("link.tsv").symlink_to("private.tsv")
    Path("second.tsv").hardlink_to("first.tsv")
    assert recommend(done, "link.tsv") == recommend(done, "second.tsv") == 0
    assert Path("link.tsv").is_symlink() and stat.S_IMODE(Path("private.tsv").stat().st_mode) == 0o600
    assert Path("private.tsv").read_bytes() == Path("first.tsv").read_bytes() == expected

    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    assert recommend(done, "pipe") == 0
    reader.join(60)
    assert received == [expected] and Path("pipe").is_fifo()


def test_a_failure_leaves_the_old_file_whole(done):
    Path("out.tsv").write_text("old")
    Path("pairs.csv").write_text("user,item\n" + "u20,i20\n" * 1_200_000 + "a,b,c\n")
    assert main(["predict", str(done.path), "--pairs=pairs.csv", "--output=out.tsv"]) == 2
    assert Path("out.tsv").read_text() == "old" and sorted(map(str, Path().iterdir())) == [
        "out.tsv",
        "pairs.csv",
    ]
