"""The one way from scores to features to a probability."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.classic import CEILING, LOG_ODDS, RAW_SCORE
from recbole_conf.calibration.methods import Calibrator, prefix_of
from recbole_conf.calibration.rating_predictor import RatingPredictor
from recbole_conf.calibration.scorer import Scorer, best_places, hide, only_allowed, values_at, where_scored
from recbole_conf.data.arrays import Columns, Places, concatenate
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet
from recbole_conf.task.features import ItemFeatures

if TYPE_CHECKING:
    from recbole_conf.task.base import Task
    from recbole_conf.task.folds import Fold


@dataclass(frozen=True)
class CalibratedScorer:
    """Answers queries, by internal ids, with scores and the probability of the task's event.

    Attributes:
        items: What the rows that the model was fitted on say of each item.
        ratings: For a rating model, what it says of ratings.
        calibrators: By name. `main` gives `confidence`; with none, only the raw confidence is stated.
        odds_factor: What their odds are multiplied by; and for some of them, by their `relative_odds` too.
    """

    scorer: Scorer
    task: Task
    items: ItemFeatures
    ratings: RatingPredictor | None = None
    calibrators: Mapping[str, Calibrator] = field(default_factory=dict)
    odds_factor: float = 1.0
    relative_odds: Mapping[str, float] = field(default_factory=dict)

    def blocks(self, count: int) -> Iterator[slice]:
        """Slices of `count` queries, each small enough to assess."""
        wanted = self.task.settings.evaluation.eval_batch_size // self.items.n_items
        size = max(self.scorer.queries_at_once(wanted), 1)
        return (slice(start, start + size) for start in range(0, count, size))

    def assess(self, queries: Queries, needed: Places | None = None) -> Assessment:
        """Score one block. `needed` may name the only pairs that will be read."""
        return Assessment(self, queries, None if self.calibrators else needed)  # features need every score

    def assessments(self, history: Events, users: np.ndarray) -> Iterator[tuple[int, Assessment]]:
        """Each block of these users, with the position of its first."""
        return (
            (block.start, self.assess(history.queries(users[block]))) for block in self.blocks(len(users))
        )

    def cross_fitted(self, fold: Fold, leaves_spare_users: bool) -> CalibratedScorer:
        reranker = self.scorer.reranker.cross_fitted(fold, leaves_spare_users)
        return replace(self, scorer=self.scorer.with_reranker(reranker))

    def predict(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Columns:
        """`score` and the confidences of each pair, in their order. Item 0 gets the user's mean score."""
        order, found = np.argsort(rows, kind="stable"), []
        rows, items = rows[order], items[order]
        for block in self.blocks(len(queries)):
            inside = slice(*np.searchsorted(rows, [block.start, block.stop]))
            found.append(self._of_pairs(queries[block], (rows[inside] - block.start, items[inside])))
        return {name: values[np.argsort(order)] for name, values in concatenate(found).items()}

    def recommend(
        self,
        queries: Queries,
        k: int,
        hidden: PairSet,
        owners: np.ndarray | None = None,
        allowed: np.ndarray | None = None,
    ) -> Columns:
        """`row`, `item`, `rank`, `score` and the confidences of each query's best `k` items outside `hidden`.

        Args:
            owners: Each query's user in `hidden`, if that is not its own.
            allowed: For each item, whether a list may hold it. The confidences do not depend on this.
        """
        found, owners = [], queries.users if owners is None else owners
        for block in self.blocks(len(queries)):
            lists = self._lists(queries[block], k, hidden.places(owners[block]), allowed)
            found.append(lists | {"row": lists["row"] + block.start})
        return concatenate(found)

    def _of_pairs(self, queries: Queries, pairs: Places) -> Columns:
        is_unknown = pairs[1] == 0
        if not (self.calibrators or is_unknown.any()):
            return self.scorer.score(queries, pairs)
        assessment = self.assess(queries)
        values = assessment.read(pairs)
        if is_unknown.any():
            means = assessment.scores.values[:, 1:].nan_to_num(neginf=torch.nan).nanmean(dim=1)
            values[is_unknown] = means.cpu().numpy()[pairs[0][is_unknown]]
        return where_scored(values, partial(assessment.confidences, *pairs))

    def _lists(self, queries: Queries, k: int, closed: Places, allowed: np.ndarray | None) -> Columns:
        if not self.calibrators:
            return self.scorer.candidates(queries, k, closed, allowed)
        assessment = self.assess(queries)
        best = best_places(only_allowed(hide(assessment.listable, closed), allowed), k)
        return best | assessment.confidences(best["row"], best["item"], best["score"])


