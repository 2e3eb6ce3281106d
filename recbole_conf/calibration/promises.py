"""Learn-then-Test (Angelopoulos et al. 2021): a confidence threshold with a promised precision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

# The thresholds that are tried, from the top down. A forecast's confidences can be tiny, and need the second.
EVEN_STEPS = np.arange(199, -1, -1) / 200
PROPORTIONAL_STEPS = np.array([*(float(f"{step:.3g}") for step in 0.95 ** np.arange(1, 200)), 0])
_STAKES = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7])


@dataclass(frozen=True)
class PromiseLists:
    """Some users' ranked items, validation items included. All arrays are [users, depth].

    `confidence` is -1 in an empty place. `ratio` [users] is the test rows for each validation row.
    Lists that `are_of_later_events` have hits of the promised event itself.
    """

    confidence: np.ndarray
    is_valid: np.ndarray
    is_hit: np.ndarray
    ratio: np.ndarray
    k: int
    exchangeable: bool
    items: np.ndarray
    are_of_later_events: bool = False

    @classmethod
    def plain(cls, confidence: np.ndarray, is_hit: np.ndarray, items: np.ndarray, k: int) -> PromiseLists:
        return cls(confidence, is_hit, is_hit, np.ones(len(confidence)), k, False, items, True)

    def only(self, allowed: np.ndarray) -> PromiseLists:
        """With the other items left out. `allowed` has an entry for each item.

        What would have moved up from beyond a list's end is unknown. It counts as misses with the confidence of
        that end, which can only make a promise harder to give.
        """
        is_kept = allowed[self.items] & (self.confidence >= 0)
        order = np.argsort(~is_kept, axis=1, kind="stable")

        def moved_up(values: np.ndarray, beyond: np.ndarray | bool) -> np.ndarray:
            return np.take_along_axis(np.where(is_kept, values, beyond), order, axis=1)

        confidence, items = moved_up(self.confidence, self.confidence[:, -1:]), moved_up(self.items, False)
        labels = moved_up(self.is_valid, False), moved_up(self.is_hit, False)
        return replace(self, confidence=confidence, is_valid=labels[0], is_hit=labels[1], items=items)

    def precision(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """For each user, an estimate of their test list's precision, and whether they would get a list.

        A test list hides the validation items. If held-out rows fall to validation or test by chance, then a
        validation item put back alone does as well, on average, as a test item does. So each counts
        1 / the length of the list that it would join, times the ratio.
        """
        if not self.exchangeable:
            shown = self.confidence[:, : self.k] >= threshold
            hits = (shown & self.is_hit[:, : self.k]).sum(axis=1) * np.minimum(self.ratio, 1)
            return hits / np.maximum(shown.sum(axis=1), 1), shown.sum(axis=1) > 0
        hits, companions, listed = (
            np.bincount(rows[confidence >= threshold], minlength=len(self.ratio))
            for rows, confidence in self._roles
        )
        return hits * self.ratio / (1 + companions), listed > 0

    def expected_evidence(self, threshold: float, level: float) -> float:
        """How clearly the level should show if the confidences are right. It reads no label."""
        passes = self._by_place >= threshold
        counts, sums = passes.sum(axis=0), np.einsum("ku,ku->u", self._by_place, passes)
        margins = sums[counts > 0] / counts[counts > 0] - level
        return float(margins.sum() / np.sqrt((1 / counts[counts > 0]).sum() + 1))

    @cached_property
    def _by_place(self) -> np.ndarray:
        """The first k confidences, [k, users]."""
        return np.ascontiguousarray(self.confidence[:, : self.k].T)

    @cached_property
    def _roles(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The users and confidences of the hits that would join a list, the items beside them, and the test lists."""
        others = ~self.is_valid
        place = np.cumsum(others, axis=1) - others
        roles = self.is_hit & (place < self.k), others & (place < self.k - 1), others & (place < self.k)
        return [(np.nonzero(role)[0], self.confidence[role]) for role in roles]


def choose_threshold(
    windows: Sequence[PromiseLists], level: float, risk: float, steps: np.ndarray
) -> float | None:
    """The lowest threshold, walking down, at which every window rejects "served users' mean precision <= level"."""

    def passes(lists: PromiseLists, threshold: float) -> bool:
        precision, served = lists.precision(threshold)
        # A user with no list counts neither for nor against.
        return log_e_value(precision / level - served) >= -np.log(risk)

    clearest = np.argmax([min(lists.expected_evidence(step, level) for lists in windows) for step in steps])
    chosen = None
    for threshold in steps[clearest:]:
        if not all(passes(lists, threshold) for lists in windows):
            break
        chosen = float(threshold)
    return chosen


def log_e_value(gains: np.ndarray) -> float:
    """The log wealth from betting on independent gains of at least -1, averaged over some stakes.

    If their mean is at most 0, Markov's inequality lets the wealth reach 1 / risk with chance at most risk.
    """
    return float(logsumexp(np.log1p(np.outer(_STAKES, gains)).sum(axis=1)) - np.log(len(_STAKES)))
