"""How well the stated confidences agree with what happened, with an interval and a verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict, cast

import numpy as np
from scipy.special import gammaincinv

from recbole_conf.data.arrays import Columns
from recbole_conf.data.files.writing import significant

TOLERANCE = 1.25
# The worst first.
VERDICTS = {
    "overstated": "The confidence is too high: {ratio} lies wholly above {band}.",
    "understated": "The confidence is too low: {ratio} lies wholly below {band}.",
    "undecided": "These events cannot tell: {ratio} lies partly inside {band} and partly outside.",
    "holds": "The confidence holds: {ratio} lies within {band}.",
}
_TAIL = 0.025

_OPENINGS = {
    "lists": "The test lists stated {stated} hits, and {observed} came",
    "ratings": "The confidences stated that {stated} test ratings would be near the prediction, and {observed} were",
}


class Rates(TypedDict):
    """Each group's mean confidence, its share of hits, and the 95% interval of that share."""

    labels: list[str]
    stated: list[float]
    observed: list[float]
    low: list[float]
    high: list[float]


class Verdict(TypedDict, total=False):
    """An `Agreement` in JSON. A run's has the `tolerance` and two sentences too."""

    label: str
    rows: int
    stated: float
    observed: int
    lower: float
    upper: float | None
    fewest: float
    most: float
    ratio: float | None
    verdict: str
    tolerance: float
    comparison: str
    conclusion: str


@dataclass(frozen=True)
class Agreement:
    """`stated` is the sum of the confidences of `rows` rows, and `observed` their number of hits.

    `lower` and `upper` bound stated over observed with 95% confidence. With no hit, `upper` is infinite.
    `fewest` and `most` are the same interval as numbers of hits.
    """

    label: str
    rows: int
    stated: float
    observed: int
    lower: float
    upper: float
    fewest: float
    most: float

    @property
    def ratio(self) -> float:
        return self.stated / self.observed if self.observed else np.inf

    def verdict(self, tolerance: float) -> str:
        """Where the interval lies against the band from 1 / `tolerance` to `tolerance`."""
        if self.lower > tolerance:
            return "overstated"
        if self.upper < 1 / tolerance:
            return "understated"
        return "holds" if 1 / tolerance <= self.lower and self.upper <= tolerance else "undecided"

    @property
    def interval(self) -> str:
        return f"{self.lower:.2f} to {self.upper:.2f}" if self.upper < np.inf else f"{self.lower:.2f} or more"

    @property
    def ratio_text(self) -> str:
        return f"{self.ratio:.2f}" if self.observed else "infinite"

    def conclusion(self, tolerance: float) -> str:
        """The verdict as a sentence."""
        if not self.observed and self.verdict(tolerance) == "undecided":
            return "These events cannot tell: there was no hit, and too few were expected for that to count."
        return VERDICTS[self.verdict(tolerance)].format(
            ratio=f"stated over observed is {self.ratio_text}, and its 95% interval ({self.interval})",
            band=f"{1 / tolerance:.3g} to {tolerance:.3g}",
        )

    def record(self, tolerance: float) -> Verdict:
        """For JSON, which has no infinity."""
        fields = asdict(self) | {"ratio": self.ratio, "verdict": self.verdict(tolerance)}
        return cast(Verdict, {name: None if value == np.inf else value for name, value in fields.items()})


def agreement(label: str, confidence: np.ndarray, is_hit: np.ndarray, users: np.ndarray) -> Agreement:
    """The interval is Poisson's exact one, for hits that come in clumps, since a user's rows go together."""
    stated, observed = float(confidence.sum()), int(is_hit.sum())
    # The clump's size is the variance of the number of hits over its mean. It is never less than that of
    # independent rows.
    residuals = np.bincount(users, is_hit - confidence * observed / stated) if stated else np.zeros(1)
    independent = max(1 - observed / len(is_hit), 1 / len(is_hit))
    clump = max(residuals @ residuals / observed, independent) if observed else 1.0
    fewest = clump * gammaincinv(observed / clump, _TAIL) if observed else 0.0
    most = min(clump * gammaincinv(observed / clump + 1, 1 - _TAIL), len(is_hit))
    lower, upper = stated / most, stated / fewest if fewest else np.inf
    return Agreement(label, len(is_hit), stated, observed, *map(float, (lower, upper, fewest, most)))


def agreement_by(
    values: np.ndarray,
    shares: np.ndarray,
    confidence: np.ndarray,
    is_hit: np.ndarray,
    users: np.ndarray,
    *,
    count: int = 5,
) -> list[Agreement]:
    """In up to `count` groups of rising `values`, with about equal `shares`. Equal values stay together."""
    distinct, which = np.unique(values, return_inverse=True)
    masses = np.bincount(which, shares)
    groups = np.minimum(count * (np.cumsum(masses) - masses / 2) // max(masses.sum(), 1e-300), count - 1)
    found, group_of_row = [], groups[which]
    for group in np.unique(groups):
        (low, high), rows = distinct[groups == group][[0, -1]], group_of_row == group
        label = _number(low) if low == high else f"{_number(low)} to {_number(high)}"
        found.append(agreement(label, confidence[rows], is_hit[rows], users[rows]))
    return found


def as_rates(groups: Sequence[Agreement]) -> Rates:
    return {
        "labels": [one.label for one in groups],
        "stated": [one.stated / one.rows for one in groups],
        "observed": [one.observed / one.rows for one in groups],
        "low": [one.fewest / one.rows for one in groups],
        "high": [one.most / one.rows for one in groups],
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(float(f"{value:.3g}"), trim="-")


def overall_agreement(label: str, rows: Columns) -> Agreement | None:
    """Of the `rows` that have a calibrated `confidence`, by their `hit` and `user`. None if there are none."""
    if "confidence" not in rows or not (is_stated := ~np.isnan(rows["confidence"])).any():
        return None
    confidence, is_hit, users = (rows[name][is_stated] for name in ("confidence", "hit", "user"))
    return agreement(label, confidence.astype(float), is_hit, users)


def verdict_on(subject: str, rows: Columns) -> dict[str, Verdict]:
    """The entry of `result.json` for `lists` or `ratings`, if they have a calibrated confidence."""
    if (found := overall_agreement("all", rows)) is None:
        return {}
    comparison, conclusion = _comparison(subject, found), found.conclusion(TOLERANCE)
    return {
        subject: found.record(TOLERANCE)
        | Verdict(tolerance=TOLERANCE, comparison=comparison, conclusion=conclusion)
    }


def _comparison(subject: str, found: Agreement) -> str:
    stated = f"{found.stated:,.0f}" if found.stated >= 10 else significant(found.stated, 2)
    opening = _OPENINGS[subject].format(stated=stated, observed=f"{found.observed:,}")
    text = f"{opening} (95% interval {found.fewest:,.0f} to {found.most:,.0f})."
    is_beyond_chance = found.observed and not found.lower <= 1 <= found.upper
    if is_beyond_chance and found.verdict(TOLERANCE) != "holds":
        side = "high" if found.ratio > 1 else "low"
        text += f" The stated number is {abs(found.ratio - 1):.0%} too {side}, which is more than chance explains."
    return text
