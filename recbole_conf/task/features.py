"""What calibrators are told of users, items and pairs, whatever the model.

In a forecast all is as of the queries' moment. Its calibrator is fitted on earlier moments than it is used at, so a
feature must not grow merely because the log does: counts are taken against the log's `span`, and other ages stop at
three horizons.
"""

from dataclasses import dataclass

import numpy as np

from recbole_conf.config.types import DAY
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.events import Events, Queries
from recbole_conf.data.pairs import PairSet

# The age, in horizons, at which an event's weight is 1 / e.
_MEMORIES = {"short": 0.25, "medium": 1.0, "long": 4.0}
_OLDEST = 3  # in horizons; the earliest cut-off has at least that much log before it


@dataclass(frozen=True)
class ItemFeatures:
    """What a whole history says of each item. For a forecast, `span` is the seconds that it covers."""

    n_items: int
    columns: Columns
    horizon: float | None = None
    span: float = 0.0


def of_items(
    history: Events, allows_repeats: bool, by_shares: bool, horizon: float | None = None, heavy_users: int = 0
) -> ItemFeatures:
    """A count grows with the log, so only shares compare between moments."""
    counts = _users_of_items(history, heavy_users)
    columns = {"log_popularity": np.log((counts + 1) / counts.sum()) if by_shares else np.log1p(counts)}
    if horizon:
        columns |= item_recency(history, horizon, heavy_users)
    if allows_repeats:
        columns |= item_repeats(history, horizon, heavy_users)
    return ItemFeatures(len(counts), columns, horizon, span_of(history, horizon) if horizon else 0.0)


def capped(users: np.ndarray, weights: np.ndarray, heavy_users: int) -> np.ndarray:
    """The events' weights, scaled down for that many of the heaviest users to the total of the next one.

    So a robot weighs as a busy person does.
    """
    totals = np.bincount(users, weights)
    if not 0 < heavy_users < np.count_nonzero(totals):
        return weights
    most = np.partition(totals, -heavy_users - 1)[-heavy_users - 1]
    return weights * (most / np.maximum(totals, most))[users]


def _users_of_items(history: Events, heavy_users: int) -> np.ndarray:
    pairs = history.pairs
    if not heavy_users:
        return pairs.item_counts
    return np.bincount(pairs.items, capped(pairs.users, np.ones(len(pairs)), heavy_users), history.shape[1])


def _fading(ages: np.ndarray, horizon: float, span: float) -> Columns:
    """Each event's weight under each memory, scaled up by the part of that memory which the log does not reach."""
    memories = {name: horizons * horizon for name, horizons in _MEMORIES.items()}
    return {name: np.exp(-ages / memory) / -np.expm1(-span / memory) for name, memory in memories.items()}


def _since(ages: np.ndarray, horizon: float) -> np.ndarray:
    return np.log1p(30 * ages / horizon)  # in days, for a horizon of 30


def _extreme(reduce: np.ufunc, owners: np.ndarray, ages: np.ndarray, count: int, start: float) -> np.ndarray:
    found = np.full(count, start)
    reduce.at(found, owners, ages)
    return found


def span_of(history: Events, horizon: float) -> float:
    assert history.as_of is not None and history.times is not None
    return max(history.as_of - history.times.min(), horizon)


