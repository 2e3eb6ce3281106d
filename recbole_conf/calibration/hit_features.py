"""What a calibrator of lists is told about a pair."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration import time_features
from recbole_conf.core.arrays import Columns, Places
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Event, Scores
from recbole_conf.core.queries import Queries

LOG_ODDS = "log_odds"


def hide(scores: Tensor, places: Places) -> Tensor:
    """Set these places to minus infinity, in place."""
    rows, items = places
    flat = torch.as_tensor(rows * scores.shape[1] + items, device=scores.device)
    scores.view(-1).index_fill_(0, flat, -torch.inf)
    return scores


class Ranks:
    """Where a score stands in its row of a matrix. Equal scores share their mean rank."""

    def __init__(self, scores: Tensor) -> None:
        # numpy's vectorised sort is many times faster than torch's on a CPU.
        self.ascending = torch.from_numpy(np.sort(scores.numpy())) if scores.is_cpu else scores.sort().values

    def of(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rank, from 1, of each value. `rows` must be in ascending order."""
        counts = np.bincount(rows, minlength=len(self.ascending))
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        padded = np.zeros((len(counts), counts.max(initial=0)), values.dtype)
        padded[rows, places] = values
        queries = torch.as_tensor(padded).to(self.ascending)
        below, upto = (torch.searchsorted(self.ascending, queries, right=side) for side in (False, True))
        return self.ascending.shape[1] - ((below.cpu().numpy() + upto.cpu().numpy())[rows, places] - 1) / 2


@dataclass(frozen=True)
class ItemFeatures:
    """What a whole history says of each item. For a forecast, `span` is the seconds that it covers."""

    n_items: int
    columns: Columns
    span: float

    @classmethod
    def of(cls, history: Events, event: Event, by_shares: bool = False) -> ItemFeatures:
        """A count grows with the log, so only shares compare between moments. A forecast always goes by those."""
        counts, span = history.pairs.item_counts, 0.0
        popularity = np.log((counts + 1) / counts.sum()) if by_shares or event.horizon else np.log1p(counts)
        columns = {"log_popularity": popularity}
        if event.horizon:
            columns |= time_features.item_recency(history, event.horizon)
            span = time_features.span_of(history, event.horizon)
        if event.allows_repeats:
            columns |= time_features.item_repeats(history, event.horizon)
        return cls(len(counts), columns, span)


class Circumstances:
    """What is known of some users, of items and of their pairs, whatever the model."""

    def __init__(self, queries: Queries, items: ItemFeatures, event: Event) -> None:
        self.queries, self.items, self.event = queries, items, event
        if event.horizon:
            self.of_users = time_features.user_recency(queries, event.horizon, items.span)
        else:
            self.of_users = {"log_activity": np.log1p(queries.history.counts)}

    def of_pairs(self, rows: np.ndarray, items: np.ndarray) -> Columns:
        features = {name: column[items] for name, column in self.items.columns.items()}
        if self.event.allows_repeats or self.queries.history.are_weights:
            features |= time_features.pair_repeats(
                self.queries, rows, items, self.items.n_items, self.event.horizon, self.items.span
            )
        return features


class HitFeatures:
    """Describes a pair by where its score stands among those of the items that are open to the user.

    Those are all outside the history, whatever else a list leaves out, so a pair has the same features wherever
    it is met. Where repeats are allowed, every item is open.

    Attributes:
        open_scores: [queries, items], with the other items at minus infinity.
    """

    def __init__(self, queries: Queries, scores: Scores, items: ItemFeatures, event: Event) -> None:
        self.scores, self.event, self.circumstances = scores, event, Circumstances(queries, items, event)
        self.open_scores = scores.values.clone()
        if not event.allows_repeats:
            hide(self.open_scores, queries.history.had())
        self.ranks = Ranks(self.open_scores)

    def of(self, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> Columns:
        """The features of pairs, given by their queries' rows (ascending), their items and their scores."""
        features = {"log_rank": np.log(np.maximum(self.ranks.of(rows, values), 1))}
        features |= {name: column[rows] for name, column in self.circumstances.of_users.items()}
        if self.scores.are_log_odds:  # with nothing of the item, which could reorder the chances
            return features | {LOG_ODDS: values.astype(float)}
        top, mean, std, log_total = self._moments[:, rows]
        features = {"z_score": np.arcsinh((values - top - mean) / std)} | features
        features |= self.circumstances.of_pairs(rows, items)
        if not self.event.horizon:  # a forecast's calibrator serves several fits, whose scores do not compare
            features |= {"score": values.astype(float), "log_softmax": values - top - log_total}
            if (sigma := self.scores.sigma(rows, items)) is not None:
                features["log_sigma"] = np.log(np.maximum(sigma, 1e-12, dtype=float))
        return features

    @cached_property
    def _moments(self) -> np.ndarray:
        """[4, queries]: the top score and, of the gaps to it, their mean, their std and the log of their exps' sum."""
        scores = self.ranks.ascending.cpu().numpy()
        is_open, top = scores > -np.inf, np.where(scores[:, -1:] > -np.inf, scores[:, -1:], 0)
        gaps = scores - top  # moments about the top score keep their precision whatever the offset
        log_total = np.log(np.maximum(np.exp(gaps).sum(axis=1), 1))
        gaps[~is_open] = 0
        n_open = np.maximum(np.count_nonzero(is_open, axis=1), 1)
        mean = gaps.sum(axis=1) / n_open
        variance = np.square(gaps, out=gaps).sum(axis=1) / n_open - mean**2
        return np.array([top[:, 0], mean, np.sqrt(np.maximum(variance, 1e-24)), log_total])
