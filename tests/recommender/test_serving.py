import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import made_up_rows, pairs, read_table

import recbole_conf
from recbole_conf import UserError
from recbole_conf.calibration.promises import EVEN_STEPS, PromiseLists, choose_threshold, log_e_value
from recbole_conf.cli import main


def test_lists_leave_out_all_that_a_user_has_had(run, rows):
    extra = pd.DataFrame({"user_id": ["one"] + ["all"] * 50, "item_id": [f"i{n}" for n in (0, *range(50))]})
    rows = pd.concat([rows[["user_id", "item_id"]], extra])
    done = run(dataset=rows)
    lists = done.recommend(k=5)
    assert not set(pairs(lists)) & set(pairs(rows)) and lists.known.all()
    assert (lists.user_id == "one").sum() == 5 and not (lists.user_id == "all").any()
    np.testing.assert_allclose(done.predict(lists).confidence, lists.confidence, atol=1e-5)
    cut = lists.confidence.median()
    assert done.recommend(k=5, min_confidence=cut).equals(
        lists[lists.confidence >= cut].reset_index(drop=True)
    )


@pytest.mark.parametrize(("model", "value"), [("BPR", "score"), ("CBPMF", "mean")])
def test_unknown_ids_get_the_prior_and_no_confidence(run, rows, model, value):
    done = run(model, rows.assign(user_id=rows.user_id.str[1:].astype(int)))
    found = done.predict([(1, "i1"), ("[PAD]", "i1"), (1.0, "new"), ("x", "y")])
    assert found.known.tolist() == found.confidence.notna().tolist() == [True, False, False, False]
    assert found[value].notna().all() and found.user_id.tolist() == ["1", "[PAD]", "1", "x"]
    assert list(done.predict([])) == list(found)
    lists = done.recommend(["nobody", 3], k=2, held_out=True)
    assert lists.known.tolist() == lists.score.notna().tolist() == [False, False, True, True]
    assert lists.item_id[0] == read_table(done, "split/train").item_id.value_counts().index[0]


def test_the_commands_print_tables_and_refuse_mistakes(run, rows, capsys):
    path = str(run("MF", rows.drop(columns="timestamp")).path)
    Path("pairs.csv").write_text("Item;User\ni1;u2\ni1;new\n")
    assert main(["predict", "--pairs", "pairs.csv", path]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")
    assert " ".join(table) == "user_id item_id mean std raw_confidence confidence lower upper known"
    assert table.known.tolist() == [True, False]
    for arguments, cause in [
        (["recommend", path, "--k=0"], "at least 1"),
        (["recommend", path, "--k=1", "--k=2"], "twice"),
        (["recommend", path, "--min_confidense=0.5"], "--min_confidence"),
        (["recommend", path, "--min_precision=0.9", "--output=out.tsv"], "cannot be promised"),
        (["recommend", path, f"--output={path}/topk.tsv"], "would overwrite"),
        (["predict", "nowhere", "--pairs=pairs.csv"], "no such folder"),
    ]:
        assert main(arguments) == 2 and cause in capsys.readouterr().err
    assert not Path("out.tsv").exists()


@pytest.mark.parametrize("model", ["LightGCN", "PRGAT"])
def test_a_graph_is_propagated_once_for_all_calls(run, model):
    done, calls = recbole_conf.load(run(model).path), []
    getattr(done.model, "backbone", done.model).graph.register_forward_hook(lambda *_: calls.append(1))
    done.recommend("u1")
    first = len(calls)
    done.recommend("u2")
    done.predict([("u3", "i1"), ("nobody", "i1")])
    assert len(calls) == first > 0


def test_the_bet_seldom_wins_on_a_mean_of_zero():
    generator = np.random.default_rng(0)
    wins = [log_e_value((generator.random(200) < 0.4) / 0.4 - 1) > np.log(10) for _ in range(500)]
    assert np.mean(wins) <= 0.1 and log_e_value((generator.random(200) < 0.6) / 0.4 - 1) > np.log(10)


@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_validation_hits_estimate_the_test_precision_and_empty_lists_do_not_count(ratio):
    generator = np.random.default_rng(0)
    chance = generator.random((320_000, 1)) * 0.93 ** np.arange(25)  # a standard error under 0.005
    held, to_valid = generator.random(chance.shape) < chance, generator.random(chance.shape) < 1 / (1 + ratio)
    valid = held & to_valid
    stated = ratio * chance / (1 + ratio - chance)
    lists = PromiseLists(
        stated, valid, valid, np.full(len(chance), ratio), 5, True, np.ones(stated.shape, int)
    )
    shown = ~valid & (np.cumsum(~valid, axis=1) <= 5) & (stated >= 0.5)
    truth = ((shown & held).sum(axis=1)[shown.any(axis=1)] / shown.sum(axis=1)[shown.any(axis=1)]).mean()
    estimate, served = lists.precision(0.5)
    assert estimate.sum() / served.sum() == pytest.approx(truth, abs=0.01)
    higher, lower = (choose_threshold([lists], truth + gap, 0.1, EVEN_STEPS) for gap in (0.02, -0.03))
    assert higher > 0.5 > lower


def test_the_promise_is_kept_over_twenty_seeds(run):
    delivered = []
    for seed in range(20):
        rows = made_up_rows(users=1000, items=100, least=20, most=70, seed=seed).drop(columns="timestamp")
        done = run("EASE", rows, seed=seed)
        lists = read_table(done, "topk")
        delivered.append(
            lists[lists.confidence >= done.promise(0.4).threshold].groupby("user_id").hit.mean().mean()
        )
    assert np.mean(np.array(delivered) >= 0.4) >= 0.9 and np.mean(delivered) < 0.55
    with pytest.raises(UserError, match="cannot be promised"):
        done.promise(0.99)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser_shows_figures_and_ids_as_text(run, rows):
    attack = "<script>document.title='ran'</script>"
    page = (
        run(dataset=rows.assign(user_id=attack + rows.user_id), report=True).path.absolute() / "report.html"
    )
    assert not re.search(r'(src|href)="(?!#)|url\((?!#)|@import', page.read_text())
    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
    ]
    command = ["chromium", "--headless", "--no-sandbox", "--user-data-dir=profile", *offline, "--dump-dom"]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout
    assert dom.count("<svg") == 11 and "<title>UAMF on DataFrame</title>" in dom
    assert "<script" not in dom and "&lt;script&gt;" in dom
