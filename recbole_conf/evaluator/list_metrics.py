"""Ranking each user's candidates in a fold, and from that to the metrics, through RecBole's evaluator."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from recbole.config import Config
from recbole.evaluator import Evaluator
from recbole.evaluator import register as tables
from recbole.evaluator.base_metric import AbstractMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_conf.calibration.calibrated import CalibratedScorer, Ranks
from recbole_conf.config.errors import UserError
from recbole_conf.config.machine import gigabytes, usable_memory
from recbole_conf.config.sections import Settings
from recbole_conf.data.arrays import Columns, concatenate
from recbole_conf.data.events import Events
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.catalogue import STAGED, Metric, Subject
from recbole_conf.evaluator.formulas import bpr_error
from recbole_conf.evaluator.own_metrics import own_metrics
from recbole_conf.task.folds import Fold

_USUAL_LENGTH = 1000  # up to here a list may be longer than the catalogue, so that one topk suits all data
_BYTES_A_PLACE = 64  # the lists' columns and the evaluator's matrices


@dataclass(frozen=True)
class Ranking:
    """What one pass found.

    Attributes:
        lists: One entry for each filled place of a list: user, item, rank, score, hit and confidences.
        rivals: One entry for each relevant outcome that has a rival: its BPR error and confidences.
        users: One entry for each user: the sum of their hits' ranks, and their number of candidates.
    """

    lists: Columns
    rivals: Columns
    users: Columns


def rank(scorer: CalibratedScorer, fold: Fold, k: int, subjects: Subject) -> Ranking:
    """The lists, and beyond them only what metrics of these `subjects` need."""
    users = fold.asked_users
    blocks = [_Block(scorer, fold, users[block]).rank(k, subjects) for block in scorer.blocks(len(users))]
    return Ranking(*map(concatenate, zip(*blocks, strict=True)))


class _Block:
    def __init__(self, scorer: CalibratedScorer, fold: Fold, users: np.ndarray) -> None:
        self.fold, self.users = fold, users
        self.hit_rows, self.hit_positions = fold.relevant.of(users)
        self.candidates = needed = None
        if fold.candidates is not None:
            self.candidates = rows, items = fold.candidates.pairs.places(users)
            needed = np.r_[rows, self.hit_rows], np.r_[items, fold.rivals[self.hit_positions]]
        self.assessment = scorer.assess(fold.history.queries(users), needed)

    def rank(self, k: int, subjects: Subject) -> tuple[Columns, Columns, Columns]:
        fold, assessment = self.fold, self.assessment
        rivals = self._against_rivals() if Subject.RIVALS in subjects else {}
        if self.candidates is None:
            assessment.leave_out(fold.hidden.places(self.users))
        else:
            assessment.keep_only(self.candidates)

        lists = assessment.top(k)
        rows, items = lists.pop("row"), lists["item"]
        lists |= {"user": self.users[rows], "hit": fold.relevant.contains(self.users[rows], items)}
        if Subject.PLACES in subjects:
            inclusion = fold.inclusion(lists["user"], items)
            lists |= assessment.confidences(rows, items, lists["score"], inclusion)
        if Subject.SPREADS in subjects and (sigma := assessment.scores.sigma(rows, items)) is not None:
            lists["sigma"] = sigma
        return lists, rivals, self._all_ranks() if Subject.RANKINGS in subjects else {}

    def _against_rivals(self) -> Columns:
        has_rival = self.fold.rivals[self.hit_positions] > 0
        for side in (self.fold.relevant.items, self.fold.rivals):  # given scores may lack either
            has_rival &= np.isfinite(self.assessment.read((self.hit_rows, side[self.hit_positions])))
        rows, positions = self.hit_rows[has_rival], self.hit_positions[has_rival]
        items = self.fold.relevant.items[positions]
        scores = self.assessment.read((rows, items))
        error = bpr_error(scores, self.assessment.read((rows, self.fold.rivals[positions])))
        return {"error": error} | self.assessment.confidences(rows, items, scores)

    def _all_ranks(self) -> Columns:
        listable = self.assessment.listable
        scores = self.assessment.read((self.hit_rows, self.fold.relevant.items[self.hit_positions]))
        rank_sums = np.bincount(self.hit_rows, Ranks(listable).of(self.hit_rows, scores), len(self.users))
        return {"rank_sum": rank_sums, "candidates": listable.isfinite().sum(dim=1).cpu().numpy()}


def require_measurable(topk: Collection[int], users: int, items: int) -> None:
    """Refuse lists that are far too long. RecBole's formulas hold every place of a list, also the empty ones."""
    if (k := max(topk)) > max(items, _USUAL_LENGTH):
        raise UserError(f"topk has {k:,}, but there are only {items:,} items. Ask for {items} or fewer.")
    if (needed := _BYTES_A_PLACE * users * k) > (usable := usable_memory()):
        raise UserError(
            f"Lists of {k:,} items for {users:,} users would need about {gigabytes(needed)}, and this process "
            f"may use {gigabytes(usable)}. Lower topk."
        )


def list_metrics(
    ranking: Ranking, fold: Fold, names: Collection[str], settings: Settings
) -> dict[str, float]:
    """The named metrics at every k of `topk`, unrounded. Those that are undefined are left out."""
    evaluation = settings.evaluation
    data = _collect(ranking, fold, max(evaluation.topk))
    if needs_gains(names):
        _collect_gains(
            data, fold, RatingScale.of(np.asarray(fold.history.ratings), settings.data.rating_scale)
        )
    if not len(fold.users):  # RecBole's formulas need a user with something to find
        names = [name for name in names if keys.metric_of(name).is_about_confidence]
    register_metrics(built_in := [name for name in names if not keys.metric_of(name).own_class])
    options = {"metrics": built_in, "topk": evaluation.topk, "tail_ratio": evaluation.tail_ratio}
    with np.errstate(invalid="ignore"):
        values = Evaluator(options | {"metric_decimal_place": 15}).evaluate(data)
        values |= own_metrics(names, data, settings)
    return {key: float(value) for key, value in values.items() if np.isfinite(value)}


