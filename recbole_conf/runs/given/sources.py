"""Scores from a table, a function of users or a trained RecBole model."""

import inspect
import logging
from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.dataset import Dataset as StockDataset
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.clock import in_seconds
from recbole_conf.data.events import Events
from recbole_conf.data.files import columns
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.table import Table, readable
from recbole_conf.data.files.values import tokens, unwrapped
from recbole_conf.model.base import clear_caches
from recbole_conf.model.given_scores import ScoredPairs

logger = logging.getLogger(__name__)

_PAIRS_AT_ONCE = 4096


class ScoreTable:
    """`moments` are the distinct times of `as_of` in seconds, ascending; none without that column."""

    def __init__(self, source: pd.DataFrame | str | PathLike[str], settings: Settings) -> None:
        origin = readable(source)
        self.files = [origin.path.absolute()] if isinstance(origin, InputFile) else []
        table = _opened(origin, settings, ["score"])
        if columns.matches(table.names, "as_of", None):
            table = _opened(origin, settings, ["score", "as_of"])
        self.rows = rows = table.read().rename(
            columns=dict(zip(table.ids, ("user_id", "item_id"), strict=True))
        )
        if rows.empty:
            raise UserError(f"The scores in {table.name} have no rows.")
        for column in rows.columns.intersection(["score", "as_of"]):
            if len(gaps := rows.index[rows[column].isna()]):
                raise UserError(
                    f"{table.place} {gaps[0]}: {column} is NaN or empty, as in {len(gaps):,} rows in all. "
                    "Leave out the pairs that have no score."
                )
        self.moments: tuple[float, ...] = ()
        if "as_of" in rows:
            if (seconds := in_seconds(rows.as_of.to_numpy(float), settings.data.time_unit)) is None:
                raise UserError(
                    "The scores' as_of are not plainly dates. Say what they count, as in --time_unit=days."
                )
            rows["as_of"], self.moments = seconds, tuple(np.unique(seconds).tolist())

    def __call__(self, names: Catalogues, history: Events) -> ScoredPairs:
        rows = self.rows if history.as_of is None else self.rows[self.rows.as_of == history.as_of]
        scored = scored_pairs(rows, names)
        if unknown := len(rows) - len(scored.pairs):
            logger.info(
                "Left out %d of %d scores: they repeat a row, or the data lacks their user or item.",
                unknown,
                len(rows),
            )
        return scored


def scored_pairs(rows: pd.DataFrame, names: Catalogues) -> ScoredPairs:
    """Those of known users and items, from a frame with ids as text."""
    events = names.known_events(names.matched(rows, "the scores"), "user_id", "item_id", "score")
    scored = pd.DataFrame({"user": events.users, "item": events.items, "score": events.ratings})
    if len(events.pairs) < len(events):
        scored = scored.drop_duplicates()
        if len(twice := scored[scored.duplicated(["user", "item"])]):
            raise UserError(
                f"User '{names.users.ids[twice.user.iloc[0]]}' and item '{names.items.ids[twice.item.iloc[0]]}' "
                "have two different scores. If they were made at different times, give those in a column as_of."
            )
    return ScoredPairs.of(
        scored.user.to_numpy(), scored.item.to_numpy(), scored.score.to_numpy(), events.shape
    )


def _opened(origin: InputFile | pd.DataFrame, settings: Settings, wanted: list[str]) -> Table:
    """The ids are looked for under their names in the rows, and then under the usual ones."""
    reading = settings.flat() | {
        "RATING_FIELD": "score",
        "TIME_FIELD": "as_of",
        "layout": "auto",
        "columns": None,
    }
    try:
        return Table(
            origin, FileForm.of(reading), [settings.data.USER_ID_FIELD, settings.data.ITEM_ID_FIELD], wanted
        )
    except UserError:
        reading |= {"USER_ID_FIELD": "user_id", "ITEM_ID_FIELD": "item_id"}
    try:
        return Table(origin, FileForm.of(reading), ["user_id", "item_id"], wanted)
    except UserError as error:
        cause = str(error).removesuffix(" RATING_FIELD names the column to read.")
        raise UserError(f"The scores need the columns user_id, item_id and score. {cause}") from error


def takes_as_of(function: Callable[..., object]) -> bool:
    try:
        return "as_of" in inspect.signature(function).parameters
    except ValueError:  # a compiled function may have no signature
        return False