class Assessment:
    """One block of queries, scored. A pair is given as its query's row in the block, and its item.

    A calibrator is told where a pair's score stands among those of the items that are open to the user. Those are
    all outside the history, whatever else a list leaves out, so a pair has the same features wherever it is met.
    Where repeats are allowed, every item is open.
    """

    def __init__(self, owner: CalibratedScorer, queries: Queries, needed: Places | None) -> None:
        self.owner, self.task, self.queries = owner, owner.task, queries
        self.scores = owner.scorer.score_all(queries, needed)

    @cached_property
    def listable(self) -> Tensor:
        """The scores, with those that no list may hold struck out.

        Calibrators need the scores whole, so they get a copy. Without any, read all else before striking out.
        """
        return self.scores.values.clone() if self.owner.calibrators else self.scores.values

    @cached_property
    def open_scores(self) -> Tensor:
        """[queries, items], with the items that are not open at minus infinity."""
        scores = self.scores.values.clone()
        return scores if self.task.allows_repeats else hide(scores, self.queries.history.had())

    def read(self, places: Places) -> np.ndarray:
        return values_at(self.scores.values, places)

    def leave_out(self, places: Places) -> None:
        hide(self.listable, places)

    def keep_only(self, places: Places) -> None:
        index = tuple(torch.as_tensor(part, device=self.listable.device) for part in places)
        self.listable = torch.full_like(self.listable, -torch.inf).index_put_(index, self.listable[index])

    def top(self, k: int) -> Columns:
        return best_places(self.listable, k)

    def confidences(
        self, rows: np.ndarray, items: np.ndarray, values: np.ndarray, inclusion: np.ndarray | float = 1.0
    ) -> Columns:
        """The model's own, and each calibrator's. `inclusion` is the chance that a miss is a candidate."""
        found = self.scores.own_confidences(rows, items, values)
        features = self.features(rows, items, values) if self.owner.calibrators else {}
        for name in self.owner.calibrators:
            confidence = self._probability(name, features, rows, inclusion)
            sum_of_best = partial(self._sum_of_best, name, rows)
            found[f"{prefix_of(name)}confidence"] = self.task.coherent(confidence, sum_of_best)
        return found

    def features(self, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
        """What a calibrator is given. `rows` must be in ascending order, and `values` are the pairs' scores."""
        features = {"log_rank": np.log(np.maximum(self._ranks.of(rows, values), 1))}
        features |= {name: column[rows] for name, column in self._of_users.items()}
        features |= self.task.calibrator_features(self.queries, (rows, items), self.owner.items)
        beside = {CEILING: self.task.ceiling(self.queries.users[rows]), RAW_SCORE: values}
        if self.scores.are_log_odds:  # with nothing of the item, which could reorder the chances
            return features | {LOG_ODDS: values.astype(float)} | beside
        top, mean, std, log_total = self._moments[:, rows]
        features = {"z_score": np.arcsinh((values - top - mean) / std)} | features
        features |= self.task.pair_features(self.queries, (rows, items), self.owner.items)
        if not self.task.spans_fits:
            features |= {"score": values.astype(float), "log_softmax": values - top - log_total}
            if (sigma := self.scores.sigma(rows, items)) is not None:
                features["log_sigma"] = np.log(np.maximum(sigma, 1e-12, dtype=float))
        return features | beside

    def _probability(
        self, name: str, features: Columns, rows: np.ndarray, inclusion: np.ndarray | float = 1.0
    ) -> np.ndarray:
        owner, users = self.owner, self.queries.users[rows]
        factor = owner.odds_factor * owner.relative_odds.get(name, 1.0)
        return self.task.probability(owner.calibrators[name].predict(features), users, inclusion, factor)

    def _sum_of_best(self, name: str, rows: np.ndarray, count: int) -> np.ndarray:
        """For each of `rows`, of the chances of its query's best open items."""
        best = best_places(self.open_scores, count)
        chances = self._probability(
            name, self.features(best["row"], best["item"], best["score"]), best["row"]
        )
        return np.bincount(best["row"], chances, len(self.queries))[rows]

    @cached_property
    def _of_users(self) -> Columns:
        return self.task.user_features(self.queries, self.owner.items)

    @cached_property
    def _ranks(self) -> Ranks:
        return Ranks(self.open_scores)

    @cached_property
    def _moments(self) -> np.ndarray:
        """[4, queries]: the top score and, of the gaps to it, their mean, their std and the log of their exps' sum."""
        scores = self._ranks.ascending.cpu().numpy()
        is_open, top = scores > -np.inf, np.where(scores[:, -1:] > -np.inf, scores[:, -1:], 0)
        gaps = scores - top  # moments about the top score keep their precision whatever the offset
        log_total = np.log(np.maximum(np.exp(gaps).sum(axis=1), 1))
        gaps[~is_open] = 0
        n_open = np.maximum(np.count_nonzero(is_open, axis=1), 1)
        mean = gaps.sum(axis=1) / n_open
        variance = np.square(gaps, out=gaps).sum(axis=1) / n_open - mean**2
        return np.array([top[:, 0], mean, np.sqrt(np.maximum(variance, 1e-24)), log_total])


class Ranks:
    """Where a score stands in its row of a matrix. Equal scores share their mean rank."""

    def __init__(self, scores: Tensor) -> None:
        # numpy's vectorised sort is many times faster than torch's on a CPU.
        self.ascending = torch.from_numpy(np.sort(scores.numpy())) if scores.is_cpu else scores.sort().values

    def of(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rank, from 1, of each value. `rows` must be in ascending order."""
        counts = np.bincount(rows, minlength=len(self.ascending))
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        padded = np.zeros((len(counts), counts.max(initial=0)), values.dtype)
        padded[rows, places] = values
        queries = torch.as_tensor(padded).to(self.ascending)
        below, upto = (torch.searchsorted(self.ascending, queries, right=side) for side in (False, True))
        return self.ascending.shape[1] - ((below.cpu().numpy() + upto.cpu().numpy())[rows, places] - 1) / 2
