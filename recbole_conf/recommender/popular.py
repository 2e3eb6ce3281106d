"""The list for a user of whom nothing is known."""

import numpy as np
import torch

from recbole_conf.calibration.hit_features import LOG_ODDS
from recbole_conf.core.arrays import Columns, Places
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Scores
from recbole_conf.core.queries import Queries
from recbole_conf.model.history.simple_rivals import recent_shares

_MEMORY = 0.25  # in horizons


class PopularList:
    """`items` are all items, the one with the most users first. For a forecast, recent events count the most."""

    def __init__(self, history: Events, horizon: float | None) -> None:
        if horizon:
            shares = recent_shares(history, _MEMORY * horizon)
        else:
            shares = history.pairs.item_counts / len(history.pairs)
        self.items = 1 + np.argsort(-shares[1:], kind="stable")
        self.shares = shares[self.items]

    def features(self) -> Columns:
        """What its calibrator is told of each of `items`."""
        count = len(self.items)
        return {"log_rank": np.log(np.arange(1, count + 1)), LOG_ODDS: np.log(self.shares + 0.1 / count)}


class PopularityScorer:
    """Scores an item by its number of users, whoever asks. It has no confidence."""

    def __init__(self, history: Events) -> None:
        self.counts = torch.tensor(history.pairs.item_counts, dtype=torch.float32)
        self.counts[0] = -torch.inf

    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        return Scores(self.counts.repeat(len(queries), 1), lambda *_: None, lambda *_: {})
