"""Scoring by a model that draws on the process's random generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recbole_conf.backend import global_state
from recbole_conf.core.arrays import Places
from recbole_conf.core.protocols import Scores
from recbole_conf.core.queries import Queries
from recbole_conf.distributions import Distribution
from recbole_conf.model.scorer import ModelScorer


class DrawingScorer(ModelScorer):
    """Leaves the caller's generators alone. So unlike other scorers, it waits for a run in another thread."""

    def score(self, queries: Queries, needed: Places | None = None) -> Scores:
        with self._own_draws():
            return super().score(queries, needed)

    def distribution(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Distribution:
        with self._own_draws():
            return super().distribution(queries, rows, items)

    @contextmanager
    def _own_draws(self) -> Iterator[None]:
        """Within a run its draws go on. Afterwards they start from its seed, so that an answer can be repeated."""
        is_in_run, config = global_state.is_borrowed(), self.dataset.config
        with global_state.borrowed():
            if not is_in_run:
                global_state.seed_all(config["seed"], config["reproducibility"])
            yield
