"""Holding a finished run against events that it never saw: stated against observed, for lists and for ratings."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_conf.calibration.level import ExpectedHits, TrackRecord
from recbole_conf.calibration.rating_predictor import as_pairs
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.arrays import Columns
from recbole_conf.data.events import Events
from recbole_conf.data.files.table import TableSource
from recbole_conf.evaluator.agreement import VERDICTS, Agreement, agreement, agreement_by
from recbole_conf.evaluator.formulas import conf_auc, ece
from recbole_conf.recommender.asked import as_events
from recbole_conf.recommender.predictions import predicted
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.recommender.request import Request
from recbole_conf.task.folds import Fold

logger = logging.getLogger(__name__)

_COMPARED = 200  # places of given lists, to tell which event their confidence is of


@dataclass(frozen=True)
class Check:
    """One kind of confidence, of `lists` or of `ratings`, held against the events.

    Attributes:
        sentence: What that confidence is the chance of.
        groups: The same comparison by confidence, and by kind of user and of item, under their headings.
        expected: The hits with their range, as the run would have stated them beforehand.
    """

    subject: str
    sentence: str
    overall: Agreement
    groups: dict[str, list[Agreement]]
    ece: float | None
    conf_auc: float | None
    expected: ExpectedHits


@dataclass(frozen=True)
class Audit:
    """`checks` has one entry for `lists`, one for `ratings`, or both. `path` is its folder, if it has one."""

    title: str
    checks: dict[str, Check]
    tolerance: float
    path: Path | None = None

    @property
    def verdict(self) -> str:
        """The worst of the checks': `overstated`, `understated`, `undecided` or `holds`."""
        return min(
            (check.overall.verdict(self.tolerance) for check in self.checks.values()),
            key=list(VERDICTS).index,
        )

    @property
    def passed(self) -> bool:
        """False if a whole interval lies outside the band."""
        return self.verdict in ("holds", "undecided")

    def conclusion(self, check: Check) -> str:
        conclusion, (_, lower, upper) = check.overall.conclusion(self.tolerance), check.expected
        if lower is None or upper is None:
            return conclusion
        where = "within" if lower <= check.overall.observed <= upper else "outside"
        return f"{conclusion} The hits lie {where} what the run expected: {check.expected}."

    def record(self) -> dict[str, object]:
        """The contents of `audit.json`."""
        found: dict[str, object] = {
            "verdict": self.verdict,
            "passed": self.passed,
            "tolerance": self.tolerance,
        }
        for subject, check in self.checks.items():
            groups = {
                title: [one.record(self.tolerance) for one in rows] for title, rows in check.groups.items()
            }
            found[subject] = vars(check) | {
                "overall": check.overall.record(self.tolerance),
                "groups": groups,
                "expected": check.expected._asdict(),
            }
        return found


def audited_rows(reader: Reader, source: TableSource, reads_times: bool = True) -> pd.DataFrame:
    """The events that the run's confidence is about, under the usual column names."""
    (rows, name), task, data = reader.events(source), reader.task, reader.data
    if not reads_times:
        rows = rows.drop(columns="timestamp", errors="ignore")
    if "rating" not in rows and task.settings.evaluation.lowest_hit is not None:
        raise UserError(f"This run counts a hit by its rating, but {name} has no ratings.")
    if "timestamp" in rows and task.history.times is not None:
        if missing := rows.timestamp.isna().sum():
            raise UserError(
                f"{missing} rows of {name} have no time, so it is unknown whether they come after the run's data."
            )
        _require_same_clock(reader, rows[rows.passes], name)
        if not (is_audited := task.is_audited(rows, data.users.numbers(rows.user_id), name)).all():
            logger.info("%d of %d events lie in the period that is audited.", is_audited.sum(), len(rows))
        rows = rows[is_audited]
    reader.require_known("user", rows.user_id, name)
    reader.require_known("item", rows.item_id, name)
    return task.outcomes_among(rows[rows.passes], data.names, name)


def _require_same_clock(reader: Reader, rows: pd.DataFrame, name: str) -> None:
    """In another zone, the run's own last events would pass for hits."""
    task, data = reader.task, reader.data
    rows = rows.assign(timestamp=task.on_clock(rows.timestamp.to_numpy(), name))
    pairs = data.users.numbers(rows.user_id), data.items.numbers(rows.item_id)
    given = as_events(task, rows, pairs, task.history.shape)
    task.new_among(
        given.take((given.users > 0) & (given.items > 0)), Events.joined(*task.split.parts.values()), name
    )


def own_lists(recommender: Recommender, k: int, users: np.ndarray | None = None) -> pd.DataFrame:
    """What `recommend` gives these users, by default all who have a history."""
    users = np.flatnonzero(recommender.task.history.pairs.counts) if users is None else users
    return pd.DataFrame(
        recommender.answer(Request(users=recommender.data.users.ids[users], k=k, held_out=True)).columns()
    )