def needs_gains(names: Collection[str]) -> bool:
    return any("gain" in keys.metric_of(name).needs for name in names)


def _collect(ranking: Ranking, fold: Fold, k: int) -> DataStruct:
    lists, history = ranking.lists, fold.history.pairs
    asked = fold.asked_users
    place = np.searchsorted(asked, lists["user"]), lists["rank"] - 1

    def matrix(values: np.ndarray, empty: float) -> np.ndarray:
        filled = np.full((len(asked), k), empty)
        filled[place] = values
        return filled

    # Confidence is measured on all lists, and accuracy on those of the users who had something to find.
    data, hits, seeking = DataStruct(), matrix(lists["hit"], 0), np.searchsorted(asked, fold.users)
    data.set("rec.hit", hits)
    data.set("rec.topk", torch.from_numpy(np.c_[hits[seeking], fold.n_wanted[fold.users]]))
    data.set("rec.items", torch.from_numpy(matrix(lists["item"], 0)[seeking]))
    data.set("data.num_items", history.shape[1])
    seen = np.flatnonzero(history.item_counts)
    data.set("data.count_items", dict(zip(seen.tolist(), history.item_counts[seen].tolist(), strict=True)))
    if users := ranking.users:
        ranks = np.c_[users["rank_sum"], users["candidates"], fold.relevant.counts[asked]]
        data.set("rec.meanrank", torch.from_numpy(ranks[ranks[:, 2] > 0]))
    data.set("data.num_users", history.shape[0])
    active = np.flatnonzero(history.counts)
    data.set("data.count_users", dict(zip(active.tolist(), history.counts[active].tolist(), strict=True)))
    data.set("rec.list_score", matrix(lists["score"], np.nan))
    for column in lists:
        if column.endswith(("confidence", "sigma")):
            data.set(f"rec.{column}", matrix(lists[column], np.nan))
    for column, values in ranking.rivals.items():
        data.set(f"row.{column}", values)
    return data


def _collect_gains(data: DataStruct, fold: Fold, scale: RatingScale) -> None:
    """An outcome's gain is its rating scaled to 0..1; any other item's is 0."""
    rated, items = fold.outcomes.rated, data.get("rec.items").numpy().astype(np.int64)

    def gains_of(events: Events) -> np.ndarray:
        return ((np.asarray(events.ratings) - scale.low) / scale.span).clip(0, 1)

    pairs, gains = rated.pairs, np.zeros(len(rated.pairs))
    np.maximum.at(gains, pairs.position(rated.users, rated.items), gains_of(rated))
    users, found = np.broadcast_to(fold.users[:, None], items.shape), np.zeros(items.shape)
    is_outcome = pairs.contains(users.ravel(), items.ravel()).reshape(items.shape)
    found[is_outcome] = gains[pairs.position(users[is_outcome], items[is_outcome])]

    owners = pairs.users
    if fold.out_of_reach is not None:
        beyond = fold.out_of_reach.rated
        owners, gains = np.r_[owners, beyond.users], np.r_[gains, gains_of(beyond)]
    counts = np.bincount(owners, minlength=pairs.shape[0])
    highest_first, best = gains[np.lexsort((-gains, owners))], np.zeros(items.shape)
    rows, places = np.nonzero(np.arange(items.shape[1]) < counts[fold.users, None])
    best[rows, places] = highest_first[(np.cumsum(counts) - counts)[fold.users[rows]] + places]
    data.set("rec.gain", found)
    data.set("rec.best_gain", best)


class CatalogueMetric(AbstractMetric):
    """Gives nothing where an array that it needs is absent, or the metric is undefined."""

    metric_type = EvaluatorType.RANKING
    name: ClassVar[str]
    metric: ClassVar[Metric]
    metric_need: ClassVar[list[str]]

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.topk = config["topk"]

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        if not all(need in dataobject for need in self.metric_need):
            return {}
        arrays = [np.asarray(dataobject.get(need)) for need in self.metric_need]
        if self.metric.has_length:
            values = {f"{self.name}@{k}": self._value([array[:, :k] for array in arrays]) for k in self.topk}
        else:
            values = {self.name: self._value(arrays)}
        return {key: round(value, self.decimal_place) for key, value in values.items() if value is not None}

    def _value(self, arrays: list[np.ndarray]) -> float | None:
        assert self.metric.function is not None
        if Subject.LISTS not in self.metric.subjects:  # an empty place, or one with no confidence, is NaN
            stated = ~np.isnan(arrays).any(axis=0)
            arrays = [array[stated] for array in arrays]
        return self.metric.function(*arrays)


def register_metrics(names: Iterable[str]) -> None:
    """Enter these metrics in RecBole's four tables."""
    for name in names:
        metric = keys.metric_of(name)
        if name in tables.metrics_dict or metric.needs_ratings:
            continue
        source, prefix = "rec" if metric.has_length else "row", keys.prefix_in(name)
        needs = [f"{source}.{prefix if need in STAGED else ''}{need}" for need in metric.needs]
        smaller = metric.greater_is_better is False
        members = {"name": name, "metric": metric, "metric_need": needs, "smaller": smaller}
        tables.metrics_dict[name] = type(name, (CatalogueMetric,), members)
        tables.metric_information[name] = needs
        tables.metric_types[name] = CatalogueMetric.metric_type
        if smaller:
            tables.smaller_metrics.append(name)
