"""The size and shape of a run's data."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from recbole_conf.core.clock import PLAINLY_DATED, date_of
from recbole_conf.core.events import Events


def data_summary(parts: Sequence[Events]) -> dict[str, float | str]:
    """Of all parts together. Ratings and dates are described where the data has them."""
    n_users, n_items = parts[0].shape
    of_users = np.sum([np.bincount(part.users, minlength=n_users) for part in parts], axis=0)
    of_items = np.sum([np.bincount(part.items, minlength=n_items) for part in parts], axis=0)
    of_users, of_items, events = of_users[of_users > 0], of_items[of_items > 0], sum(map(len, parts))
    summary: dict[str, float | str] = {
        "users": len(of_users),
        "items": len(of_items),
        "events": events,
        "density": len(reduce(or_, (part.pairs for part in parts))) / (len(of_users) * len(of_items)),
        "median_events_of_user": float(np.median(of_users)),
        "median_events_of_item": float(np.median(of_items)),
    }
    if ratings := _range([part.ratings for part in parts if not part.are_weights]):
        summary |= {"lowest_rating": ratings[0], "highest_rating": ratings[1]}
    times = _range([part.times for part in parts])
    if times and (parts[0].as_of is not None or PLAINLY_DATED[0] <= times[0] <= times[1] < PLAINLY_DATED[1]):
        summary |= {"first_time": date_of(times[0]), "last_time": date_of(times[1])}
    return summary


def _range(columns: Sequence[np.ndarray | None]) -> tuple[float, float] | None:
    filled = [column for column in columns if column is not None and len(column)]
    ends = [float(extreme.reduce(column)) for column in filled for extreme in (np.fmin, np.fmax)]
    known = [end for end in ends if np.isfinite(end)]
    return (min(known), max(known)) if known else None
