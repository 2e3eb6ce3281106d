"""Files that could be misread in silence. Each gives the clean file's rows, or a refusal that names the cause."""

import os
import threading
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from support import pairs, parts, read_table

from recbole_conf import UserError
from recbole_conf.cli import main
from recbole_conf.data.clock import in_seconds
from recbole_conf.data.files import table, text_file


def read(content, name="mine.csv", **settings):
    """All the rows of a file with this content, in its order."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return rows_in(name, **settings)


def rows_in(path, **settings):
    return parts(path, eval_args={"split": {"RS": [1, 0, 0]}}, **settings)[0].sort_values(
        ["user_id", "item_id"], ignore_index=True
    )


def workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [
        ["Ratings of 2023"],
        [],
        list(frame),
        *frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s")).values.tolist(),
    ]:
        book.active.append(row)
    book.create_sheet("Notes")
    book.save(path)


def grouplens(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ml/movies.dat", "i1::Up::Comedy\n")
        archive.writestr("ml/ratings.dat", frame.to_csv(index=False, header=False).replace(",", "::"))


def date_and_clock(frame, path, forms=("%Y-%m-%d", "%H:%M:%S"), names=("order_date", "time")):
    moments = pd.to_datetime(frame.timestamp, unit="s").dt
    frame.drop(columns="timestamp").assign(
        **dict(zip(names, map(moments.strftime, forms), strict=True))
    ).to_csv(path, index=False)


SHOP = ["household_id", "StockCode", "rating", "InvoiceDate"]
FORMS = {
    "reviews.jsonl": lambda f, p: (
        f.set_axis(["reviewerID", "asin", "overall", "unixReviewTime"], axis=1)
        .assign(tags=[["a"]] * len(f))
        .to_json(p, orient="records", lines=True)
    ),
    "ratings.xlsx": workbook,
    "ml.zip": grouplens,
    "shop.csv": lambda f, p: f.to_csv(p, index=False, header=SHOP),
    "review-title.csv": lambda f, p: (
        f.rename(columns={"item_id": "parent_asin"}).assign(title="Good").to_csv(p, index=False)
    ),
    "clock.csv": date_and_clock,
    "american-clock.csv": lambda f, p: date_and_clock(f, p, ("%m/%d/%Y", "%I:%M:%S %p"), ("Date", "Time")),
    "time-third.csv": lambda f, p: f.iloc[:, [0, 1, 3, 2]].to_csv(p, index=False, header=False),
    "mac.csv": lambda f, p: f.assign(remark='a\n"b", c').to_csv(p, index=False, lineterminator="\r"),
    "stray-quotes.tsv": lambda f, p: f.assign(
        remark=np.resize(['"Best', "ok", "ok", 'a 32"'], len(f))
    ).to_csv(p, index=False, sep="\t", quoting=3),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_rows_of_the_clean_file(rows, data, name, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK", 3000)
    FORMS[name](rows, Path(name))
    pd.testing.assert_frame_equal(rows_in(name), rows_in(data), check_dtype=False)


def test_columns_names_and_skips_those_of_a_file_with_no_header(rows, data):
    text = rows.assign(noise="x")[["item_id", "noise", "user_id", "timestamp", "rating"]].to_csv(
        index=False, header=False
    )
    assert read(text, columns="[item,skip,user,time,rating]").equals(rows_in(data))
    with pytest.raises(UserError, match="columns has 4 names"):
        read(text, columns="[item,skip,user,time]")


@pytest.mark.parametrize(
    ("text", "layout", "expected"),
    [
        ("1 5 6 7 8\n2\n3 5\n", "adjacency", [["1", "5"], ["1", "6"], ["1", "7"], ["1", "8"], ["3", "5"]]),
        ("0 4 0 0 0\n0 0 0 0 0\n2 0 0 0 5\n", "matrix", [["1", "2", 4], ["3", "1", 2], ["3", "5", 5]]),
        ("who,a,b,c,d\nann,,4,,\nbo,2,,0,5\n", "matrix", [["ann", "b", 4], ["bo", "a", 2], ["bo", "d", 5]]),
    ],
)
def test_lists_and_matrices_need_their_layout(text, layout, expected):
    assert read(text, layout=layout).to_numpy().tolist() == expected
    with pytest.raises(UserError, match=f"--layout={layout}"):
        read(text)


IN_RUSSIAN = "\n".join(["user,item", "Борис,Фильм"])
HEAD = "user,item,rating,remark\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEAD + 'a,b,1,"Best\nc,d,2,ok\ne,f,3,my 32" TV\n', "line 2: a quote"),
        (HEAD + 'x,y,1,ok\na,b,1,"Best\nc,d,2,ok\ne,f,3,my 32"\n', "line 3: a quote"),
        (HEAD + 'a,b,1,"Best\nc,d,2,ok\n', "line 2: a quote"),
        (HEAD + 'a,"say \\"hi\\"",1,ok\n', "line 2: .*backslash"),
        (HEAD + 'a,b,1,"two\nlines"\nc,d,four,ok\n', "line 4: rating must be a number"),
        (
            'user,item,rating,timestamp\na,"b, 2",4,1700000000\na,"c, 2",1700000001\n',
            "line 3: there are fewer",
        ),
        ("user,work_id,title\na,b,Good\n", "'title' and 'work_id'"),
        ("user,item,time\na,b,13:15:05\n", "time of day and no date"),
        ("user,item,date\na,b,2024-01-02\na,c,today\n", "line 3: 'today'"),
        ("user,item,date\na,b,13/01/24\na,c,01/25/24\n", "line 3: .*another order"),
        (IN_RUSSIAN.encode("cp1251"), "--encoding"),
        ("user,item\n1,电影\n2,a\n".encode("gbk"), "--encoding"),
        ("user,item\nMichał,Łódź\n".encode("cp1250"), "--encoding"),
        ('{"user": "a", "item": "b"}\n{"user": "a", "it\n', "line 2: JSON"),
        ('[{"user": "a", "item": "b"}]', "JSON Lines"),
    ],
)
def test_what_could_be_misread_is_refused(content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_the_remedies_work():
    assert pairs(read(IN_RUSSIAN.encode("cp1251"), encoding="cp1251")) == [("Борис", "Фильм")]
    assert list(read("user,item,time\na,b,13:15:05\n", unload_col={"inter": ["timestamp"]})) == [
        "user_id",
        "item_id",
    ]
    assert list(read("a,b,1700000000\n")) == ["user_id", "item_id", "timestamp"]
    assert read("user,item,rating\na,b,True\na,c,FALSE\n").rating.tolist() == [1, 0]


def test_every_line_is_a_row_or_part_of_one_count(caplog):
    assert (
        len(read("My export\nuser,item,rating\na,b,1\n,c,2\n,,3\n,,\nuser,item,rating\na,d,4\nTotal\n")) == 2
    )
    assert "Left out 5 lines" in caplog.text and "3 without an id (from line 4)" in caplog.text


def test_a_pipe_loses_no_pair_and_every_pair_gets_a_row(run, capsys):
    path, text = str(run("Pop").path), "user,item\n" + "u1,i1\n" * 300_000 + "u1,\n"
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[text], daemon=True).start()
    assert main(["predict", path, "--pairs=pipe"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 300_002 and lines[-1].endswith("False") and lines[-2].endswith("True")


def test_more_lines_than_memory_can_hold_are_refused_before_any_is_parsed(monkeypatch):
    monkeypatch.setattr(table, "usable_memory", lambda: 10**6)
    monkeypatch.delattr(table, "open_grid")
    with pytest.raises(UserError, match="more than 10,000 lines"):
        read("a,b\n" * 20_000)


@pytest.mark.parametrize("written", ["3", "3.0"])
def test_a_number_finds_its_user_however_it_is_spelt(run, rows, written):
    rows = rows.assign(user_id=rows.user_id.str[1:] + written[1:], item_id=rows.item_id.str[1:])
    done = run("Pop", rows)
    for user in (3, 3.0, "3", "3.0", np.float32(3), torch.tensor(3), torch.tensor([3.0])):
        assert done.recommend(user, k=1).known.all()
    assert (
        done.predict(torch.tensor([[3, 1]])).known.all()
        and done.predict([(torch.tensor(3), 1.0)]).known.all()
    )
    assert not done.recommend("03", k=1).known.any()


def test_both_spellings_in_the_data_stay_two_users(run, rows):
    done = run("Pop", rows.replace({"u1": "3", "u2": "3.0"}))
    for user, original in (("3", "u1"), ("3.0", "u2")):
        assert set(done.recommend(user, k=99).item_id) == set(rows.item_id) - set(
            rows.item_id[rows.user_id == original]
        )


def test_a_later_row_without_a_rating_erases_none(run, rows):
    views = rows.assign(rating=np.nan, timestamp=rows.timestamp + 10**4)
    assert pd.concat(parts(pd.concat([rows, views]))).rating.sum() == rows.rating.sum()
    assert read_table(run("Biases", pd.concat([rows, views])), "predictions").rating.notna().sum() > 60


@pytest.mark.parametrize(
    "written",
    [
        "2021-07-06 15:24:35 GMT+2",
        "2021-07-06 10:54:35 UTC-2:30",
        "Tue Jul 06 2021 15:24:35 GMT+0200 (Central European Summer Time)",
        "2021/07/06 03:24:35 PM GMT+2",
    ],
)
def test_a_zone_named_after_gmt_lies_on_the_side_that_people_mean(written):
    assert set(read(f"user,item,time\na,x,{written}\nb,y,{written}\n").timestamp) == {1625577875}


@pytest.mark.parametrize(("written", "after_midnight"), [(2021070613, 46800), (20210706132435, 48275)])
def test_a_date_and_clock_in_digits_is_no_time_since_1970(written, after_midnight):
    assert in_seconds(np.array([written], float), None)[0] == 1625529600 + after_midnight


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("user,item,time\na,x,1625577875\nb,y,1625577876000\nc,z,1625577877\n", {}, "line 3: the times mix"),
        ("user,title,hotel\na,Great,x\nb,Great,y\n", {}, "'title' and 'hotel' could each be"),
        ("user,item,created_at,order_date\na,x,2019-01-01,2021-01-31\n", {}, "Name one with TIME_FIELD"),
        ("501,502,503\n1,0,5\n2,3,0\n", {"layout": "matrix"}, "line 1 looks like the items' names"),
        ("user,item\n山田a,x\n山田b,y\n".encode("shift_jis"), {}, "name its encoding"),
    ],
)
def test_what_could_be_meant_otherwise_is_refused(content, settings, message):
    with pytest.raises(UserError, match=message):
        read(content, **settings)


def test_an_apostrophe_in_a_users_own_csv_stays():
    assert read("user,item\n=1+1,x\n'=1+1,x\n").user_id.tolist() == ["'=1+1", "=1+1"]
