"""Training batches, with negatives drawn for a whole batch at once."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import InputType

from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.pairwise import PREFERENCE

logger = logging.getLogger(__name__)


class Batches:
    """The training rows, shuffled anew for each epoch. A subclass adds to each batch."""

    def __init__(self, config: Any, dataset: Dataset) -> None:
        self.config, self.dataset, self.events = config, dataset, dataset.events()
        self.columns: dict[str, torch.Tensor] = dataset.inter_feat.interaction
        self.user_field, self.item_field = config["USER_ID_FIELD"], config["ITEM_ID_FIELD"]
        self.rival_field = config["NEG_PREFIX"] + self.item_field
        self.step: int = config["train_batch_size"]
        if config["max_steps"]:
            self.step = max(self.step, -(-len(self.events) // config["max_steps"]))
        if config["min_steps"] > 1:
            self.step = min(self.step, -(-len(self.events) // config["min_steps"]))
        self.generator = torch.Generator().manual_seed(config["seed"])

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def __len__(self) -> int:
        return -(-self.size // self.step)

    def __iter__(self) -> Iterator[Interaction]:
        order = epoch_order(self.size, self.generator) if self.config["shuffle"] else torch.arange(self.size)
        if self.events.are_weights and (weights := self.columns.get(self.config["RATING_FIELD"])) is not None:
            ends = weights[order].double().cumsum(0)  # each row comes as often as its kind of event weighs
            draws = torch.rand(self.size, generator=self.generator, dtype=torch.float64) * ends[-1]
            order = order[torch.searchsorted(ends, draws)]
        for rows in order.split(self.step):
            batch = {field: values.index_select(0, rows) for field, values in self.columns.items()}
            yield self.dataset.join(Interaction(self._extend(batch))).to(self.config["device"])

    def _extend(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return batch

    def _keep(self, rows: np.ndarray) -> None:
        self.columns = {field: values[torch.from_numpy(rows)] for field, values in self.columns.items()}


class UserBatches(Batches):
    """Users alone, for the autoencoders, which hold the histories themselves."""

    def __init__(self, config: Any, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.columns = {self.user_field: torch.arange(self.events.shape[0])}


class RatingBatches(Batches):
    """The rows that have a rating."""

    def __init__(self, config: Any, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if len(self.events.rated) < len(self.events):
            self._keep(~self.columns[config["RATING_FIELD"]].isnan().numpy())


class NegativeBatches(Batches):
    """Rows with items that their users lack, laid out as RecBole's loader lays them out.

    Uniform negatives take the same draws from numpy's global generator as RecBole's sampler.
    """

    def __init__(self, config: Any, dataset: Dataset, model: Any) -> None:
        super().__init__(config, dataset)
        self.model, self.args, self.seen = model, config["train_neg_sample_args"], self.events.pairs
        self.pairwise = config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE
        self.step = max(self.step // (self.args["sample_num"] + (not self.pairwise)), 1)
        self.cumulative = None
        if self.args["distribution"] == "popularity":
            weights = np.r_[0, np.maximum(self.seen.item_counts[1:], 1) ** float(self.args["alpha"])]
            self.cumulative = np.cumsum(weights) / weights.sum()

        usable = self._usable()
        if not usable.any():
            raise UserError("Every user has every item, so there are no negative items to train on.")
        if not usable.all():
            logger.info("%d rows have no negatives, since their users have every item.", (~usable).sum())
            self._keep(usable)

    def _usable(self) -> np.ndarray:
        return self.seen.unseen_counts[self.events.users] > 0

    def _excluded(self, batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, PairSet]:
        """For each row a number, and for each such number the items that cannot be its negative."""
        return batch[self.user_field], self.seen

    def _extend(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        count, (users, excluded) = self.args["sample_num"], self._excluded(batch)
        negatives = (
            self._hardest(users.repeat(count)) if self.args["dynamic"] else self._draw(users, count, excluded)
        )
        copies = count + (not self.pairwise)
        batch = {field: torch.cat([values] * copies) for field, values in batch.items()}
        if self.pairwise:
            rivals = self.dataset.join(Interaction({self.item_field: negatives})).interaction
            return batch | {self.config["NEG_PREFIX"] + field: values for field, values in rivals.items()}
        batch[self.item_field][len(users) :] = negatives
        return batch | {self.config["LABEL_FIELD"]: (torch.arange(len(users) * copies) < len(users)).float()}

    def _draw(self, user_ids: torch.Tensor, count: int, excluded: PairSet) -> torch.Tensor:
        users = np.tile(user_ids.numpy(), count)
        items, pending = np.zeros_like(users), np.arange(len(users))
        while len(pending):
            if self.cumulative is None:
                items[pending] = np.random.randint(1, self.seen.shape[1], len(pending))
            else:
                items[pending] = np.searchsorted(
                    self.cumulative[:-1], np.random.random(len(pending)), "right"
                )
            pending = pending[excluded.contains(users[pending], items[pending])]
        return torch.from_numpy(items)

    @torch.no_grad()
    def _hardest(self, users: torch.Tensor) -> torch.Tensor:
        """Of `candidate_num` negatives for each user, the one that the model scores highest."""
        count = self.args["candidate_num"]
        items = self._draw(users, count, self.seen)
        pairs = self.dataset.join(Interaction({self.user_field: users.repeat(count), self.item_field: items}))
        self.model.eval()
        best = self.model.predict(pairs.to(self.config["device"])).view(count, -1).argmax(dim=0).cpu()
        self.model.train()
        return items.view(count, -1)[best, torch.arange(len(users))]


class RatedPairBatches(Batches):
    """Rows with another rated item of the same user, and which of the two has the higher rating."""

    def __init__(self, config: Any, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        train = self.events
        if train.ratings is None:
            raise UserError(
                f"pair_loss=ranknet orders items by rating, but no column '{config['RATING_FIELD']}' is "
                "loaded. Name it with RATING_FIELD and in load_col, or use pair_loss=bpr."
            )
        self.rated = train.relevant(-np.inf)
        known = ~np.isnan(train.ratings)
        self.ratings = np.empty(len(self.rated))
        self.ratings[self.rated.position(train.users[known], train.items[known])] = train.ratings[known]
        if not ((np.diff(self.ratings) != 0) & (np.diff(self.rated.users) == 0)).any():
            raise UserError("pair_loss=ranknet needs users whose ratings differ. Use pair_loss=bpr.")
        self._keep(known & (self.rated.counts[train.users] > 1))

    def _extend(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        users = batch[self.user_field].numpy()
        own = self.rated.position(users, batch[self.item_field].numpy())
        other = self.rated.starts[users] + np.random.randint(self.rated.counts[users] - 1)
        other += other >= own
        preference = (np.sign(self.ratings[own] - self.ratings[other]) + 1) / 2
        return batch | {
            self.rival_field: torch.from_numpy(self.rated.items[other]),
            PREFERENCE: torch.from_numpy(preference).float(),
        }


class PlainBatches(Batches):
    """The rows as they are, for a model that needs no negatives."""

    def __iter__(self) -> Iterator[Interaction]:
        for batch in super().__iter__():
            batch.interaction = _WithoutLabels(batch.interaction, self.config)
            yield batch


class _WithoutLabels(dict[str, torch.Tensor]):
    """A batch's fields. Only by asking for labels does a pointwise model show that it needs negatives."""

    def __init__(self, fields: dict[str, torch.Tensor], config: Any) -> None:
        super().__init__(fields)
        self.config = config

    def __missing__(self, field: str) -> torch.Tensor:
        raise needs_negatives(self.config) if field == self.config["LABEL_FIELD"] else KeyError(field)


