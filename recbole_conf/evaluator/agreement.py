"""How well the stated confidences agree with what happened, with an interval and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict, cast

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from recbole_conf.calibration.calibration import Calibration
from recbole_conf.calibration.level import LENGTH, TOO_FEW_ERRORS, Tally, TrackRecord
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
_NEXT_TO_NONE = 0.01  # hits

FAILED = ("overstated", "understated")
_ADVICE = {
    "holds": "Use it as it is, and audit it once later events are in.",
    "undecided": "Audit it on more events before you rely on it.",
    "failed": "Do not act on it before `audit --recalibrate` has fitted it to later events.",
}
_ADVICE_ON_WINDOWS = {
    "holds": "Use it as it is, and update the run as events come in.",
    "undecided": "Plan with the range of the hits and not their expected number, and update the run often.",
    "failed": "Do not act on it yet. Try a shorter horizon, or update the run until its audits pass.",
}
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
    """An `Agreement` in JSON. A run's has the `tolerance` and three sentences too; a forecast's, its `windows`."""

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
    advice: str
    windows: int


class Lead(TypedDict):
    """By how much the model's `metric` exceeds that of the best `rival`, with the 95% interval over users."""

    rival: str
    metric: str
    difference: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Agreement:
    """`stated` is the sum of the confidences of `rows` rows, and `observed` their number of hits.

    `lower` and `upper` bound stated over observed with 95% confidence. With next to no hits, `upper` is infinite.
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
    return agreement_of(label, [Tally.of(0, {"confidence": confidence, "hit": is_hit, "user": users})])


def agreement_of(label: str, tallies: Sequence[Tally]) -> Agreement:
    """Of their sums. With several, the interval also covers how they differ from one another."""
    told, hits = np.array([(one.stated, one.hits) for one in tallies]).T
    stated, observed, rows = float(told.sum()), round(hits.sum()), sum(one.rows for one in tallies)
    variance = sum(one.variance for one in tallies)
    if (count := len(tallies)) > 1 and stated:
        residuals, widening = hits - told * observed / stated, stdtrit(count - 1, _TAIL) / ndtri(_TAIL)
        variance = max(variance, residuals @ residuals * count / (count - 1) * widening**2)
    clump = variance / observed if observed else 1.0  # the variance of the number of hits over its mean
    fewest = clump * gammaincinv(observed / clump, _TAIL) if observed else 0.0
    most = min(clump * gammaincinv(observed / clump + 1, 1 - _TAIL), rows)
    lower, upper = stated / most, stated / fewest if fewest > _NEXT_TO_NONE else np.inf
    return Agreement(label, rows, stated, observed, *map(float, (lower, upper, fewest, most)))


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
    return {subject: _verdict(found, _comparison(_OPENINGS[subject], found), _ADVICE)}


def verdicts_on_windows(calibration: Calibration) -> dict[str, Verdict]:
    """The entries for `lists` and `visits`, from all the windows in which a forecast was tested."""
    levels = {"lists": calibration.level, "visits": calibration.of_visits and calibration.of_visits.level}
    return {
        subject: _verdict_on_windows(subject, level)
        for subject, level in levels.items()
        if level and level.tested
    }


def _verdict_on_windows(subject: str, level: TrackRecord) -> Verdict:
    found, count = agreement_of("all", level.tested), len(level.tested)
    whose = "visitors' lists" if subject == "visits" else "lists"
    opening = f"In {count} tested window{'s' * (count > 1)}, {whose} of {LENGTH} stated"
    comparison = _comparison(opening + " {stated} hits, and {observed} came", found)
    if count > 1:
        ratios = [one.stated / max(one.hits, 0.5) for one in level.tested]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        comparison += f" Single windows stated {spread} times their hits, the latest {ratios[-1]:.2f}."
    usual = level.expected_hits(found.stated / count, found.rows)
    if usual.lower is None:
        comparison += f" {TOO_FEW_ERRORS}"
    else:
        comparison += f" A window like those should have {usual} hits."
    return _verdict(found, comparison, _ADVICE_ON_WINDOWS) | Verdict(windows=count)


def _verdict(found: Agreement, comparison: str, advice: Mapping[str, str]) -> Verdict:
    verdict = found.verdict(TOLERANCE)
    return found.record(TOLERANCE) | Verdict(
        tolerance=TOLERANCE,
        comparison=comparison,
        conclusion=found.conclusion(TOLERANCE),
        advice=advice["failed" if verdict in FAILED else verdict],
    )


def failure_in(verdicts: Mapping[str, Verdict], subject: str) -> str | None:
    """A warning for whoever is given that confidence, if it failed its test."""
    found = verdicts.get(subject)
    return (
        f"This run failed its test. {found['conclusion']}" if found and found["verdict"] in FAILED else None
    )


def _comparison(words: str, found: Agreement) -> str:
    stated = f"{found.stated:,.0f}" if found.stated >= 10 else significant(found.stated, 2)
    opening = words.format(stated=stated, observed=f"{found.observed:,}")
    text = f"{opening} (95% interval {found.fewest:,.0f} to {found.most:,.0f})."
    is_beyond_chance = found.observed and not found.lower <= 1 <= found.upper
    if is_beyond_chance and found.verdict(TOLERANCE) != "holds":
        side = "high" if found.ratio > 1 else "low"
        text += f" The stated number is {abs(found.ratio - 1):.0%} too {side}, which is more than chance explains."
    return text
