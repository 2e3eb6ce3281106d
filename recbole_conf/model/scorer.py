"""One way to ask any RecBole model for its scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_conf.compat.models import clear_caches
from recbole_conf.data.split import Split
from recbole_conf.errors import UserError

_PAIRS_AT_ONCE = 4096


class Scorer:
    """Scores by `full_sort_predict` where the model has it, and by `predict` otherwise, but never by both:
    in some stock models they disagree, and a calibrator holds for one of them only.

    Make a new one whenever the weights have changed.
    """

    def __init__(self, model: Any, split: Split, config: Any) -> None:
        self.model, self.split, self.config, self.device = model, split, config, config["device"]
        self.n_items = split.train.shape[1]
        self.by_rows = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
        self.stock = not type(model).__module__.startswith("recbole_conf.model")
        model.eval()
        clear_caches(model)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def blocks(self, users: np.ndarray) -> Iterator[np.ndarray]:
        """`users`, in blocks that have at most `eval_batch_size` scores."""
        size = max(self.config["eval_batch_size"] // self.n_items, 1)
        return (users[start : start + size] for start in range(0, len(users), size))

    @torch.no_grad()
    def rows(self, users: np.ndarray, needed: tuple[np.ndarray, np.ndarray] | None = None) -> Tensor:
        """[users, items] scores, with the padding item at minus infinity.

        `needed` gives the (row, item) positions that will be read; the rest may be left at 0.
        """
        # Our own two paths agree, so where few scores are needed only those are computed.
        if self.by_rows and (self.stock or needed is None or 50 * len(needed[0]) > len(users) * self.n_items):
            scores = self.model.full_sort_predict(self._interaction(users)).reshape(len(users), self.n_items)
            # Another's model may have returned its own weights.
            scores = scores.to(self.device, torch.promote_types(scores.dtype, torch.float32), copy=self.stock)
        else:
            rows, items = needed or np.divmod(np.arange(len(users) * self.n_items), self.n_items)
            scores = torch.zeros(len(users), self.n_items, device=self.device)
            for start in range(0, len(rows), _PAIRS_AT_ONCE):
                row, item = rows[start : start + _PAIRS_AT_ONCE], items[start : start + _PAIRS_AT_ONCE]
                values = self.model.predict(self._interaction(users[row], item))
                scores[self.tensor(row), self.tensor(item)] = values.reshape(-1).to(scores)
        scores[:, 0] = 0
        if not scores.sum().isfinite():
            self._refuse(users, scores)
        scores[:, 0] = -torch.inf
        return scores

    @torch.no_grad()
    def sigma(self, users: np.ndarray, items: np.ndarray) -> np.ndarray | None:
        """The spread of each pair's score, for a model that has one."""
        if not hasattr(self.model, "score_sigma"):
            return None
        sigma = self.model.score_sigma(self.tensor(users), self.tensor(items))
        return None if sigma is None else self._numbers(sigma, "sigma")

    @torch.no_grad()
    def raw_confidence(self, users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The model's own confidence; the sigmoid of the score if it defines none."""
        if not hasattr(self.model, "raw_confidence"):
            return torch.from_numpy(scores).double().sigmoid().numpy()
        confidence = self.model.raw_confidence(*map(self.tensor, (users, items, scores)))
        return self._numbers(confidence.double(), "raw confidence")

    def _numbers(self, values: Tensor, name: str) -> np.ndarray:
        if not values.isfinite().all():
            raise UserError(f"{self.config['model']} gave a {name} that is no number. Lower learning_rate.")
        return values.cpu().numpy()

    def _interaction(self, users: np.ndarray, items: np.ndarray | None = None) -> Interaction:
        dataset = self.split.dataset
        fields = {dataset.uid_field: users, dataset.iid_field: items}
        ids = {field: torch.as_tensor(values) for field, values in fields.items() if values is not None}
        return dataset.join(Interaction(ids)).to(self.device)

    def _refuse(self, users: np.ndarray, scores: Tensor) -> None:
        for row, item in (~scores.isfinite()).nonzero()[:1].tolist():
            raise UserError(
                f"{self.config['model']} gave the score {scores[row, item].item()} to user "
                f"'{self.split.user_ids[users[row]]}' and item '{self.split.item_ids[item]}'. "
                "If training diverged, lower learning_rate; else check the model's settings."
            )
