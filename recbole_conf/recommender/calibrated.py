"""The one way from scores to features to a probability."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.classic import CEILING, RAW_SCORE
from recbole_conf.calibration.hit_features import HitFeatures, ItemFeatures, hide
from recbole_conf.calibration.methods import prefix_of
from recbole_conf.core.arrays import Columns, Places, concatenate
from recbole_conf.core.pairs import PairSet
from recbole_conf.core.protocols import Calibrator, Event, Scorer
from recbole_conf.core.queries import Queries
from recbole_conf.recommender.rating_predictor import RatingPredictor

_SUMMED_PLACES = 20  # where only one item can be a hit, the chances of a user's best add up to 1 at most


@dataclass(frozen=True)
class CalibratedRecommender:
    """Answers queries with scores and the probability of `event`. It holds no split.

    Attributes:
        items: What the rows that the model was fitted on say of each item.
        scores_at_once: The most scores that are held at one time.
        ratings: For a rating model, what it says of ratings.
        calibrators: By name. `main` gives `confidence`; with none, only the raw confidence is stated.
    """

    scorer: Scorer
    event: Event
    items: ItemFeatures
    scores_at_once: int
    ratings: RatingPredictor | None = None
    calibrators: Mapping[str, Calibrator] = field(default_factory=dict)

    def blocks(self, count: int) -> Iterator[slice]:
        """Slices of `count` queries, each small enough to assess."""
        size = max(self.scores_at_once // self.items.n_items, 1)
        return (slice(start, start + size) for start in range(0, count, size))

    def assess(self, queries: Queries, needed: Places | None = None) -> Assessment:
        """Score one block. `needed` may name the only pairs that will be read."""
        return Assessment(self, queries, None if self.calibrators else needed)  # features need every score

    def predict(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Columns:
        """`score` and the confidences of each pair, in their order. Item 0 gets the user's mean score.

        A pair that has no score gets NaN throughout.
        """
        order, found = np.argsort(rows, kind="stable"), []
        rows, items = rows[order], items[order]
        for block in self.blocks(len(queries)):
            inside = slice(*np.searchsorted(rows, [block.start, block.stop]))
            assessment, places = self.assess(queries[block]), (rows[inside] - block.start, items[inside])
            values = assessment.read(places)
            is_unknown = places[1] == 0
            if is_unknown.any():
                means = assessment.scores.values[:, 1:].nan_to_num(neginf=torch.nan).nanmean(dim=1)
                values[is_unknown] = means.cpu().numpy()[places[0][is_unknown]]
            has_score = np.isfinite(values)
            values[~has_score] = 0
            columns = {"score": values} | assessment.confidences(*places, values)
            found.append({name: np.where(has_score, column, np.nan) for name, column in columns.items()})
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
            assessment = self.assess(queries[block])
            assessment.leave_out(hidden.places(owners[block]))
            if allowed is not None:
                assessment.listable.masked_fill_(
                    torch.as_tensor(~allowed, device=assessment.listable.device), -torch.inf
                )
            top = assessment.top(k)
            top |= assessment.confidences(top["row"], top["item"], top["score"])
            found.append(top | {"row": top["row"] + block.start})
        return concatenate(found)


class Assessment:
    """One block of queries, scored. A pair is given as its query's row in the block, and its item."""

    def __init__(self, recommender: CalibratedRecommender, queries: Queries, needed: Places | None) -> None:
        self.recommender, self.queries = recommender, queries
        self.scores = recommender.scorer.score(queries, needed)

    @cached_property
    def listable(self) -> Tensor:
        """The scores, with those that no list may hold struck out.

        Calibrators need the scores whole, so they get a copy. Without any, read all else before striking out.
        """
        return self.scores.values.clone() if self.recommender.calibrators else self.scores.values

    def read(self, places: Places) -> np.ndarray:
        return self.scores.values[self._index(places)].cpu().numpy()

    def leave_out(self, places: Places) -> None:
        hide(self.listable, places)

    def keep_only(self, places: Places) -> None:
        index = self._index(places)
        self.listable = torch.full_like(self.listable, -torch.inf).index_put_(index, self.listable[index])

    def top(self, k: int) -> Columns:
        """The `row`, `item`, `rank` and `score` of each filled place in the lists of length `k`."""
        return _top(self.listable, k)

    @cached_property
    def hit_features(self) -> HitFeatures:
        return HitFeatures(self.queries, self.scores, self.recommender.items, self.recommender.event)

    def features(self, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
        """What a calibrator is given. `rows` must be in ascending order, and `values` are the pairs' scores."""
        ceiling = self.recommender.event.ceiling(self.queries.users[rows])
        return self.hit_features.of(rows, items, values) | {CEILING: ceiling, RAW_SCORE: values}

    def confidences(
        self, rows: np.ndarray, items: np.ndarray, values: np.ndarray, inclusion: np.ndarray | float = 1.0
    ) -> Columns:
        """The model's own, and each calibrator's. `inclusion` is the chance that a miss is a candidate."""
        recommender, found = self.recommender, self.scores.own_confidences(rows, items, values)
        if recommender.calibrators:
            features = self.features(rows, items, values)
            for name, calibrator in recommender.calibrators.items():
                chance, users = calibrator.predict(features), self.queries.users[rows]
                confidence = recommender.event.probability(chance, users, inclusion)
                if recommender.event.has_one_hit:
                    confidence /= self._excess(calibrator)[rows]
                found[f"{prefix_of(name)}confidence"] = confidence
        return found

    def _excess(self, calibrator: Calibrator) -> np.ndarray:
        """For each query, the sum of its best items' chances, or 1 if that is more. Each is calibrated on its own."""
        rows, features = self._of_the_best
        chances = self.recommender.event.probability(
            calibrator.predict(features), self.queries.users[rows], 1.0
        )
        return np.maximum(np.bincount(rows, chances, len(self.queries)), 1)

    @cached_property
    def _of_the_best(self) -> tuple[np.ndarray, Columns]:
        best = _top(self.hit_features.open_scores, _SUMMED_PLACES)
        return best["row"], self.features(best["row"], best["item"], best["score"])

    def _index(self, places: Places) -> tuple[Tensor, ...]:
        return tuple(torch.as_tensor(part, device=self.listable.device) for part in places)


def _top(scores: Tensor, k: int) -> Columns:
    values, items = (part.cpu().numpy() for part in scores.topk(min(k, scores.shape[1])))
    rows, places = np.nonzero(values > -np.inf)
    return {"row": rows, "item": items[rows, places], "rank": places + 1, "score": values[rows, places]}
