"""Ranking each user's candidates in a fold, a block of users at a time."""

from dataclasses import dataclass

import numpy as np

from recbole_conf.calibration.calibrated import CalibratedScorer, Ranks
from recbole_conf.data.arrays import Columns, concatenate
from recbole_conf.evaluator.catalogue import Subject
from recbole_conf.evaluator.formulas import bpr_error
from recbole_conf.task.folds import Fold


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