def needs_negatives(config: Any) -> UserError:
    return UserError(f"{config['model']} trains on negative items, so train_neg_sample_args cannot be none.")


# A row of the registry names one of the functions below.


def sampled_batches(config: Any, dataset: Dataset, model: Any) -> Batches:
    """What RecBole's own loader would give a model of that `input_type`."""
    if model.input_type == InputType.LISTWISE:
        return UserBatches(config, dataset)
    if config["train_neg_sample_args"]:
        return NegativeBatches(config, dataset, model)
    if model.input_type == InputType.PAIRWISE:
        raise needs_negatives(config)
    return PlainBatches(config, dataset)


def pairwise_batches(config: Any, dataset: Dataset, model: Any) -> Batches:
    return (
        RatedPairBatches(config, dataset)
        if model.trains_on_rated_pairs
        else sampled_batches(config, dataset, model)
    )


def user_batches(config: Any, dataset: Dataset, model: Any) -> Batches:
    return UserBatches(config, dataset)


def rating_batches(config: Any, dataset: Dataset, model: Any) -> Batches:
    return RatingBatches(config, dataset)


def epoch_order(size: int, generator: torch.Generator) -> torch.Tensor:
    """The next epoch's permutation, as torch's `DataLoader` would draw it from `generator`.

    The loader also draws a worker seed and a permutation that it discards. Drawing them too keeps a
    stock model's batches, and so its figures, those of stock RecBole.
    """
    torch.empty((), dtype=torch.int64).random_(generator=generator)
    order = torch.randperm(size, generator=generator)
    torch.randperm(size, generator=generator)
    return order
