"""Stated against observed, for lists and for ratings."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_conf.core.clock import DAY
from recbole_conf.core.errors import UserError
from recbole_conf.evaluation.rating_metrics import as_pairs
from recbole_conf.io import columns, values
from recbole_conf.metrics.agreement import Agreement, agreement, agreement_by
from recbole_conf.metrics.formulas import conf_auc, ece
from recbole_conf.serving import wording
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.predict import list_confidences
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


def own_lists(fitted: Fitted, k: int) -> pd.DataFrame:
    """What `recommend` gives every known user."""
    users, names = np.flatnonzero(fitted.split.history.pairs.counts), fitted.dataset.vocabularies
    found = fitted.recommender.recommend(fitted.split.history.queries(users), k, fitted.hidden)
    ids = {"user_id": names.users.ids[users[found["row"]]], "item_id": names.items.ids[found["item"]]}
    return pd.DataFrame(ids | {"confidence": found["confidence"]})


def sent_lists(fitted: Fitted, source: TableSource, reading: Mapping[str, object]) -> pd.DataFrame:
    """With the confidences that were sent or, if the table has none, with the run's."""
    table, usual = open_table(origin := readable(source), fitted.settings, [], reading)
    has_confidence = bool(columns.matches(table.names, "confidence", None))
    if has_confidence:
        table, usual = open_table(origin, fitted.settings, ["confidence"], reading)
    lists = fitted.dataset.vocabularies.respelt(table.read().rename(columns=usual))
    lists = lists.drop_duplicates(["user_id", "item_id"])
    if len(lists) and not fitted.dataset.vocabularies.users.numbers(lists.user_id).any():
        raise UserError(f"The run knows no user of {table.name}, such as '{lists.user_id.iloc[0]}'.")
    if not has_confidence:
        names = fitted.dataset.vocabularies
        found = list_confidences(
            fitted, names.users.numbers(lists.user_id), names.items.numbers(lists.item_id)
        )
        return lists.assign(confidence=found["confidence"])
    stated = values.numbers(lists.confidence, table.place)
    if (wrong := (stated < 0) | (stated > 1)).any():
        raise UserError(
            f"{table.place} {wrong.idxmax()}: a confidence must lie from 0 to 1, not {stated[wrong].iloc[0]:g}."
        )
    return lists.assign(confidence=stated)


def check_lists(fitted: Fitted, lists: pd.DataFrame, rows: pd.DataFrame) -> Check:
    if unstated := int(lists.confidence.isna().sum()):
        logger.warning("Left out %d of %d listed items, which have no confidence.", unstated, len(lists))
    if (lists := lists.dropna(subset="confidence")).empty:
        raise UserError("No listed item has a confidence, so there is nothing to audit.")
    threshold, ids = fitted.settings.evaluation.lowest_hit, ["user_id", "item_id"]
    hits = (rows if threshold is None else rows[rows.rating >= threshold])[ids].astype(object)
    is_hit = pd.MultiIndex.from_frame(lists[ids].astype(object)).isin(pd.MultiIndex.from_frame(hits))
    numbers = fitted.dataset.vocabularies.users.numbers(lists.user_id)
    return _check(
        "lists",
        wording.about_new_items(fitted),
        fitted,
        lists.confidence.to_numpy(float),
        is_hit,
        numbers,
        pd.factorize(lists.user_id)[0],
    )


def check_ratings(fitted: Fitted, fold: Fold) -> Check:
    predictor, rated = fitted.recommender.ratings, fold.outcomes.rated
    assert predictor is not None
    found = predictor.predict(*as_pairs(fold.history, rated)).columns()
    is_near = np.abs(rated.ratings - found["mean"]) <= predictor.delta
    return _check(
        "ratings",
        wording.about_ratings(fitted),
        fitted,
        found["confidence"],
        is_near,
        rated.users,
        rated.users,
    )


def _check(
    subject: str,
    sentence: str,
    fitted: Fitted,
    confidence: np.ndarray,
    is_hit: np.ndarray,
    users: np.ndarray,
    owners: np.ndarray,
) -> Check:
    """`users` are the run's numbers, 0 for a stranger; `owners` tell strangers apart too."""
    history, evenly, judged = fitted.split.history, np.ones(len(users)), (confidence, is_hit, owners)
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
