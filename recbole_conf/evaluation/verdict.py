"""Whether a run's confidence held on its test rows, by the rule of an audit."""

import numpy as np

from recbole_conf.core.arrays import Columns
from recbole_conf.core.digits import significant
from recbole_conf.metrics.agreement import TOLERANCE, Agreement, agreement

_OPENINGS = {
    "lists": "The test lists stated {stated} hits, and {observed} came",
    "ratings": "The confidences stated that {stated} test ratings would be near the prediction, and {observed} were",
}


def overall_agreement(label: str, rows: Columns) -> Agreement | None:
    """Of the `rows` that have a calibrated `confidence`, by their `hit` and `user`. None if there are none."""
    if "confidence" not in rows or not (is_stated := ~np.isnan(rows["confidence"])).any():
        return None
    confidence, is_hit, users = (rows[name][is_stated] for name in ("confidence", "hit", "user"))
    return agreement(label, confidence.astype(float), is_hit, users)


def verdict_on(subject: str, rows: Columns) -> dict[str, dict[str, object]]:
    """The entry of `result.json` for `lists` or `ratings`, if they have a calibrated confidence."""
    if (found := overall_agreement("all", rows)) is None:
        return {}
    sentences = {"comparison": _comparison(subject, found), "conclusion": found.conclusion(TOLERANCE)}
    return {subject: found.record(TOLERANCE) | {"tolerance": TOLERANCE} | sentences}


def _comparison(subject: str, found: Agreement) -> str:
    stated = f"{found.stated:,.0f}" if found.stated >= 10 else significant(found.stated, 2)
    opening = _OPENINGS[subject].format(stated=stated, observed=f"{found.observed:,}")
    text = f"{opening} (95% interval {found.fewest:,.0f} to {found.most:,.0f})."
    is_beyond_chance = found.observed and not found.lower <= 1 <= found.upper
    if is_beyond_chance and found.verdict(TOLERANCE) != "holds":
        side = "high" if found.ratio > 1 else "low"
        text += f" The stated number is {abs(found.ratio - 1):.0%} too {side}, which is more than chance explains."
    return text
