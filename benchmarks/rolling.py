"""python -m benchmarks.rolling SECTION: whether forecasts come true, over many cut-offs of real logs.

docs/forecasts.md has the figures, and says where the files come from.
"""

import argparse
import json
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_conf
from benchmarks.stack import against_members
from recbole_conf.runs.run import Run

DAY, VISIT = 86_400, 6 * 3600
IDS = ["user_id", "item_id"]
NAMES = ("retail-repeats", "retail-new", "movietweetings", "ml-1m-timed", "amazon-beauty-5core", "deskdrop")
_SEEN = (1, 3, 10)  # events of a visit, after which a list is asked for
_AGES = [0, 1, 3, 7, np.inf]  # days


@dataclass(frozen=True)
class TimedLog:
    events: pd.DataFrame
    days: int
    repeatable: bool = False

    @classmethod
    def read(cls, name: str, folder: Path) -> "TimedLog":
        columns, ids = [*IDS, "timestamp"], dict.fromkeys(IDS, str)
        if name == "deskdrop":
            own = {"personId": "user_id", "contentId": "item_id"}
            rows = pd.read_csv(folder / "deskdrop.csv", dtype=dict.fromkeys(own, str)).rename(columns=own)
            return cls(rows[columns], 14)
        if name == "movietweetings":
            names = [*IDS, "rating", "timestamp"]
            rows = pd.read_csv(
                folder / "movietweetings.dat", sep="::", engine="python", names=names, dtype=ids
            )
            return cls(rows[columns], 14)
        stem = "online-retail-2y" if name.startswith("retail") else name
        rows = pd.read_csv(folder / stem / f"{stem}.inter", sep="\t", dtype=str)
        rows = rows.rename(columns=lambda column: column.partition(":")[0])
        return cls(rows[columns].astype({"timestamp": float}), 30, name == "retail-repeats")

    def between(self, start: float, end: float) -> pd.DataFrame:
        return self.events[self.events.timestamp.between(start, end, "right")]

    def run(self, model: str, until: float, scratch: str) -> Run:
        settings = {"horizon": f"{self.days}d", "repeatable": self.repeatable, "checkpoint_dir": scratch}
        quiet = {"show_progress": False, "report": False}
        return recbole_conf.run(model, self.between(-np.inf, until), config_dict=settings | quiet)


