import json
import re

import numpy as np
import pytest
from scipy.stats import chi2
from support import DAY, ROOT, START, made_up_log, made_up_rows, read_table

import recbole_conf
from recbole_conf.data.pairs import PairSet
from recbole_conf.evaluator.agreement import verdict_on
from recbole_conf.evaluator.curves import curves, threshold_rows
from recbole_conf.report.figures import cubic_equation, run_figures
from recbole_conf.report.summary import example_lists, result_table


def places(count, confidence, hits):
    """One place for each user."""
    users = np.arange(count)
    return {"user": users, "item": users * 0, "confidence": np.full(count, confidence), "hit": users < hits}


def curves_of(rows, error):
    train = PairSet(rows["user"], rows["item"], (len(error), 1))
    return curves("list", rows | {"loss": 1.0 - rows["hit"]}, rows | {"error": error}, train) | {
        "history": []
    }


@pytest.mark.parametrize(
    ("confidence", "hits", "verdict", "words"),
    [
        (0.004, 400, "holds", "stated 400 hits, and 400 came"),
        (0.0052, 400, "undecided", "30% too high"),
        (0.006, 400, "overstated", "50% too high"),
        (0.002, 400, "understated", "50% too low"),
        (0.00001, 0, "undecided", "stated 1.0 hits, and 0 came (95% interval 0 to 4)"),
    ],
)
def test_the_verdict_is_relative_and_has_poissons_interval(confidence, hits, verdict, words):
    found = verdict_on("lists", places(100_000, confidence, hits))["lists"]
    assert found["verdict"] == verdict and words in found["comparison"]
    assert found["most"] == pytest.approx(chi2.ppf(0.975, 2 * hits + 2) / 2, rel=1e-3)
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_thresholds_by_hand():
    lists = {
        "user": np.array([1, 1, 2, 2, 3]),
        "confidence": np.array([0.8, 0.4, 0.4, 0.1, np.nan]),
        "hit": np.array([True, False, True, True, True]),
    }
    rows = {row["threshold"]: row for row in threshold_rows(lists)}
    keys = ("users", "share_of_users", "items", "expected_hits", "hits", "precision")
    assert [rows[0][key] for key in keys] == pytest.approx([2, 2 / 3, 4, 1.7, 3, 0.75])
    assert [rows[max(rows)][key] for key in keys] == pytest.approx([1, 1 / 3, 1, 0.8, 1, 1])


def test_example_lists_go_from_the_surest_down():
    users = np.repeat(np.arange(10), 12)
    shown = example_lists({"user": users, "rank": np.tile(np.arange(1, 13), 10), "confidence": users / 10})
    assert list(shown["user"]) == list(np.repeat([9, 8, 4, 0], 10))


def test_the_scatter_has_a_bounded_sample_and_the_cubic_of_all_rows():
    stated = np.linspace(0, 1, 5000)
    found = curves_of(places(5000, stated, 100), 2 - 3 * stated + 2.5 * stated**2 - stated**3)
    error = found["stages"]["calibrated"]["error"]
    assert cubic_equation(error["coefficients"]) == "error = -1c³ + 2.5c² - 3c + 2"
    figure = run_figures(found, {})["error"]
    assert len(figure.axes) == 3 and len(figure.axes[0].lines[0].get_xdata()) == 1000


def test_a_fit_stays_possible_and_axes_follow_tiny_confidences():
    stated = np.linspace(0.001, 0.004, 5000)
    found = curves_of(places(5000, stated, 0) | {"hit": np.arange(5000) % 400 == 0}, 1.0 * (stated < 0.0013))
    error = found["stages"]["calibrated"]["error"]
    assert np.polyval(error["coefficients"][::-1], stated).min() < 0 == min(error["cubic"][1])
    axes = run_figures(found, {})["reliability"].axes[0]
    assert axes.get_xlim() == axes.get_ylim() and 0.004 < axes.get_xlim()[1] < 0.02