class ScoreFunction:
    """Keeps each user's `depth` best scores among the items that a list could hold.

    Args:
        items: The id of each column of an array that the function returns; by default 0, 1, 2 and so on.
        spelling: The ids that the function is given, indexed by their text; None for that text.
    """

    def __init__(
        self,
        function: Callable[..., object],
        items: Iterable[object] | None,
        spelling: pd.Series | None,
        depth: int,
        settings: Settings,
    ) -> None:
        self.function, self.spelling, self.depth, self.settings = function, spelling, depth, settings
        self.items = None if items is None else _texts(items)
        if self.items is not None and not pd.Index(self.items).is_unique:
            raise UserError("items names an item twice. It must give the id of each column of the scores.")

    def __call__(self, names: Catalogues, history: Events) -> ScoredPairs:
        """Users with no history are not asked about: the model cannot know them."""
        users, found = np.flatnonzero(history.pairs.counts), []
        size = max(self.settings.evaluation.eval_batch_size // len(names.items), 1)
        for block in np.split(users, range(size, len(users), size)):
            values = self._scores(block, names, history.as_of)
            if not self.settings.data.repeatable:
                values[history.pairs.places(block)] = -np.inf
            best = np.argsort(-values, kind="stable")[:, : self.depth]
            rows, places = np.nonzero(np.take_along_axis(values, best, axis=1) > -np.inf)
            found.append((block[rows], best[rows, places], values[rows, best[rows, places]]))
        owners, items, scores = map(np.concatenate, zip(*found, strict=True))
        return ScoredPairs.of(owners, items, scores, history.shape)

    def _scores(self, users: np.ndarray, names: Catalogues, as_of: float | None) -> np.ndarray:
        """[users, items] by our numbers, with minus infinity for no score."""
        ids = names.users.ids[users]
        asked = ids if self.spelling is None else self.spelling.loc[ids].to_numpy()
        moment = {} if as_of is None else {"as_of": pd.Timestamp(as_of, unit="s")}
        answer = self.function(asked, **moment)
        if isinstance(answer, pd.DataFrame):
            return _from_frame(answer, users, names)
        given = _as_matrix(answer, len(users))
        items = _texts(range(given.shape[1])) if self.items is None else self.items
        if len(items) != given.shape[1]:
            raise UserError(
                f"The function gave {given.shape[1]} scores for a user, but items has {len(items)} ids."
            )
        if len(places := np.argwhere(~(given < np.inf))):
            row, column = places[0]
            raise _no_number(given[row, column], ids[row], items[column])
        numbers = names.items.numbers(names.items.respelt(items))
        if not numbers.any():
            raise UserError(
                f"The function's columns stand for items such as '{items[0]}', but the data's are such as "
                f"'{names.items.ids[1]}'. Give the id of each column in items."
            )
        values = np.full((len(users), len(names.items)), -np.inf, given.dtype)
        values[:, numbers[numbers > 0]] = given[:, numbers > 0]
        return values


def _texts(ids: Any) -> np.ndarray:
    return tokens(pd.Series(list(map(unwrapped, ids)), dtype=object)).to_numpy(object)


def _as_matrix(answer: Any, n_users: int) -> np.ndarray:
    if torch.is_tensor(answer):
        answer = answer.detach().to("cpu", torch.promote_types(answer.dtype, torch.float32))
    given = np.asarray(answer)
    if given.ndim != 2 or len(given) != n_users or not given.size or given.dtype.kind not in "fiub":
        raise UserError(
            f"For {n_users} users the function must return a dense array of numbers with a row for each, or a frame of "
            f"user_id, item_id and score. It gave {type(answer).__name__} of shape {np.shape(answer)}."
        )
    return given.astype(np.promote_types(given.dtype, np.float32), copy=False)


def _from_frame(answer: pd.DataFrame, users: np.ndarray, names: Catalogues) -> np.ndarray:
    if not {"user_id", "item_id", "score"} <= set(answer):
        raise UserError("A frame from the function needs the columns user_id, item_id and score.")
    scores = pd.to_numeric(answer.score, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(wrong := answer[~(scores < np.inf)]):
        raise _no_number(wrong.score.iloc[0], wrong.user_id.iloc[0], wrong.item_id.iloc[0])
    ids = {
        name: pd.Series(tokens(answer[name]).to_numpy(object), dtype=object)
        for name in ("user_id", "item_id")
    }
    scored = scored_pairs(pd.DataFrame(ids).assign(score=scores), names)
    rows, positions = scored.pairs.of(users)
    values = np.full((len(users), len(names.items)), -np.inf)
    values[rows, scored.pairs.items[positions]] = scored.values[positions]
    return values


def _no_number(score: object, user: object, item: object) -> UserError:
    return UserError(
        f"The score of user '{user}' and item '{item}' is {score}. A score must be a number, or -inf for none."
    )


class TrainedModel:
    """`items` names the columns of its scores. The model is left in the mode that it was in."""

    def __init__(self, model: Any, train: object) -> None:
        if (dataset := stock_dataset(train)) is None:
            raise UserError(
                "A RecBole model needs its own loader as train, which says how it numbers the ids."
            )
        if model.type == ModelType.SEQUENTIAL:
            raise UserError(
                "A sequential model scores a sequence, not a user. Give a function or a table of scores."
            )
        self.model, self.dataset = model, dataset
        self.items = dataset.field2id_token[dataset.iid_field][1:]
        clear_caches(model)

    @torch.no_grad()
    def __call__(self, ids: np.ndarray) -> torch.Tensor:
        dataset, was_training = self.dataset, self.model.training
        users = torch.as_tensor(dataset.token2id(dataset.uid_field, list(ids)))
        if was_training:
            self.model.eval()
        try:
            scores = self.model.full_sort_predict(self._interaction({dataset.uid_field: users}))
        except NotImplementedError:
            pairs = torch.cartesian_prod(users, torch.arange(dataset.item_num))
            batches = (
                {dataset.uid_field: part[:, 0], dataset.iid_field: part[:, 1]}
                for part in pairs.split(_PAIRS_AT_ONCE)
            )
            scores = torch.cat(
                [self.model.predict(self._interaction(batch)).reshape(-1) for batch in batches]
            )
        finally:
            if was_training:
                self.model.train()
        return scores.reshape(len(users), -1)[:, 1:]

    def _interaction(self, ids: dict[str, torch.Tensor]) -> Interaction:
        return self.dataset.join(Interaction(ids)).to(self.model.device)


def stock_dataset(rows: object) -> StockDataset | None:
    """That of one of RecBole's loaders, or the dataset itself."""
    found = rows._dataset if isinstance(rows, AbstractDataLoader) else rows
    return found if isinstance(found, StockDataset) else None
