"""Lists of items that users have not had, with or without a promised precision."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.calibration.risk import Lists, choose_threshold
from recbole_conf.config import rules
from recbole_conf.data.values import tokens
from recbole_conf.errors import UserError
from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.evaluator.features import Profile, concatenate, hide
from recbole_conf.evaluator.lists import top_items
from recbole_conf.model.scorer import Scorer
from recbole_conf.serving.predict import internal_ids

logger = logging.getLogger(__name__)

_LEVEL = rules.number("(0, 1)")


@dataclass(frozen=True)
class Promise:
    """`served` is the share of the `users` tested who would get a list at `threshold`."""

    threshold: float
    min_precision: float
    risk: float
    k: int
    users: int
    served: float
    exchangeable: bool

    def __str__(self) -> str:
        caveat = (
            ""
            if self.exchangeable
            else " This split is not random, so it holds only if later rows are like those."
        )
        return (
            f"Keeping items with confidence >= {self.threshold:g}. With probability {100 - 100 * self.risk:g}%, "
            f"the users who "
            f"get a list of up to {self.k} have a mean precision of at least {self.min_precision:g} on held-out "
            f"interactions. It was tested on {self.users} validation users, "
            f"of whom {self.served:.0%} got a list.{caveat}"
        )


def promise(evaluation: Evaluation, min_precision: float, k: int, risk: float) -> Promise:
    level, risk, k = _LEVEL("min_precision", min_precision), _LEVEL("risk", risk), rules.integer(1)("k", k)
    _require_confidence(evaluation)
    users, config, split = evaluation.spare_users, evaluation.config, evaluation.split
    if not len(users):
        raise UserError(
            f"A precision of {level:g} cannot be promised: there are too few validation users to test it."
        )
    scorer = evaluation.scorer()
    depth = min(k + int(split.valid.pairs.counts[users].max()), 20 * k, scorer.n_items)
    found = concatenate(
        [_validation_lists(evaluation, scorer, block, depth) for block in scorer.blocks(users)]
    )
    by_chance = config["eval_args"]["order"] == "RO" and "TS" not in config["eval_args"]["split"]
    exchangeable = by_chance and not config["benchmark_filename"]
    lists = Lists(**found, ratio=split.held_out_ratios[users], k=k, exchangeable=exchangeable)
    if (threshold := choose_threshold(lists, level, risk)) is None:
        raise UserError(
            f"A precision of {level:g} cannot be promised: no threshold reaches it clearly enough on "
            f"{len(users)} validation users. Ask for less, or filter with min_confidence and no promise."
        )
    return Promise(
        threshold, level, risk, k, len(users), float(lists.precision(threshold)[1].mean()), exchangeable
    )


def _validation_lists(
    evaluation: Evaluation, scorer: Scorer, users: np.ndarray, depth: int
) -> dict[str, np.ndarray]:
    profile = Profile(scorer, users, scorer.rows(users))
    rows, ranks, items, scores = top_items(profile.scores, depth)
    stated = evaluation.calibrators[""].test_probability(profile.features(rows, items, scores))
    shape, places = (len(users), depth), (rows, ranks - 1)
    lists = {
        "confidence": np.full(shape, -1.0),
        "is_valid": np.zeros(shape, bool),
        "is_hit": np.zeros(shape, bool),
    }
    lists["confidence"][places] = np.nan_to_num(stated, nan=-1)
    lists["is_valid"][places] = evaluation.split.valid.pairs.contains(users[rows], items)
    lists["is_hit"][places] = evaluation.valid.relevant.contains(users[rows], items)
    return lists


def _require_confidence(evaluation: Evaluation) -> None:
    if not evaluation.calibrators:
        raise UserError(
            "This run has no calibrated confidence to filter by. Train with calibration and validation rows."
        )


def recommendations(
    evaluation: Evaluation,
    users: Any,
    k: int,
    min_confidence: float | None,
    min_precision: float | None,
    risk: float,
) -> Iterator[pd.DataFrame]:
    """The lists of a block of users at a time, in the order asked for."""
    split, k, threshold = evaluation.split, rules.integer(1)("k", k), None
    if min_confidence is not None:
        threshold = rules.SHARE("min_confidence", min_confidence)
        _require_confidence(evaluation)
    if min_precision is not None:
        if threshold is not None:
            raise UserError("Give min_confidence or min_precision, not both: the second chooses the first.")
        promised = promise(evaluation, min_precision, k, risk)
        logger.info("%s", promised)
        threshold = promised.threshold

    ids = split.user_ids[1:] if users is None else _user_ids(users)
    numbers, scorer = internal_ids(split.user_ids, ids), evaluation.scorer()
    if unknown := (numbers == 0).sum():
        fate = "the most popular items" if threshold is None else "no list, since their confidence is unknown"
        logger.warning(
            "%d users are not in the data, such as '%s'. They get %s.", unknown, ids[numbers == 0][0], fate
        )
    for places in scorer.blocks(np.arange(len(ids))):
        lists = _lists(evaluation, scorer, numbers[places], k)
        lists.insert(0, "user_id", ids[places][lists.pop("row")])
        yield lists if threshold is None else lists[lists.confidence >= threshold]


def _user_ids(users: Any) -> np.ndarray:
    if isinstance(users, pd.DataFrame):
        if "user_id" not in users:
            raise UserError("A frame of users needs a column user_id.")
        users = users["user_id"]
    listed = [users] if isinstance(users, str) or not isinstance(users, Iterable) else list(users)
    if not len(ids := tokens(pd.Series(listed, dtype=object)).dropna().unique()):
        raise UserError("users is empty. Leave it out to recommend for all users.")
    return ids


def _lists(evaluation: Evaluation, scorer: Scorer, numbers: np.ndarray, k: int) -> pd.DataFrame:
    split, calibrator, parts = evaluation.split, evaluation.calibrators.get(""), []
    if len(places := np.flatnonzero(numbers)):
        users = numbers[places]
        matrix = scorer.rows(users)
        profile = Profile(scorer, users, matrix) if calibrator else None
        for part in (split.train, split.valid, split.test):
            hide(matrix, users, part.pairs)
        rows, ranks, items, scores = top_items(matrix, k)
        columns = {"row": places[rows], "item_id": split.item_ids[items], "rank": ranks, "score": scores}
        columns["raw_confidence"] = scorer.raw_confidence(users[rows], items, scores)
        if calibrator and profile:
            columns["confidence"] = calibrator.test_probability(profile.features(rows, items, scores))
        parts.append(pd.DataFrame(columns))
    if len(places := np.flatnonzero(numbers == 0)):
        popular = split.item_ids[1:][np.argsort(-split.train.pairs.item_counts[1:], kind="stable")[:k]]
        rows, ranks = np.divmod(np.arange(len(places) * len(popular)), len(popular))
        parts.append(pd.DataFrame({"row": places[rows], "item_id": popular[ranks], "rank": ranks + 1}))
    lists = pd.concat(parts).sort_values("row", kind="stable")
    lists = lists.reindex(columns=["row", "item_id", "rank", "score", "raw_confidence", "confidence"])
    return lists.assign(known=numbers[lists.row] > 0)