def test_a_held_out_runs_page_agrees_with_its_tables(run):
    rows = made_up_rows(200).assign(
        user_id=lambda rows: "<i>" + rows.user_id, item_id=lambda rows: "<i>" + rows.item_id
    )
    done = run("EASE", rows, report=True)
    lists, verdict = read_table(done, "topk"), done.result["verdict"]["lists"]
    assert [verdict["stated"], verdict["observed"]] == pytest.approx(
        [lists.confidence.sum(), lists.hit.sum()]
    )
    page = (done.path / "report.html").read_text("utf-8")
    assert page.index(verdict["comparison"]) < page.index("<svg")
    assert verdict["conclusion"] in result_table(done.result, 4)
    assert (
        "&lt;i&gt;i" in page
        and "&lt;i&gt;u" not in page
        and "<i>" not in page
        and not re.search(r'(src|href)="(?!#)', page)
    )

    data = done.result["data"]
    assert (data["users"], data["events"]) == (200, len(rows))
    assert data["median_events_of_item"] == rows.item_id.value_counts().median()
    bars = done.figures()["ten_bins_calibrated"].axes[0].containers[0]
    assert list(bars.datavalues) == pytest.approx(list(lists.groupby(lists.confidence // 0.1).hit.mean()))

    train, valid, test = (read_table(done, f"split/{part}") for part in ("train", "valid", "test"))
    popular, hits = train.item_id.value_counts().index, 0
    for user, wanted in test.groupby("user_id").item_id:
        had = {*train.item_id[train.user_id == user], *valid.item_id[valid.user_id == user]}
        hits += wanted.isin([item for item in popular if item not in had][:10]).sum()
    # Items of equal counts may come in either order.
    assert done.result["rivals"]["MostPopular"]["precision@10"] == pytest.approx(hits / len(lists), rel=0.04)


def test_without_calibration_there_is_no_verdict(run):
    done = run("EASE", calibration=False, report=True)
    assert done.result["verdict"] == {} and "raw_reliability" not in done.figures()
    for text in (result_table(done.result, 4), (done.path / "report.html").read_text("utf-8")):
        assert "no verdict, because calibration is turned off" in text


def test_a_forecast_shows_its_windows_and_later_runs_keep_their_figures(run):
    whole = made_up_log(users=900, days=108)
    log = whole[whole.timestamp < START + 100 * DAY]
    done = run("EASE", log, horizon="7d")
    windows, lists = done.curves["windows"], read_table(done, "topk")
    for back, window in zip(range(47, 6, -8), windows["sizes"], strict=True):
        assert (
            window["known_users"] == log.user_id[log.timestamp <= log.timestamp.max() - back * DAY].nunique()
        )
    rates = windows["rates"]
    assert [rates["stated"][-1], rates["observed"][-1]] == pytest.approx(
        [lists.confidence.mean(), lists.hit.mean()]
    )
    assert sum(rates["stated"]) == pytest.approx(sum(rates["observed"]), rel=0.3)
    shown = done.curves["thresholds"][0]
    assert shown["lower"] < shown["expected_hits"] < shown["upper"]

    later = whole.drop(log.index)
    done.update(later, "updated")
    assert {"windows", "error", "ten_bins_raw"} <= recbole_conf.load("updated").figures().keys()
    done.audit(later, output_dir="audited", recalibrate=True)
    audited = recbole_conf.load("audited")
    assert list(audited.result["verdict"]) == ["visits"] and audited.figures() == {}


@pytest.mark.parametrize("name", ["UAMF", "CPMF"])
def test_a_folder_of_format_1_is_drawn_from_what_it_has(name):
    old = recbole_conf.load(ROOT / "tests/format-1" / name)
    stated, observed = old.figures()["reliability"].axes[0].lines[-1].get_data()
    assert [list(stated), list(observed)] == old.curves["stages"]["calibrated"]["reliability"]
