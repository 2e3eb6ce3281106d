"""Holding a finished run against events that it never saw: stated against observed, for lists and for ratings."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_conf.calibration.rating_predictor import as_pairs
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import DAY
from recbole_conf.data.events import Events
from recbole_conf.data.files.table import TableSource
from recbole_conf.evaluator.agreement import VERDICTS, Agreement, agreement, agreement_by
from recbole_conf.evaluator.formulas import conf_auc, ece
from recbole_conf.recommender.predictions import predicted
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.recommender.request import Request
from recbole_conf.task.folds import Fold

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """One kind of confidence, of `lists` or of `ratings`, held against the events.

    Attributes:
        sentence: What that confidence is the chance of.
        groups: The same comparison by confidence and by kind of user, under their headings.
    """

    subject: str
    sentence: str
    overall: Agreement
    groups: dict[str, list[Agreement]]
    ece: float | None
    conf_auc: float | None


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
        return check.overall.conclusion(self.tolerance)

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
            found[subject] = vars(check) | {"overall": check.overall.record(self.tolerance), "groups": groups}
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
        if not (is_audited := task.is_audited(rows, data.users.numbers(rows.user_id), name)).all():
            logger.info("%d of %d events lie in the period that is audited.", is_audited.sum(), len(rows))
        rows = rows[is_audited]
    reader.require_known("user", rows.user_id, name)
    reader.require_known("item", rows.item_id, name)
    return task.outcomes_among(rows[rows.passes], data.names, name)


def own_lists(recommender: Recommender, k: int, users: np.ndarray | None = None) -> pd.DataFrame:
    """What `recommend` gives these users, by default all who have a history."""
    users = np.flatnonzero(recommender.task.history.pairs.counts) if users is None else users
    return pd.DataFrame(
        recommender.answer(Request(users=recommender.data.users.ids[users], k=k, held_out=True)).columns()
    )


def check_lists(recommender: Recommender, lists: pd.DataFrame, rows: pd.DataFrame) -> Check:
    """Lists that have no `confidence` get the run's."""
    task, users, ids = recommender.task, recommender.data.users, ["user_id", "item_id"]
    lists = task.audited_places(lists, rows, users)
    if "confidence" not in lists:
        found = predicted(
            recommender, lists.user_id.to_numpy(object), lists.item_id.to_numpy(object), of_lists=True
        )
        lists = lists.assign(confidence=found["confidence"])
    if unstated := int(lists.confidence.isna().sum()):
        logger.warning("Left out %d of %d listed items, which have no confidence.", unstated, len(lists))
    if (lists := lists.dropna(subset="confidence")).empty:
        raise UserError("No listed item has a confidence, so there is nothing to audit.")
    threshold = task.settings.evaluation.lowest_hit
    hits = (rows if threshold is None else rows[rows.rating >= threshold])[ids].astype(object)
    is_hit = pd.MultiIndex.from_frame(lists[ids].astype(object)).isin(pd.MultiIndex.from_frame(hits))
    judged = (
        lists.confidence.to_numpy(float),
        is_hit,
        users.numbers(lists.user_id),
        pd.factorize(lists.user_id)[0],
    )
    return check_rows("lists", task.about_new_items(), task.history, *judged)


def check_ratings(recommender: Recommender, fold: Fold) -> Check:
    predictor, rated = recommender.scorer.ratings, fold.outcomes.rated
    assert predictor is not None
    found = predictor.predict(*as_pairs(fold.history, rated)).columns()
    judged = (
        found["confidence"],
        np.abs(rated.ratings - found["mean"]) <= predictor.delta,
        rated.users,
        rated.users,
    )
    return check_rows("ratings", recommender.about_ratings(), fold.history, *judged)


def check_rows(
    subject: str,
    sentence: str,
    history: Events,
    confidence: np.ndarray,
    is_hit: np.ndarray,
    users: np.ndarray,
    owners: np.ndarray,
) -> Check:
    """`users` are the run's numbers, 0 for a stranger; `owners` tell strangers apart too."""
    evenly, judged = np.ones(len(users)), (confidence, is_hit, owners)
    groups = {
        # Most of a forecast's rows are all but sure to miss, so these groups expect equal numbers of hits.
        "Confidence": agreement_by(confidence, confidence, *judged),
        "Events of the user": agreement_by(
            np.bincount(history.users, minlength=history.shape[0])[users], evenly, *judged
        ),
    }
    if history.as_of is not None and history.times is not None and (is_known := users > 0).any():
        latest = np.full(history.shape[0], np.min(history.times))
        np.maximum.at(latest, history.users, history.times)
        days = (history.as_of - latest[users[is_known]]) // DAY
        groups["Days since the user's last event"] = agreement_by(
            days, evenly[is_known], *(part[is_known] for part in judged)
        )
    return Check(
        subject,
        sentence,
        agreement("all", *judged),
        groups,
        ece(confidence, is_hit),
        conf_auc(confidence, is_hit),
    )
