"""The overall level of a forecast's confidence: how it follows the log, and how far it has been off."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, stdtrit

from recbole_conf.data.arrays import Columns, State

LENGTH = 10  # of the lists by which the level is followed
COVERAGE = 0.8
FEWEST_ERRORS, MOST_ERRORS = 3, 8
TOO_FEW_ERRORS = (
    f"There is no range, as that needs a forecast with {FEWEST_ERRORS} tested or audited windows."
)
_PRIOR_HITS = 20  # which came as stated, so that a thin window moves little
_SHORT_MEMORY, _LONG_MEMORY = 0.4, 4.0  # in horizons
_KEPT_HORIZONS = 12
_QUANTILES = (np.arange(200) + 0.5) / 200


class ExpectedHits(NamedTuple):
    """`lower` and `upper` hold the hits four times in five. They are None where too few windows were tested."""

    expected: float
    lower: int | None = None
    upper: int | None = None

    def __str__(self) -> str:
        about = f"{self.expected:,.{int(self.expected < 10)}f}"
        return about if self.lower is None else f"{about} (80% range {self.lower:,} to {self.upper:,})"


@dataclass(frozen=True)
class Tally:
    """What the lists of the moment `start` stated, and what came of them.

    Attributes:
        variance: That of the hits by chance alone.
        share: Of the horizon's hits, those that should have come by now. `stated` is for that part.
    """

    start: float
    rows: int
    stated: float
    hits: float
    variance: float
    share: float = 1.0

    @classmethod
    def of(cls, start: float, places: Columns, share: float = 1.0) -> Tally:
        """`places` has `confidence`, `hit` and `user`; and `weight`, if a user stands for several."""
        weights = places.get("weight", np.ones(len(places["hit"])))
        stated, hits = share * weights * places["confidence"], weights * places["hit"]
        rows, total = round(weights.sum()), float(hits.sum())
        # A user's places go together. The variance is never less than that of independent ones.
        residuals = np.bincount(places["user"], hits - stated * total / max(stated.sum(), 1e-300))
        variance = max(float(residuals @ residuals), total * max(1 - total / max(rows, 1), 1 / max(rows, 1)))
        return cls(start, rows, float(stated.sum()), total, variance, share)


@dataclass(frozen=True)
class TrackRecord:
    """Attributes:
    followed: What the calibrator states before any factor, in recent windows. They may overlap.
    tested: What was stated beforehand, with the factor of its time, in windows that do not overlap.
    delays: Evenly spaced quantiles of how long a hit took to come, in horizons. Empty if they are unknown.
    """

    followed: Sequence[Tally] = ()
    tested: Sequence[Tally] = ()
    delays: Sequence[float] = ()

    def factor(self, horizon: float, trust_in_latest: float) -> float:
        """For the odds. The latest window has that much of the say, and a longer memory the rest."""
        if not self.followed:
            return 1.0
        starts, stated, hits, shares = np.array(
            [(one.start, one.stated, one.hits, one.share) for one in self.followed]
        ).T
        ages = (starts[shares == shares.max()].max() - starts).clip(min=0) / horizon

        def ratio(memory: float) -> float:
            weights = shares * np.exp(-ages / memory)
            return (weights @ hits + _PRIOR_HITS) / (weights @ stated + _PRIOR_HITS)

        return float(ratio(_SHORT_MEMORY) ** trust_in_latest * ratio(_LONG_MEMORY) ** (1 - trust_in_latest))

    def following(self, tally: Tally, horizon: float) -> TrackRecord:
        """With that tally in place of any earlier one of its lists."""
        recent = [one for one in self.followed if one.start > tally.start - _KEPT_HORIZONS * horizon]
        return replace(self, followed=_with(recent, tally))

    def tested_on(self, tally: Tally) -> TrackRecord:
        return replace(self, tested=_with(self.tested, tally)[-MOST_ERRORS:])

    def known_at(self, moment: float, horizon: float) -> TrackRecord:
        """Without the windows that had not ended by then."""
        followed, tested = (
            [one for one in tallies if one.start + horizon <= moment + 1e-3]
            for tallies in (self.followed, self.tested)
        )
        return replace(self, followed=followed, tested=tested)

    def share_due(self, elapsed: float) -> float:
        """Of a horizon's hits, those that come in this part of it; 0 if that is unknown."""
        if elapsed >= 1 or not self.delays:
            return float(elapsed >= 1)
        return float(np.interp(elapsed, self.delays, np.linspace(0, 1, len(self.delays))))

    def expected_hits(self, stated: float, rows: int) -> ExpectedHits:
        """For that many listed items, whose confidences add up to `stated`.

        Their hits are taken to be Poisson's, in clumps, around `stated` times exp(drift). The drift follows Student's
        distribution, with the size of the tested windows' errors beyond those of chance.
        """
        if len(self.tested) < FEWEST_ERRORS:
            return ExpectedHits(stated)
        told, hits, variances = np.array([(one.stated, one.hits, one.variance) for one in self.tested]).T
        clump = max((variances.sum() + 1) / (hits.sum() + 1), 1)
        squared_error = np.mean(np.log((hits + clump) / (told + clump)) ** 2)
        of_chance = np.mean(clump / (np.maximum(told, hits) + clump))
        drift = np.sqrt(max(squared_error - of_chance, squared_error / 3))
        means = stated * np.exp(drift * stdtrit(len(self.tested), _QUANTILES))

        def chance_of_at_most(count: int) -> float:
            return float(gammaincc((count + 0.5) / clump + 0.5, means / clump).mean())

        tails = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
        lower, upper = (bisect_left(range(rows), tail, key=chance_of_at_most) for tail in tails)
        return ExpectedHits(stated, lower, upper)

    def state(self) -> dict[str, object]:
        return {
            "followed": list(map(vars, self.followed)),
            "tested": list(map(vars, self.tested)),
            "delays": list(self.delays),
        }

    @classmethod
    def restore(cls, state: State) -> TrackRecord:
        followed, tested = ([Tally(**one) for one in state[key]] for key in ("followed", "tested"))
        return cls(followed, tested, state["delays"])


def _with(tallies: Sequence[Tally], tally: Tally) -> list[Tally]:
    return sorted([*(one for one in tallies if one.start != tally.start), tally], key=lambda one: one.start)


def with_odds_times(confidence: np.ndarray, factor: float) -> np.ndarray:
    return confidence * factor / (confidence * factor + 1 - confidence)
