"""Stated against observed, for lists and for ratings."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_conf.core.clock import DAY
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.evaluation.rating_metrics import as_pairs
from recbole_conf.io import columns, values
from recbole_conf.metrics.agreement import Agreement, agreement, agreement_by
from recbole_conf.metrics.formulas import conf_auc, ece
from recbole_conf.serving import wording
from recbole_conf.serving.asked import Asked
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.predict import predictions_of
from recbole_conf.serving.recommend import ListRules, lists_of
from recbole_conf.serving.user_tables import TableSource, open_table, readable
from recbole_conf.splitting.folds import Fold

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


def own_lists(fitted: Fitted, k: int, users: np.ndarray | None = None) -> pd.DataFrame:
    """What `recommend` gives these users, by default all who have a history."""
    users = np.flatnonzero(fitted.split.history.pairs.counts) if users is None else users
    return pd.DataFrame(lists_of(fitted, Asked.by_id(fitted, fitted.names.users.ids[users]), ListRules(k)))


def sent_lists(fitted: Fitted, source: TableSource, reading: Mapping[str, object]) -> pd.DataFrame:
    """With the confidences that were sent or, if the table has none, with the run's."""
    table, usual = open_table(origin := readable(source), fitted.settings, [], reading)
    has_confidence = bool(columns.matches(table.names, "confidence", None))
    if has_confidence:
        table, usual = open_table(origin, fitted.settings, ["confidence"], reading)
    lists = fitted.names.respelt(table.read().rename(columns=usual))
    lists = lists.drop_duplicates(["user_id", "item_id"])
    if len(lists) and not fitted.names.users.numbers(lists.user_id).any():
        raise UserError(f"The run knows no user of {table.name}, such as '{lists.user_id.iloc[0]}'.")
    if not has_confidence:
        found = predictions_of(
            fitted, lists.user_id.to_numpy(object), lists.item_id.to_numpy(object), of_lists=True
        )
        return lists.assign(confidence=found["confidence"])
    stated = values.numbers(lists.confidence, table.place)
    if (wrong := (stated < 0) | (stated > 1)).any():
        raise UserError(
            f"{table.place} {wrong.idxmax()}: a confidence must lie from 0 to 1, not {stated[wrong].iloc[0]:g}."
        )
    return lists.assign(confidence=stated)


def check_lists(fitted: Fitted, lists: pd.DataFrame, rows: pd.DataFrame) -> Check:
    if fitted.split.is_of_next_items:  # the confidence is about users who have a next item
        lists = lists[lists.user_id.isin(rows.user_id)]
    if fitted.past_lists is not None:  # a stranger's confidence is about those who take anything at all
        lists = lists[(fitted.names.users.numbers(lists.user_id) > 0) | lists.user_id.isin(rows.user_id)]
    if unstated := int(lists.confidence.isna().sum()):
        logger.warning("Left out %d of %d listed items, which have no confidence.", unstated, len(lists))
    if (lists := lists.dropna(subset="confidence")).empty:
        raise UserError("No listed item has a confidence, so there is nothing to audit.")
    threshold, ids = fitted.settings.evaluation.lowest_hit, ["user_id", "item_id"]
    hits = (rows if threshold is None else rows[rows.rating >= threshold])[ids].astype(object)
    is_hit = pd.MultiIndex.from_frame(lists[ids].astype(object)).isin(pd.MultiIndex.from_frame(hits))
    numbers, owners = fitted.names.users.numbers(lists.user_id), pd.factorize(lists.user_id)[0]
    return check_places(
        fitted, fitted.split.history, lists.confidence.to_numpy(float), is_hit, numbers, owners
    )


def check_places(
    fitted: Fitted,
    history: Events,
    confidence: np.ndarray,
    is_hit: np.ndarray,
    users: np.ndarray,
    owners: np.ndarray,
) -> Check:
    """Of lists that were made when `history` ended."""
    sentence = (
        wording.about_lists(fitted, history.as_of) if history.as_of else wording.about_new_items(fitted)
    )
    return _check("lists", sentence, history, confidence, is_hit, users, owners)


def check_ratings(fitted: Fitted, fold: Fold) -> Check:
    predictor, rated = fitted.recommender.ratings, fold.outcomes.rated
    assert predictor is not None
    found = predictor.predict(*as_pairs(fold.history, rated)).columns()
    is_near = np.abs(rated.ratings - found["mean"]) <= predictor.delta
    return _check(
        "ratings",
        wording.about_ratings(fitted),
        fold.history,
        found["confidence"],
        is_near,
        rated.users,
        rated.users,
    )


def _check(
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
