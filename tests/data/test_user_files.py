import bz2
import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import parts, split_of

from recbole_conf import UserError
from recbole_conf.data.files import input_file, text_file


@pytest.fixture
def halves(rows):
    return rows.assign(
        rating=rows.rating - 0.5, user_id=rows.user_id.replace({"u1": "José", "u2": "NA", "u3": "007"})
    )


def dated(frame, form):
    return frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s").dt.strftime(form))


def zipped(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("../../ratings.csv", frame.to_csv(index=False))


SHEET = ["User ID", "Movie ID", "Stars", "Date"]
WRITERS = {
    "camel.csv": lambda f, p: f.to_csv(p, index=False, header=["userId", "movieId", "Rating", "Timestamp"]),
    "indexed.csv": lambda f, p: f[f.columns[::-1]].assign(remark='a, "b"\nc').to_csv(p),
    "bare.csv": lambda f, p: f.to_csv(p, index=False, header=False),
    "bare.dat": lambda f, p: p.write_bytes(f.to_csv(index=False, header=False).replace(",", "::").encode()),
    "bare-german.csv": lambda f, p: f.to_csv(p, index=False, header=False, sep=";", decimal=","),
    "spaces.txt": lambda f, p: f.to_csv(p, index=False, sep=" "),
    "german.csv": lambda f, p: p.write_bytes(
        (
            "User item export;;;\n;;;\n"
            + dated(f, "%d.%m.%Y %H:%M:%S").to_csv(index=False, header=SHEET, sep=";", decimal=",")
        )
        .replace("\n", "\r\n")
        .encode("cp1252")
    ),
    "american.txt": lambda f, p: dated(f, "%m/%d/%Y %I:%M:%S %p").to_csv(
        p, index=False, sep="\t", encoding="utf-16"
    ),
    "iso.csv": lambda f, p: dated(f, "%Y-%m-%dT%H:%M:%SZ").to_csv(p, index=False, encoding="utf-8-sig"),
    "packed.csv.gz": lambda f, p: p.write_bytes(gzip.compress(f.to_csv(index=False).encode())),
    "packed.tsv.bz2": lambda f, p: p.write_bytes(bz2.compress(f.to_csv(index=False, sep="\t").encode())),
    "packed.zip": zipped,
    "table.parquet": lambda f, p: f.assign(timestamp=pd.to_datetime(f.timestamp, unit="s")).to_parquet(p),
}


@pytest.mark.parametrize("name", [*WRITERS, "frame"])
def test_every_form_gives_the_rows_of_the_clean_file(halves, as_dataset, tmp_path, name, monkeypatch):
    clean = parts(as_dataset(halves))
    monkeypatch.setattr(text_file, "_BLOCK", 5000)
    if name == "frame":
        found = parts(halves.set_axis(SHEET, axis=1))
    else:
        WRITERS[name](halves, tmp_path / name)
        found = parts(tmp_path / name, encoding="cp1252" if name == "german.csv" else None)
    pd.testing.assert_frame_equal(found[2], clean[2])


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (
            "user,item,date\na,b,01/02/2024\na,c,03/02/2024\n",
            "line 2: '01/02/2024' could have the day",
            {"time_format": "%d/%m/%Y"},
        ),
        ("user,item,date\na,b,2024-01-02\na,c,soon\n", "line 3: 'soon'", None),
        ("who,what,mark\na,b,1\n", "looks like a header", {"USER_ID_FIELD": "who", "ITEM_ID_FIELD": "what"}),
        ("ann,up\nbo,alien\n", "looks like a header", {"layout": "no_header"}),
        ("user,item,stars,score\na,b,1,2\n", "'stars' and 'score'", {"RATING_FIELD": "stars"}),
        ("user;item;rating\na;b;1,234\n", "line 2: rating must be a number", None),
        ("user,item,rating\na,b,4\na,c,4,5,6\n", "line 3: there are more values", None),
        ("2,1.5,99,-3,99\n1,99,99,99,4\n", "--layout=jester", {"layout": "jester"}),
        ("user,item\n", "no rows", None),
        ('user,item\nbo,"Heroes\ncy,Up\ndi,12" Single\n', "line 2: a quote is not closed", None),
        ("user,item,date\na,b,23-12-25\na,c,24-01-13\n", "the year first", {"time_format": "%y-%m-%d"}),
        ("user,item,date\na,b,5-Jan\n", "is not a time", None),
        (",0,1,2\n0,ann,up,4\n", "looks like a header", None),
    ],
)
def test_an_ambiguous_file_names_its_cause_and_the_remedy_works(tmp_path, content, cause, remedy):
    (path := tmp_path / "mine.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        split_of(path)
    if remedy:
        assert len(split_of(path, **remedy).train) >= 1


def test_jesters_matrix(tmp_path):
    (path := tmp_path / "wide.csv").write_text("2,1.5,99,-3,99\n1,99,99,99,4\n")
    train, *_ = parts(path, layout="jester", eval_args={"split": {"RS": [1, 0, 0]}})
    assert sorted(train.to_numpy().tolist()) == [
        ["1", "1", 1.5],
        ["1", "3", -3],
        ["2", "4", 4],
    ]


def test_a_file_past_the_limit_or_cut_short_is_refused(tmp_path, rows, monkeypatch):
    packed = gzip.compress(rows.to_csv(index=False).encode())
    (path := tmp_path / "a.csv.gz").write_bytes(packed[:-200])
    with pytest.raises(UserError, match="Cannot read"):
        split_of(path)
    path.write_bytes(packed)
    monkeypatch.setattr(input_file, "MOST_BYTES", len(packed) + 1)
    with pytest.raises(UserError, match="more than the limit"):
        split_of(path)


def test_a_job_that_cannot_fit_is_refused_with_its_size(run):
    with pytest.raises(UserError, match="EASE would need about 4,000 GB"):
        run("EASE", pd.DataFrame({"user": np.arange(500_000) % 100, "item": np.arange(500_000)}))


def test_awkward_but_clear_rows(tmp_path):
    items = ["Pokémon™", "Rock 'n' Roll High School", "€5"]
    times = ["1/25/2024 9:05 am", "1/26/2024 12:05 am", "1/26/2024 3:05 pm"]
    (path := tmp_path / "mine.csv").write_bytes(
        "".join(f"1,{i},4,{t}\n" for i, t in zip(items, times, strict=True)).encode()
    )
    train, *_ = parts(path, eval_args={"split": {"RS": [1, 0, 0]}, "order": "TO"})
    assert train.item_id.tolist() == items
    assert np.diff(train.timestamp).tolist() == [15 * 3600] * 2