def stated_places(recommender: Recommender, lists: pd.DataFrame, at_visit: bool) -> pd.DataFrame:
    """Those that have a confidence. Lists with no such column get the run's, and the other event's is refused."""
    if "confidence" not in lists:
        lists = lists.assign(confidence=_own_confidences(recommender.for_event(at_visit), lists))
    elif recommender.calibration.of_visits and len(some := lists[lists.confidence > 0].head(_COMPARED)):
        own, other = (
            np.nansum(np.abs(_own_confidences(recommender.for_event(event), some) - some.confidence))
            for event in (at_visit, not at_visit)
        )
        if other < own / 4:
            remedy = "Leave out" if at_visit else "Add"
            raise UserError(
                f"The confidences of these lists are of the run's other event. {remedy} at_visit."
            )
    if unstated := int(lists.confidence.isna().sum()):
        logger.warning("Left out %d of %d listed items, which have no confidence.", unstated, len(lists))
    return lists.dropna(subset="confidence")


def _own_confidences(recommender: Recommender, lists: pd.DataFrame) -> np.ndarray:
    ids = lists.user_id.to_numpy(object), lists.item_id.to_numpy(object)
    return predicted(recommender, *ids, of_lists=True)["confidence"]


def check_lists(recommender: Recommender, lists: pd.DataFrame, rows: pd.DataFrame) -> Check:
    """Every place of `lists` has a confidence."""
    task, data, ids = recommender.task, recommender.data, ["user_id", "item_id"]
    if (lists := task.audited_places(lists, rows, data.users)).empty:
        raise UserError(
            "No listed item has a confidence that these events bear on, so there is nothing to audit."
        )
    threshold = task.settings.evaluation.lowest_hit
    hits = (rows if threshold is None else rows[rows.rating >= threshold])[ids].astype(object)
    places = {
        "confidence": lists.confidence.to_numpy(float),
        "hit": pd.MultiIndex.from_frame(lists[ids].astype(object)).isin(pd.MultiIndex.from_frame(hits)),
        "user": data.users.numbers(lists.user_id),
        "item": data.items.numbers(lists.item_id),
        "owner": pd.factorize(lists.user_id)[0],
    }
    return check_rows("lists", task.about_new_items(), task.history, places, recommender.calibration.level)


def check_ratings(recommender: Recommender, fold: Fold) -> Check:
    predictor, rated = recommender.scorer.ratings, fold.outcomes.rated
    assert predictor is not None
    found = predictor.predict(*as_pairs(fold.history, rated)).columns()
    rows = {
        "confidence": found["confidence"],
        "hit": np.abs(rated.ratings - found["mean"]) <= predictor.delta,
        "user": rated.users,
        "item": rated.items,
    }
    return check_rows("ratings", recommender.about_ratings(), fold.history, rows, TrackRecord())


def check_rows(subject: str, sentence: str, history: Events, rows: Columns, level: TrackRecord) -> Check:
    """`rows` has `confidence` and `hit`, and `user` and `item` by the run's numbers, which are 0 for an unknown one.

    Its `owner`, if it has that, tells unknown users apart too.
    """
    confidence, is_hit, users, items = (rows[name] for name in ("confidence", "hit", "user", "item"))
    judged = confidence, is_hit, rows.get("owner", users)

    def by(values: np.ndarray, shares: np.ndarray | None = None) -> list[Agreement]:
        if not (is_known := np.isfinite(values)).any():
            return []
        shares = np.ones(len(values)) if shares is None else shares
        return agreement_by(*(part[is_known] for part in (values, shares, *judged)))

    groups = {
        # Most of a forecast's rows are all but sure to miss, so these groups expect equal numbers of hits.
        "Confidence": by(confidence, confidence),
        "Events of the user": by(np.bincount(history.users, minlength=history.shape[0])[users]),
        "Users of the item": by(history.pairs.item_counts[items], confidence),
    }
    if history.as_of is not None and history.times is not None:
        days = (history.as_of - history.times) // DAY
        since_last, since_first = np.full(history.shape[0], np.inf), np.full(history.shape[1], -np.inf)
        np.minimum.at(since_last, history.users, days)
        np.maximum.at(since_first, history.items, days)
        groups["Days since the user's last event"] = by(since_last[users])
        groups["Days since the item's first event"] = by(since_first[items], confidence)
    return Check(
        subject,
        sentence,
        agreement("all", *judged),
        {title: found for title, found in groups.items() if found},
        ece(confidence, is_hit),
        conf_auc(confidence, is_hit),
        level.expected_hits(float(confidence.sum()), len(confidence)),
    )
