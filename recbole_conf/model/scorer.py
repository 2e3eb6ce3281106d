"""One way to ask any RecBole model for its scores, and a rating model for its distributions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_conf.calibration.distributions import Distribution
from recbole_conf.calibration.scorer import Scorer, Scores
from recbole_conf.config import global_state
from recbole_conf.config.errors import UserError
from recbole_conf.data.arrays import Columns, Places
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.events import Queries
from recbole_conf.model.base import clear_caches
from recbole_conf.model.table.spec import Abilities

_PAIRS_AT_ONCE = 4096


class ModelScorer(Scorer):
    """Scores by `full_sort_predict` where the model has it, and by `predict` otherwise, but never by both:
    in some stock models they disagree, and a calibrator holds for one of them only.

    What a model computes from its weights alone, such as a graph's propagation, is kept from call to call.
    So make a new scorer whenever the weights have changed.
    """

    def __init__(self, model: Any, abilities: Abilities, dataset: Dataset) -> None:
        self.model, self.abilities, self.dataset = model, abilities, dataset
        self.name = dataset.config["model"]
        self.device = dataset.config["device"]
        self.n_items = dataset.item_num
        self.scores_whole_rows = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
        model.eval()
        clear_caches(model)

    @torch.no_grad()
    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        self._stop_training()
        users = queries.users
        needs_few = needed is not None and 50 * len(needed[0]) <= len(users) * self.n_items
        if self.scores_whole_rows and not (needs_few and self.abilities.scores_agree):
            values = self._whole_rows(users)
        else:
            values = self._pair_by_pair(users, needed)
        return self._as_scores(users, values)

    def _as_scores(self, users: np.ndarray, values: Tensor) -> Scores:
        values[:, 0] = 0
        if not math.isfinite(values.sum()):  # far faster than a look at each
            self._refuse_non_numbers(users, values)
        values[:, 0] = -torch.inf
        return Scores(values, partial(self._sigma, users), partial(self._own_confidences, users))

    @torch.no_grad()
    def distribution(self, queries: Queries, rows: np.ndarray, items: np.ndarray) -> Distribution:
        """A rating model's own distribution for each pair."""
        self._stop_training()
        raw = self.model.rating_distribution(self._tensor(queries.users[rows]), self._tensor(items))
        if not ((raw.mean + raw.std).isfinite() & (raw.std > 0)).all():
            raise UserError(f"{self.name} predicted a rating that is no number. Lower learning_rate.")
        return raw

    def _stop_training(self) -> None:
        if self.model.training:  # `eval` drops what the model has cached, so it is not called for nothing
            self.model.eval()

    def _whole_rows(self, users: np.ndarray) -> Tensor:
        values = self.model.full_sort_predict(self._interaction(users)).reshape(len(users), self.n_items)
        # Another's model may have returned its own weights.
        precision = torch.promote_types(values.dtype, torch.float32)
        return values.to(self.device, precision, copy=not self.abilities.scores_agree)

    def _pair_by_pair(self, users: np.ndarray, needed: Places | None) -> Tensor:
        rows, items = needed or np.divmod(np.arange(len(users) * self.n_items), self.n_items)
        values = torch.zeros(len(users), self.n_items, device=self.device)
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            row, item = rows[start : start + _PAIRS_AT_ONCE], items[start : start + _PAIRS_AT_ONCE]
            found = self.model.predict(self._interaction(users[row], item))
            values[self._tensor(row), self._tensor(item)] = found.reshape(-1).to(values)
        return values

    @torch.no_grad()
    def _sigma(self, users: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray | None:
        if not self.abilities.gives_sigma:
            return None
        sigma = self.model.score_sigma(self._tensor(users[rows]), self._tensor(items))
        return None if sigma is None else self._numbers(sigma, "sigma")

    @torch.no_grad()
    def _own_confidences(
        self, users: np.ndarray, rows: np.ndarray, items: np.ndarray, values: np.ndarray
    ) -> Columns:
        pairs = [self._tensor(array) for array in (users[rows], items, values)]
        raw = (
            self.model.raw_confidence(*pairs)
            if self.abilities.gives_confidence
            else pairs[2].double().sigmoid()
        )
        found = {"raw_confidence": self._numbers(raw.double(), "raw confidence")}
        if self.abilities.compresses:
            found["uncompressed_confidence"] = self.model.uncompressed_confidence(*pairs).cpu().numpy()
        return found

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _numbers(self, values: Tensor, name: str) -> np.ndarray:
        if not np.isfinite(numbers := values.cpu().numpy()).all():
            raise UserError(f"{self.name} gave a {name} that is no number. Lower learning_rate.")
        return numbers

    def _interaction(self, users: np.ndarray, items: np.ndarray | None = None) -> Interaction:
        fields = {self.dataset.uid_field: users, self.dataset.iid_field: items}
        ids = {field: torch.as_tensor(values) for field, values in fields.items() if values is not None}
        return self.dataset.join(Interaction(ids)).to(self.device)

    def _refuse_non_numbers(self, users: np.ndarray, values: Tensor) -> None:
        if len(places := (~values.isfinite()).nonzero()):
            (row, item), names = places[0].tolist(), self.dataset.catalogues
            raise UserError(
                f"{self.name} gave the score {values[row, item].item()} to user "
                f"'{names.users.ids[users[row]]}' and item '{names.items.ids[item]}'. "
                "If training diverged, lower learning_rate; else check the model's settings."
            )


class DrawingScorer(ModelScorer):
    """Leaves the caller's generators alone. So unlike other scorers, it waits for a run in another thread."""

    def score_all(self, queries: Queries, needed: Places | None = None) -> Scores:
        with self._own_draws():
            return super().score_all(queries, needed)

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