def user_recency(queries: Queries, horizon: float, span: float) -> Columns:
    """For each query: how long ago the user came first and last, their rate, and their recent events and days."""
    rows, positions = queries.history.entries()
    ages, count = queries.ages(positions), len(queries)
    first = _extreme(np.maximum, rows, ages, count, 0.0)
    last = np.minimum(_extreme(np.minimum, rows, ages, count, np.inf), first)
    features = {
        "log_activity": np.log(np.maximum(queries.history.counts, 1) * horizon / span),
        "since_last": _since(last, horizon),
        "since_first": _since(np.minimum(first, _OLDEST * horizon), horizon),
    }

    visit = min(DAY, horizon / 4)  # events this near together count as one visit
    steps = (ages // visit).astype(np.int64)
    visits = PairSet(rows, steps, (count, int(steps.max(initial=0)) + 1))
    for name, owners, faded in (("events", rows, ages), ("visits", visits.users, visits.items * visit)):
        for memory, weights in _fading(faded, horizon, span).items():
            features[f"{memory}_{name}"] = np.log(np.bincount(owners, weights, count) + 0.1)
    return features


def item_recency(history: Events, horizon: float, heavy_users: int = 0) -> Columns:
    """For each item: its share of recent events, and how long ago it was first taken."""
    assert history.as_of is not None and history.times is not None
    ages, count = history.as_of - history.times, history.shape[1]
    first = _extreme(np.maximum, history.items, ages, count, 0.0)
    features = {"item_age": _since(np.minimum(first, _OLDEST * horizon), horizon)}
    for memory, faded in _fading(ages, horizon, span_of(history, horizon)).items():
        weights = capped(history.users, faded, heavy_users)
        shares = np.bincount(history.items, weights, count) / max(weights.sum(), 1e-300)
        features[f"{memory}_share"] = np.log(shares + 0.1 / count)
    return features


def item_repeats(history: Events, horizon: float | None, heavy_users: int = 0) -> Columns:
    """For each item: how often its users take it again. For a forecast, that is in eight horizons."""
    weights = capped(history.users, np.ones(len(history)), heavy_users)
    events, users = (
        np.bincount(history.items, weights, history.shape[1]),
        _users_of_items(history, heavy_users),
    )
    share_of_log = 8 * horizon / span_of(history, horizon) if horizon else 1
    return {"repeat_rate": np.log1p(share_of_log * (events - users).clip(min=0) / (users + 1))}


def pair_repeats(queries: Queries, pairs: Places, of_items: ItemFeatures) -> Columns:
    """For each pair: how often the user has taken the item and, for a forecast, how lately."""
    (rows, items), horizon, span = pairs, of_items.horizon, of_items.span
    owners, positions = queries.history.entries()
    had = PairSet(owners, queries.history.items[positions], (len(queries), of_items.n_items))
    slots, size = had.position(owners, queries.history.items[positions]), len(had) + 1
    asked = np.where(had.contains(rows, items), had.position(rows, items), len(had))  # the last slot is empty
    of_kinds = queries.history.weights(positions)
    features = {"times_had": np.log1p(np.bincount(slots, of_kinds, size))[asked]}
    if horizon:
        ages = queries.ages(positions)
        # `times_had` has to grow with the log, and only the user's own count says how far it has.
        features["user_events"] = np.log1p(queries.history.counts[rows])
        for memory, weights in _fading(ages, horizon, span).items():
            features[f"{memory}_times_had"] = np.log1p(np.bincount(slots, weights * of_kinds, size))[asked]
        since = _since(_extreme(np.minimum, slots, ages, size, np.inf), horizon)
        features["freshness"] = 1 / (1 + since[asked])  # 0 for an item that the user never had
    return features


def visit_so_far(queries: Queries, pairs: Places, n_items: int, length: float) -> Columns:
    """For each pair: how large and how old its user's visit is, and whether it holds the item already."""
    owners, positions = queries.history.entries()
    is_in_visit = queries.ages(positions) < length
    owners, positions, rows = owners[is_in_visit], positions[is_in_visit], pairs[0]
    taken = PairSet(owners, queries.history.items[positions], (len(queries), n_items))
    return {
        "visit_events": np.log1p(np.bincount(owners, minlength=len(queries)))[rows],
        "visit_age": _since(_extreme(np.maximum, owners, queries.ages(positions), len(queries), 0.0), length)[
            rows
        ],
        "is_in_visit": taken.contains(*pairs).astype(float),
    }


def recent_shares(everyone: Events, memory: float, heavy_users: int = 0) -> np.ndarray:
    """Each item's share of all events, in which one of age `memory` weighs 1 / e."""
    # The small term lets items with no recent event keep the order of their counts.
    weights = np.exp(-ages_of(everyone) / memory) + 1e-6
    if everyone.has_dislikes or everyone.are_weights:
        weights *= np.nan_to_num(np.asarray(everyone.ratings), nan=1).clip(min=0)
    weights = capped(everyone.users, weights, heavy_users)
    return np.bincount(everyone.items, weights, everyone.shape[1]) / (weights.sum() or 1)


def ages_of(everyone: Events) -> np.ndarray:
    """An event with no time counts as the oldest."""
    if everyone.times is None:
        return np.zeros(len(everyone))
    ages = everyone.last_time - everyone.times
    return np.nan_to_num(ages, nan=np.fmax.reduce(ages, initial=0))
