"""From the members' scores to the stack's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from recbole_conf.calibration.combiner import Combiner
from recbole_conf.calibration.hit_features import Circumstances, ItemFeatures
from recbole_conf.core.arrays import Places
from recbole_conf.core.pairs import PairSet
from recbole_conf.core.protocols import Event, Scorer, Scores
from recbole_conf.core.queries import Queries
from recbole_conf.model.history.history_model import no_sigma, sigmoid_confidence
from recbole_conf.model.stack.shortlist import Shortlist

_STEP_DOWN = 0.01  # from the last candidate to the best of the other items


@dataclass(frozen=True, kw_only=True)
class StackScores(Scores):
    shortlist: Shortlist


@dataclass(frozen=True)
class StackScorer:
    """A candidate's score is the log odds of a hit. All other items follow, in the order of a blend of the members.

    Attributes:
        size: The number of candidates.
        combiner: Without one, the members' votes order the candidates.
        parts: If given, each user is scored only by the network that did not learn from their part.
    """

    members: Sequence[Scorer]
    items: ItemFeatures
    event: Event
    size: int
    combiner: Combiner | None = None
    parts: np.ndarray | None = None

    @torch.no_grad()
    def score(self, queries: Queries, needed: Places | None = None) -> StackScores:
        scores = [member.score(queries) for member in self.members]
        circumstances = Circumstances(queries, self.items, self.event)
        shortlist = Shortlist.of(scores, self._closed(queries), circumstances, self.size)
        if self.combiner is None:
            log_odds = shortlist.of_pairs[..., 0]
        else:
            parts = None if self.parts is None else self.parts[queries.users]
            log_odds = self.combiner.log_odds(shortlist.of_pairs, shortlist.of_users, parts)
        values = shortlist.below + (last_log_odds(log_odds, shortlist.items > 0)[:, None] - _STEP_DOWN)
        values.scatter_(1, shortlist.items, log_odds)
        values[:, 0] = -torch.inf
        return StackScores(values, no_sigma, sigmoid_confidence, are_log_odds=True, shortlist=shortlist)

    def _closed(self, queries: Queries) -> Places:
        """The padding item and, unless repeats are allowed, the histories; each place once."""
        rows, items = np.arange(len(queries)), np.zeros(len(queries), np.int64)
        if not self.event.allows_repeats:
            owners, had = queries.history.had()
            rows, items = np.r_[rows, owners], np.r_[items, had]
        closed = PairSet(rows, items, (len(queries), self.items.n_items))
        return closed.users, closed.items


def last_log_odds(log_odds: torch.Tensor, is_filled: torch.Tensor) -> torch.Tensor:
    """Of each user's last candidate."""
    return log_odds.masked_fill(~is_filled, 0).amin(dim=1)
