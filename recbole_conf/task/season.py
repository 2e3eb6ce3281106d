"""What last year says of how many users will come back. It reads the log alone, and fits no recommender."""

import numpy as np

from recbole_conf.config.types import DAY
from recbole_conf.data.events import Events

_YEAR = 364 * DAY  # whole weeks, so that weekdays match
_STEPS = 4  # cut-offs in a horizon
_LAGS = {1: 0.8, 2: 0.1, 3: 0.1}  # what a forecast with no season rests on: the weights of earlier horizons
_MOST_TRUST = 0.7
_DOUBT = 0.05  # as if squared surprises of this sum had not come again
_PRIOR_USERS = 20


def seasonal_factor(history: Events, horizon: float) -> float:
    """Last year's surprise at this time, as far as the surprises of this log have come again a year later."""
    assert history.as_of is not None and history.times is not None
    earliest = history.times.min() + (max(_LAGS) + 1) * horizon + _YEAR
    tried = np.arange(history.as_of - horizon, earliest, -horizon / _STEPS)
    if not len(tried) or horizon > _YEAR:
        return 1.0
    returns = Returns(history, horizon)
    then, now = returns.surprise(tried - _YEAR), returns.surprise(tried)
    trust = np.clip((then @ now) / (then @ then + _DOUBT * _STEPS), 0, _MOST_TRUST)
    return float(np.exp(trust * returns.surprise(np.array([history.as_of - _YEAR]))[0]))


class Returns:
    """How many of the users who were known at a cut-off came back within the horizon, for any cut-offs."""

    def __init__(self, history: Events, horizon: float) -> None:
        order = np.lexsort((np.asarray(history.times), history.users))
        users, times = history.users[order], np.asarray(history.times)[order]
        is_return = (users[1:] == users[:-1]) & (times[1:] > times[:-1])
        # An event is its user's first return for the cut-offs from their event before it, up to a horizon earlier.
        self.starts = np.sort(np.maximum(times[:-1], times[1:] - horizon)[is_return])
        self.ends = np.sort(times[1:][is_return])
        self.horizon = horizon

    def count(self, cut_offs: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, cut_offs, "right") - np.searchsorted(self.ends, cut_offs, "right")

    def surprise(self, cut_offs: np.ndarray) -> np.ndarray:
        """The log of that count over what the horizons before it suggested."""

        def log_count(lag: int) -> np.ndarray:
            return np.log(self.count(cut_offs - lag * self.horizon) + _PRIOR_USERS)

        return log_count(0) - sum(weight * log_count(lag) for lag, weight in _LAGS.items())