def are_among(lists: pd.DataFrame, events: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(lists[IDS]).isin(pd.MultiIndex.from_frame(events[IDS]))


def held_against(run: Run, lists: pd.DataFrame, events: pd.DataFrame, at_visit: bool) -> dict[str, float]:
    """With how a promise of half as much again as the lists' mean confidence fared: 1, 0, or NaN if it was refused."""
    lists, level = lists.assign(hit=are_among(lists, events)), 1.5 * lists.confidence.mean()
    found = run.expected_hits(lists, at_visit)._asdict() | {"hits": int(lists.hit.sum()), "promise": np.nan}
    with suppress(recbole_conf.UserError):
        kept = lists[lists.confidence >= run.promise(level, at_visit=at_visit).threshold]
        found["promise"] = float(kept.groupby("user_id").hit.mean().mean() >= level)
    return found


def at_cut_off(log: TimedLog, run: Run, start: float) -> dict[str, dict[str, float]]:
    """Lists of ten for every known user; for those who came; and in every visit, after some of its events."""
    later = log.between(start, start + log.days * DAY)
    visits = later[later.timestamp < later.groupby("user_id").timestamp.transform("min") + VISIT]
    visits = visits.sample(frac=1, random_state=0).sort_values("timestamp", kind="stable")
    known, places = log.between(-np.inf, start), visits.groupby("user_id").cumcount()
    midway = {"expected": 0.0, "hits": 0.0}
    for count in _SEEN:
        is_long_enough = visits.user_id.isin(visits.user_id[places == count - 1])
        if len(seen := visits[is_long_enough & (places < count) & visits.item_id.isin(known.item_id)]):
            lists = run.recommend(history=seen, at_visit=True)
            midway["expected"] += lists.confidence.sum()
            midway["hits"] += int(are_among(lists, visits[places >= count]).sum())
    came = visits.user_id[visits.user_id.isin(known.user_id)].unique()
    return {
        "horizon": held_against(run, run.recommend(), later, at_visit=False),
        "visit": held_against(run, run.recommend(came, at_visit=True), visits, at_visit=True),
        "mid_visit": midway,
    }


def cut_offs(options: argparse.Namespace) -> Iterator[dict[str, object]]:
    """A new run at each cut-off, `back` horizons before the log's end."""
    for name in options.logs:
        log = TimedLog.read(name, options.data_path)
        for back in options.back:
            found: dict[str, object] = {"model": options.model, "log": name, "back": back}
            start = log.between(-np.inf, log.events.timestamp.max() - back * log.days * DAY).timestamp.max()
            with tempfile.TemporaryDirectory() as scratch:
                began = time.process_time()
                try:
                    run = log.run(options.model, start, scratch)
                except recbole_conf.UserError as error:
                    yield found | {"refused": str(error)}
                    continue
                found["seconds"] = time.process_time() - began
                found["test"] = {
                    key: value for key, value in run.metrics.items() if "auc" in key or "skill" in key
                }
                if run.recommender.setup.members:
                    later = log.between(start, start + log.days * DAY)
                    found["members"] = against_members(
                        run, run.recommender.task.later_fold(run.recommender.data.names, later)
                    )
                yield found | at_cut_off(log, run, start)


def summary(results: list[dict[str, object]], event: str) -> pd.DataFrame:
    """Error is the root mean square of log(stated / true). A range's factor is the root of its ends' ratio."""
    made = pd.DataFrame(results).dropna(subset=event)
    rows = pd.DataFrame(made[event].tolist()).assign(log=made.log.to_numpy())
    rows = pd.concat([rows, rows.assign(log="all")]).reindex(
        columns=["log", "expected", "hits", "lower", "upper", "promise"]
    )
    rows["error"] = np.log(rows.expected / rows.hits.clip(lower=0.5))
    rows["held"] = rows.hits.between(rows.lower, rows.upper).where(rows.lower.notna())
    rows["factor"] = np.sqrt(rows.upper / rows.lower.clip(lower=0.5))
    by_log = rows.groupby("log", sort=False)
    return pd.DataFrame(
        {
            "cut-offs": by_log.size(),
            "error": by_log.error.agg(lambda errors: np.sqrt(np.mean(errors**2))),
            "geometric mean": np.exp(by_log.error.mean()),
            "pooled": by_log.expected.sum() / by_log.hits.sum(),
            "range held": by_log.held.mean(),
            "median factor": by_log.factor.median(),
            "promises given": by_log.promise.count(),
            "held": by_log.promise.sum(),
        }
    )


def rolling(options: argparse.Namespace) -> None:
    results = []
    for found in cut_offs(options):
        print(json.dumps(found), flush=True)
        results.append(found)
    for event in ("horizon", "visit", "mid_visit"):
        print(f"\n{event}\n{summary(results, event).astype(float).round(2)}")


def nightly(options: argparse.Namespace) -> None:
    """Deskdrop at 7 days: one run, and then an update and lists on each of 60 nights, beside recent popularity."""
    log = TimedLog(TimedLog.read("deskdrop", options.data_path).events, 7)
    nights = log.events.timestamp.max() - DAY * (log.days + options.nights_back + np.arange(60, -1, -1))
    first_seen, places = log.events.groupby("item_id").timestamp.min(), []
    of_popular = dict.fromkeys((0.25, 0.5, 1, 2, 4), 0)  # by its memory in days
    with tempfile.TemporaryDirectory() as scratch:
        run = log.run(options.model, nights[0], scratch)
        for number, night in enumerate(nights[1:]):
            known = log.between(-np.inf, night)
            run, now = (
                run.update(log.between(night - 4 * DAY, night), f"{scratch}/{number}"),
                known.timestamp.max(),
            )
            lists, later = run.recommend(), log.between(now, now + log.days * DAY)
            ages = pd.cut((now - lists.item_id.map(first_seen)) / DAY, _AGES, right=False)
            places.append(lists.assign(hit=are_among(lists, later), age=ages))
            for memory in of_popular:
                of_popular[memory] += are_among(_popular_lists(known, memory * DAY), later).sum()
    by_age = pd.concat(places).groupby("age", observed=False)[["confidence", "hit"]].sum()
    by_age.loc["all"] = by_age.sum()
    print(by_age.assign(ratio=by_age.confidence / by_age.hit).round(2))
    print(
        "Hits of recent popularity, by its memory in days:",
        {days: int(hits) for days, hits in of_popular.items()},
    )


def _popular_lists(known: pd.DataFrame, memory: float) -> pd.DataFrame:
    weights = np.exp((known.timestamp - known.timestamp.max()) / memory)
    best = weights.groupby(known.item_id).sum().nlargest(100).index.to_frame(index=False)
    lists = known[["user_id"]].drop_duplicates().merge(best, how="cross")
    return lists[~are_among(lists, known)].groupby("user_id").head(10)


SECTIONS = {"cut_offs": rolling, "nightly": nightly}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rolling", description=__doc__)
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("--model", default="DAN")
    parser.add_argument("--logs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument(
        "--back", nargs="+", type=int, default=range(12, 0, -1), help="the cut-offs, in horizons"
    )
    parser.add_argument("--nights_back", type=int, default=0, help="end the nights this many days earlier")
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="the folder of the logs")
    logging.disable(logging.WARNING)
    SECTIONS[(arguments := parser.parse_args()).section](arguments)
