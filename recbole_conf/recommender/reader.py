"""The one reader of what is handed to a finished run: events, histories, pairs, lists, ids and titles."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.sources import with_all_kinds
from recbole_conf.config.types import DAY
from recbole_conf.data.arrays import Columns
from recbole_conf.data.catalogue import Catalogue
from recbole_conf.data.clock import date_of, from_seconds
from recbole_conf.data.files import columns, values
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.item_table import TitleSource, read_item_ids, read_titles
from recbole_conf.data.files.meaning import require_one_kind, without_guests
from recbole_conf.data.files.table import Table, TableSource, readable, whole_file
from recbole_conf.data.files.values import tokens, unwrapped
from recbole_conf.recommender.asked import Asked

if TYPE_CHECKING:
    from recbole_conf.recommender.recommender import Recommender

logger = logging.getLogger(__name__)

PairBlock: TypeAlias = pd.DataFrame | Columns  # with `user_id` and `item_id` as text
_PAIRS_AT_ONCE = 200_000
_NEAR = 5 * 365 * DAY  # to the run's times, or as much as they span
FEW_ROWS = 20  # which may well all be of new items
_USUAL_NAMES = {
    "USER_ID_FIELD": "user_id",
    "ITEM_ID_FIELD": "item_id",
    "RATING_FIELD": "rating",
    "TIME_FIELD": "timestamp",
}
_USUAL_FORM = {"layout": "auto", "columns": None, "encoding": None, "field_separator": "\t"}


class Reader:
    """It takes files, frames and Python's own values, and gives ids as the run spells them.

    Args:
        form: Settings that say how the files are written, such as `encoding`. Those of the run's data do not apply.
    """

    def __init__(self, recommender: Recommender, form: Mapping[str, object] | None = None) -> None:
        self.recommender = recommender
        self.data = recommender.data
        self.task = recommender.task
        self.form = form or {}

    @cached_property
    def settings(self) -> FileForm:
        if "event_kinds" in self.form and self.task.settings.data.event_kinds:
            raise UserError(
                "This run weighs the kinds of event, and so must its later events. Leave out event_kinds."
            )
        own = self.recommender.settings.flat()
        if self.task.history.times is not None and not self.task.own_clock:
            own["time_unit"] = "days"  # so that no number is taken for a date
        return FileForm.of({**own, **_USUAL_FORM, **with_all_kinds(self.form)})

    def events(self, source: TableSource) -> tuple[pd.DataFrame, str]:
        """The rows under the usual column names, with `passes` where `val_interval` keeps one; and the table's name."""
        dataset, filtered = self.data.dataset, self.filtered_fields()
        table, usual = self._table(
            source if isinstance(source, pd.DataFrame) else whole_file(Path(source).expanduser()),
            ["rating", "timestamp", *(one for one in filtered if one not in dataset.event_fields)],
        )
        rows = table.read().rename(columns=usual)
        require_one_kind(table)
        if (
            table.settings.guests is not None
            or self.data.users.numbers(rows.user_id.mode()).min(initial=1) == 0
        ):
            rows = without_guests(rows, "user_id", table)
        rows = self.data.names.matched(rows, table.name)
        if table.has_dates:
            rows["timestamp"] = from_seconds(rows.timestamp, self.task.settings.data.time_unit)
        if rows.empty:
            raise UserError(f"{table.name} has no events.")
        if "timestamp" in rows and rows.timestamp.isna().all():
            rows = rows.drop(columns="timestamp")
        trained_names = dict(zip(dataset.event_fields, _USUAL_NAMES.values(), strict=True))
        passes = np.ones(len(rows), bool)
        for field in filtered:
            if (name := trained_names.get(field, field)) not in rows:
                raise UserError(f"This run keeps rows by their {field}, but {table.name} has no such column.")
            is_number = field in dataset.float_like_fields
            passes &= dataset.passes(
                field, values.numbers(rows[name], table.place) if is_number else rows[name]
            )
        return rows.assign(passes=passes), table.name

    def events_to_add(self, source: TableSource) -> tuple[pd.DataFrame, str]:
        """The same, with the times on the run's clock."""
        rows, name = self.events(source)
        if "rating" in rows:
            self.require_plausible(rows.rating.to_numpy(float), name)
        if "timestamp" in rows and self.task.history.times is not None:
            rows = rows.assign(timestamp=self.task.on_clock(rows.timestamp.to_numpy(), name))
            self.require_near(rows.timestamp.to_numpy(float), name)
        return rows, name

    def require_near(self, times: np.ndarray, name: str) -> None:
        """A time in another unit, or with a mistyped year, would make all the user's other events look ancient."""
        if not (clock := self.task.own_clock) or (seconds := self.task.in_seconds(times)) is None:
            return
        first, last = clock.first, clock.last
        reach = max(last - first, _NEAR)
        if len(far := seconds[(seconds < first - reach) | (seconds > last + reach)]):
            raise UserError(
                f"A time of {name} is {date_of(far[0])}, far from the run's, which go from {date_of(first)} to "
                f"{date_of(last)}. Write the times as the run's data did, or make a new run."
            )

    def filtered_fields(self) -> list[str]:
        """Those of an event by which the run keeps it. A filter of the time only ended the run's data."""
        data = self.recommender.settings.data
        return [
            one
            for one in data.val_interval or ()
            if self.data.dataset.is_of_events(one) and one != data.TIME_FIELD
        ]

    def require_plausible(self, ratings: np.ndarray, name: str) -> None:
        """A rating model would take a rating on another scale at its word."""
        if (predictor := self.recommender.scorer.ratings) is None:
            return
        scale = predictor.features.scale
        margin = 1e-6 if scale.has_levels else scale.span / 4
        if len(off := ratings[(ratings < scale.low - margin) | (ratings > scale.high + margin)]):
            raise UserError(
                f"There is the rating {off[0]:g} in {name}, and the run's lie from {scale.low:g} to {scale.high:g}."
            )

    def require_known(self, kind: Literal["user", "item"], ids: pd.Series, name: str) -> None:
        catalogue = self.data.users if kind == "user" else self.data.items
        if not catalogue.numbers(ids).any():
            raise UserError(
                f"The run knows no {kind} of {name}, such as '{ids.iloc[0]}'. "
                f"Its own are written like '{catalogue.ids[1]}'."
            )

    def asked(self, users: Any, history: Any) -> Asked:
        """By default all users of the history, or else of the run."""
        if users is not None and not len(users := _distinct_ids(users, "user")):
            raise UserError("users is empty. Leave it out to recommend for all users.")
        if history is None:
            return Asked.by_id(self.recommender, self.data.users.ids[1:] if users is None else users)
        self.recommender.setup.require_histories()
        rows, _ = self.events_to_add(history)
        if users is not None:
            ids = self.data.users.matched(pd.Series(users, dtype=object), "users").to_numpy()
            if len(absent := ids[~pd.Index(ids).isin(rows.user_id)]):
                raise UserError(f"Only the history's users get lists, and '{absent[0]}' is not among them.")
            rows = rows[rows.user_id.isin(ids)]
        if len(rows) > FEW_ROWS:
            self.require_known("item", rows.item_id, "the history")
        asked = Asked.with_events(self.recommender, rows)
        if asked.n_skipped:
            logger.warning(
                "Skipped %d of %d events of the history, whose items the run does not know.",
                asked.n_skipped,
                len(rows),
            )
        if unmeasured := np.count_nonzero(np.asarray(asked.is_unmeasured)):
            logger.warning(
                "confidence is empty for %d users with several events that have no time: a forecast rests on how "
                "lately a user came. Add the times to the history.",
                unmeasured,
            )
        return asked

    def pairs(self, source: Any) -> Iterator[PairBlock]:
        """In blocks, of which there is at least one."""
        if not isinstance(source, str | PathLike | pd.DataFrame):
            rows = list(map(unwrapped, source))
            if not all(isinstance(row, list | tuple) and len(row) == 2 for row in rows):
                raise UserError(
                    "pairs must be a frame, a file, or a list such as [('ann', 'alien'), ('bo', 'up')]."
                )
            source = pd.DataFrame(rows, columns=["user_id", "item_id"], dtype=object)
        (table, usual), is_empty = self._table(source, []), True
        for block in table.blocks(needs_ids=False):
            for start in range(0, len(block), _PAIRS_AT_ONCE):
                is_empty = False
                yield block.iloc[start : start + _PAIRS_AT_ONCE].rename(columns=usual).reset_index(drop=True)
        if is_empty:
            yield pd.DataFrame(columns=["user_id", "item_id"])

    def sent_lists(self, source: TableSource) -> pd.DataFrame:
        """Each pair once, with its `confidence` if the table has that."""
        table, usual = self._table(origin := readable(source), [])
        if columns.matches(table.names, "confidence", None):
            table, usual = self._table(origin, ["confidence"])
        lists = self.data.names.matched(table.read().rename(columns=usual), table.name).drop_duplicates(
            ["user_id", "item_id"]
        )
        if len(lists) and "known" not in table.names:  # our own lists may all be of strangers
            self.require_known("user", lists.user_id, table.name)
        if len(lists):
            self.require_known("item", lists.item_id, table.name)
        if "confidence" not in lists:
            return lists
        stated = values.numbers(lists.confidence, table.place)
        if (wrong := (stated < 0) | (stated > 1)).any():
            raise UserError(
                f"{table.place} {wrong.idxmax()}: a confidence must lie from 0 to 1, not {stated[wrong].iloc[0]:g}."
            )
        return lists.assign(confidence=stated)

    def allowed(self, items: object, exclude: object) -> np.ndarray | None:
        """For each item, whether a list may hold it; None for all."""
        if items is None and exclude is None:
            return None
        allowed = np.full(len(self.data.items), items is None)
        if items is not None:
            allowed[self.item_numbers(items, "items")] = True
        if exclude is not None:
            allowed[self.item_numbers(exclude, "exclude")] = False
        return allowed

    def item_numbers(self, source: Any, name: str) -> np.ndarray:
        """0 stands for an unknown item. `name` is the option's."""
        if isinstance(source, str | PathLike | pd.DataFrame):
            source = read_item_ids(source, self.settings, self.data.items)
        ids = _distinct_ids(source, "item")
        numbers = self.data.items.numbers(self.data.items.matched(pd.Series(ids, dtype=object), name))
        if name == "items" and not numbers.any():
            own = self.data.items.ids[1]
            cause = (
                f"Its ids are like {ids[0][:80]!r}, and the run's like {own!r}" if len(ids) else "It is empty"
            )
            raise UserError(f"items names no item that the run knows, so every list would be empty. {cause}.")
        if len(unknown := ids[numbers == 0]):
            logger.warning(
                "In %s, %d of %d items are not in the run, such as %r.",
                name,
                len(unknown),
                len(ids),
                unknown[0],
            )
        return numbers

    def titles(self, source: TitleSource | None, items: Catalogue | None = None) -> Mapping[str, str]:
        """The run's, with those of `source` laid over them. `items` are its ids, if an update adds to them."""
        own = self.data.items
        return (
            own.titles
            if source is None
            else {**own.titles, **read_titles(source, self.settings, items or own)}
        )

    def _table(self, source: TableSource | InputFile, wanted: Sequence[str]) -> tuple[Table, dict[str, str]]:
        """The table, and a mapping from its fields to the usual names.

        Each column is looked for under its name in the training data, and then under the usual names.

        Args:
            wanted: The columns to read beside the ids, by their usual names.
        """
        origin = readable(source)

        def opened(changes: dict[str, str]) -> tuple[Table, dict[str, str]]:
            settings = FileForm.of(vars(self.settings) | changes)
            own = {usual: getattr(settings, key) for key, usual in _USUAL_NAMES.items()}
            table = Table(
                origin, settings, [own["user_id"], own["item_id"]], [own.get(name, name) for name in wanted]
            )
            return table, {field: usual for usual, field in own.items()}

        if renamed := [key for key, usual in _USUAL_NAMES.items() if getattr(self.settings, key) != usual]:
            for changes in (
                {},
                {key: _USUAL_NAMES[key] for key in renamed if key in ("RATING_FIELD", "TIME_FIELD")},
            ):
                with suppress(UserError):
                    return opened(changes)
        return opened(_USUAL_NAMES)


def _distinct_ids(given: object, kind: str) -> np.ndarray:
    if isinstance(given, pd.DataFrame):
        if f"{kind}_id" not in given:
            raise UserError(f"A frame of {kind}s needs a column {kind}_id.")
        given = given[f"{kind}_id"]
    given = unwrapped(given)
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    # The usual case, without pandas.
    if all(isinstance(one, str) and one and one == one.strip() for one in listed):
        return np.array(list(dict.fromkeys(listed)), object)
    return np.asarray(tokens(pd.Series(listed, dtype=object)).dropna().unique(), object)
