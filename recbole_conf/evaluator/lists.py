"""Ranking each user's candidates, a block of users at a time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.hit import HitCalibrator
from recbole_conf.data.candidates import Task
from recbole_conf.evaluator.features import Profile, Ranks, concatenate, hide
from recbole_conf.evaluator.functions import bpr_error
from recbole_conf.model.scorer import Scorer

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Ranking:
    """What one pass found.

    Attributes:
        lists: One entry for each filled place of a list: user, item, rank, score, hit and confidences.
        rows: One entry for each relevant held-out row that has a rival: its BPR error and confidences.
        users: One entry for each user, if asked for: the sum of their hits' ranks, and their candidates.
    """

    lists: Columns
    rows: Columns
    users: Columns


def rank(
    scorer: Scorer,
    task: Task,
    k: int,
    calibrators: Mapping[str, HitCalibrator] | None,
    all_ranks: bool = False,
) -> Ranking:
    """Rank the task's candidates. With `calibrators` None, not even the raw confidence is computed."""
    blocks = [
        _Block(scorer, task, users, calibrators).rank(k, all_ranks) for users in scorer.blocks(task.users)
    ]
    return Ranking(*(concatenate(list(parts)) for parts in zip(*blocks, strict=True)))


def top_items(scores: Tensor, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The row, rank, item and score of each filled place in the rows' top-k lists."""
    values, items = (part.cpu().numpy() for part in scores.topk(min(k, scores.shape[1])))
    rows, places = np.nonzero(values > -np.inf)
    return rows, places + 1, items[rows, places], values[rows, places]


class _Block:
    def __init__(
        self, scorer: Scorer, task: Task, users: np.ndarray, calibrators: Mapping[str, HitCalibrator] | None
    ) -> None:
        self.scorer, self.task, self.users, self.calibrators = scorer, task, users, calibrators
        self.held_rows, self.held = task.relevant.of(users)
        self.candidates = needed = None
        if task.candidates is not None:
            rows, positions = task.candidates.of(users)
            self.candidates = rows, task.candidates.items[positions]
            if not calibrators:
                needed = np.r_[rows, self.held_rows], np.r_[self.candidates[1], task.rivals[self.held]]
        self.scores = scorer.rows(users, needed)
        self.profile = Profile(scorer, users, self.scores) if calibrators else None

    def rank(self, k: int, all_ranks: bool) -> tuple[Columns, Columns, Columns]:
        task = self.task
        # A rating model's confidence is compared with its rating error instead.
        skipped = self.calibrators is None or getattr(self.scorer.model, "predicts_ratings", False)
        pairwise = {} if skipped else self._pairwise()
        if self.candidates is None:
            hide(self.scores, self.users, task.split.train.pairs)
            if task.phase == "test":
                hide(self.scores, self.users, task.split.valid.pairs)
        else:
            index = tuple(map(self.scorer.tensor, self.candidates))
            self.scores = torch.full_like(self.scores, -torch.inf).index_put_(index, self.scores[index])

        rows, ranks, items, scores = top_items(self.scores, k)
        users = self.users[rows]
        lists = {"user": users, "item": items, "rank": ranks, "score": scores}
        lists["hit"] = task.relevant.contains(users, items)
        if self.calibrators is not None:
            lists |= self._confidences(rows, items, scores, task.inclusion(users, items))
        return lists, pairwise, self._all_ranks() if all_ranks else {}

    def _pairwise(self) -> Columns:
        has_rival = self.task.rivals[self.held] > 0
        rows, held = self.held_rows[has_rival], self.held[has_rival]
        items = self.task.relevant.items[held]
        scores = self._read(rows, items)
        error = bpr_error(scores, self._read(rows, self.task.rivals[held]))
        return {"error": error} | self._confidences(rows, items, scores, 1.0)

    def _all_ranks(self) -> Columns:
        scores = self._read(self.held_rows, self.task.relevant.items[self.held])
        ranks = Ranks(self.scores).of(self.held_rows, scores)
        sizes = self.scores.isfinite().sum(dim=1).cpu().numpy()
        return {"rank_sum": np.bincount(self.held_rows, ranks, len(self.users)), "candidates": sizes}

    def _read(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.scores[self.scorer.tensor(rows), self.scorer.tensor(items)].cpu().numpy()

    def _confidences(
        self, rows: np.ndarray, items: np.ndarray, scores: np.ndarray, inclusion: np.ndarray | float
    ) -> Columns:
        columns = {"raw_confidence": self.scorer.raw_confidence(self.users[rows], items, scores)}
        if self.calibrators and self.profile:
            features = self.profile.features(rows, items, scores)
            for prefix, fitted in self.calibrators.items():
                probability = (
                    fitted.test_probability if self.task.phase == "test" else fitted.valid_probability
                )
                columns[f"{prefix}confidence"] = probability(features, inclusion)
        return columns
