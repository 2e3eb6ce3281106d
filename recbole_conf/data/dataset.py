"""RecBole's `Dataset`, with the same rows and ids, on current pandas and without its silent faults."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset as StockDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.types import Interval, Several, Text
from recbole_conf.data.catalogue import Catalogue, Catalogues
from recbole_conf.data.events import Events
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.meaning import require_one_kind, require_times_of_events, without_guests
from recbole_conf.data.files.table import Table, whole_file
from recbole_conf.data.locate import Location
from recbole_conf.data.pairs import are_repeated

logger = logging.getLogger(__name__)


class NoRowsLeft(UserError):
    """The filters removed every row."""


@contextmanager
def _checks_of_recbole() -> Iterator[None]:
    """RecBole checks the settings against the columns, and complains with a `ValueError`."""
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"The settings do not fit the data: {error}") from error


class Dataset(StockDataset):
    """The constructor only reads. `prepared` filters and numbers the rows, and `recbole_conf.splitting` splits them."""

    inter_feat: Any  # a frame until it is prepared, then an Interaction
    file_size_list: list[int]
    has_rows = has_dislikes = False
    keep: str | None = None
    day_first: bool | None = None  # how its dates were written
    n_repeats = 0
    filtered_out: pd.DataFrame | None = None

    def __init__(self, config: Any, location: Location) -> None:
        self.location = location
        self.rating_field = config["RATING_FIELD"]
        self.sources: list[Path] = []
        self.written_ratings: dict[str, pd.Series] = {}  # by line number, for each file
        with _checks_of_recbole():
            super().__init__(config)

    def _data_processing(self) -> None:
        """Left to `prepared`, since a forecast does it anew at each cut-off."""

    def prepared(self, keep: str | None, rows: np.ndarray | None = None) -> Dataset:
        """A copy that is filtered and numbered, of these rows or of all.

        Args:
            keep: Which row of a repeated pair stays, `first` or `last`; None for all of them.
        """
        dataset = self._copy_of(self.inter_feat if rows is None else self.inter_feat.iloc[rows])
        dataset.keep, dataset.written_ratings = keep, {}
        with _checks_of_recbole():
            if dataset.benchmark_filename_list is not None:
                dataset._remove_benchmark_repeats()
            StockDataset._data_processing(dataset)
        dataset._change_feat_format()
        return dataset

    def for_model(self, keeps_dislikes: bool) -> Dataset:
        """A copy without `unused_col`, and without the dislikes if the model would take every row for a like."""
        events = self.events()
        if self.has_dislikes and not keeps_dislikes:
            events = events.without_dislikes()
        dataset: Any = self.holding(events)
        for kind, fields in (self.config["unused_col"] or {}).items():
            if f"{kind}_feat" not in self.feat_name_list or set(fields or ()) & set(self._id_columns(kind)):
                raise UserError(f"unused_col.{kind} must name a file that is loaded, and none of its ids.")
            columns = vars(dataset)[f"{kind}_feat"].interaction
            vars(dataset)[f"{kind}_feat"] = Interaction(
                {k: v for k, v in columns.items() if k not in (fields or ())}
            )
        return dataset

    def labelled(self, threshold: float) -> Dataset:
        """A copy of the rated rows, labelled 1 where the rating reaches the threshold and else 0."""
        rows = self.events().rated
        labels = {self.label_field: rows.is_hit(threshold).astype(np.float32)}
        dataset = self.holding(replace(rows, extras={**rows.extras, **labels}))
        dataset.set_field_property(self.label_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        return dataset

    def is_of_events(self, field: str) -> bool:
        return self.field2source.get(field) == FeatureSource.INTERACTION or field in self.event_fields

    def passing_value_filters(self) -> Dataset:
        """A copy without the rows that `val_interval` removes. That filter looks at no other row."""
        if not self.config["val_interval"]:
            return self
        dataset = self._copy_of(self.inter_feat)
        dataset.feat_name_list = dataset._build_feat_name_list()
        dataset._filter_by_field_value()
        dataset.filtered_out = self.inter_feat.drop(dataset.inter_feat.index)
        dataset._reset_index()
        return dataset

    def passes(self, field: str, values: pd.Series) -> np.ndarray:
        """Whether `val_interval` keeps each of these values of the field."""
        allowed = self._allowed(field)
        if field in self.float_like_fields:
            return self._within_intervals(values.to_numpy(), self._parse_intervals_str(allowed))
        return values.isin(allowed).to_numpy()

    def _allowed(self, field: str) -> Any:
        if field not in self.field2type:
            raise UserError(
                f"val_interval names '{field}', which is not a loaded column.{suggest(field, self.field2type)}"
            )
        kind = Interval if field in self.float_like_fields else Several[Text]
        return checked(kind, self.config["val_interval"][field], f"val_interval.{field}")

    def _copy_of(self, rows: pd.DataFrame) -> Dataset:
        shared = {
            id(part): part
            for part in (self.config, self.location, self.logger, self.written_ratings, self.filtered_out)
        }
        return copy.deepcopy(self, shared | {id(self.inter_feat): rows.reset_index(drop=True)})

    def configured(self, config: Any) -> Dataset:
        """The same rows, for a model with other settings."""
        dataset = copy.copy(self)
        dataset.config = config
        return dataset

    @cached_property
    def catalogues(self) -> Catalogues:
        return Catalogues(
            *(Catalogue(self.field2id_token[field]) for field in (self.uid_field, self.iid_field))
        )

    @property
    def event_fields(self) -> tuple[str, str, str, str]:
        return self.uid_field, self.iid_field, self.rating_field, self.time_field

    def events(self) -> Events:
        columns = {field: values.numpy() for field, values in self.inter_feat.interaction.items()}
        users, items, ratings, times = (columns.pop(field, None) for field in self.event_fields)
        return Events(
            users,
            items,
            ratings,
            times,
            (self.user_num, self.item_num),
            columns,
            are_weights=bool(self.config["event_kinds"]),
        )

    def holding(self, events: Events) -> Dataset:
        """A copy with these events as its only rows. It is all that a model sees. It shares their ids' arrays."""
        ratings = None if events.ratings is None else events.ratings.astype(np.float32)
        columns = dict(
            zip(self.event_fields, (events.users, events.items, ratings, events.times), strict=True)
        )
        columns |= events.extras
        arrays = {
            name: np.require(v, requirements=["C", "W"]) for name, v in columns.items() if v is not None
        }
        to_tensor = {self.uid_field: torch.from_numpy, self.iid_field: torch.from_numpy}
        return self.copy(Interaction({k: to_tensor.get(k, torch.tensor)(v) for k, v in arrays.items()}))

    def _load_data(self, token: str, dataset_path: str) -> None:
        super()._load_data(self.location.stem, str(self.location.folder))
        for kind in ("user", "item"):
            if (self.config["load_col"] or {}).get(kind) and vars(self)[f"{kind}_feat"] is None:
                raise UserError(
                    f"load_col names columns of {self.location.stem}.{kind}, which is not there. "
                    f"Add that file, or --load_col.{kind}=[]."
                )

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        paths = self.location.interaction_files(self.benchmark_filename_list)
        parts: list[Any] = [self._load_feat(path, FeatureSource.INTERACTION) for path in paths]
        if parts[0] is None:
            raise UserError("load_col.inter must name the columns to read.")
        names = self.benchmark_filename_list or ["train"] if self.location.tables else paths
        for name, part in zip(names, parts, strict=True):
            if set(part) != set(parts[0]):
                raise UserError(f"{name} and {names[0]} have different columns.")
        if len(self.location.tables) > 1:  # they were saved apart, perhaps by different programs
            for field in (self.uid_field, self.iid_field):
                known = Catalogue.padded(pd.unique(parts[0][field].to_numpy(object)))
                for name, part in zip(names[1:], parts[1:], strict=True):
                    part[field] = known.matched(part[field], str(name))
        self.inter_feat = pd.concat([part for part in parts if len(part)], ignore_index=True)
        self.file_size_list = [len(part) for part in parts]
        if (
            self.rating_field not in self.inter_feat
            and self.field2type.get(self.label_field) == FeatureType.FLOAT
        ):
            # RecBole's label says whether the user liked the item, which is a rating on two levels.
            self.inter_feat[self.rating_field] = self.inter_feat[self.label_field]
            self.set_field_property(self.rating_field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    def _id_columns(self, kind: str) -> list[str]:
        user, item = self.uid_field, self.iid_field
        return {"inter": [user, item], "user": [user], "item": [item]}.get(kind, [])

    def _load_feat(self, filepath: Any, source: Any) -> pd.DataFrame | None:
        kind = source_name(source)
        load_col = self.config["load_col"]
        wanted = "*" if load_col is None else load_col.get(kind)
        if not wanted:
            return None
        settings = self.config.final_config_dict | (
            {} if kind == "inter" else {"layout": "auto", "columns": None}
        )
        unwanted = (self.config["unload_col"] or {}).get(kind) or []
        origin = filepath if isinstance(filepath, pd.DataFrame) else whole_file(Path(filepath))
        self.sources += [] if isinstance(origin, pd.DataFrame) else [origin.path.absolute()]
        fields = None if wanted == "*" else wanted
        table = Table(
            origin, FileForm.of(settings), self._id_columns(kind), fields, unwanted, codes_ids=kind == "inter"
        )
        frame, types = table.read(), table.types
        if not table.is_atomic:
            logger.info("%s", table.describe())
        if kind == "inter":
            self.day_first = table.day_first if self.day_first is None else self.day_first
            if not self.location.is_named or table.settings.guests:
                frame = without_guests(frame, self.uid_field, table)
            if not self.location.is_named:
                require_one_kind(table)
                require_times_of_events(frame, table)
        if kind == "inter" and frame.empty and not self.has_rows:
            raise UserError(f"{table.name} has no rows to read.")
        self.has_rows = True  # a later part of a ready-made split may be empty
        if kind == "inter" and self.rating_field in frame:
            self.written_ratings[table.place] = frame[self.rating_field].dropna()
        for field, type_name in types.items():
            length = 1
            if type_name.endswith("_seq"):
                limit = (self.config["seq_len"] or {}).get(field)
                frame[field] = pd.Series([values[:limit] for values in frame[field]], frame.index, object)
                length = max(self.field2seqlen.get(field, 0), max(map(len, frame[field]), default=0))
            self.set_field_property(field, FeatureType(type_name), source, length)
        return frame.reset_index(drop=True)

    def _data_filtering(self) -> None:
        self._filter_by_field_value()  # first, or a repeat that it removes would erase a row that it keeps
        super()._data_filtering()

    def _filter_nan_user_or_item(self) -> None:
        """Nothing to do: the reader leaves such rows out. The stock filter can drop the wrong row."""

    def _surviving(self, rows: pd.DataFrame) -> pd.Index:
        """The index of the latest (or earliest) row of each pair. Of equal times, file order decides."""
        if self.time_field in rows:
            rows = rows.sort_values(self.time_field, kind="stable", na_position="first")
        if self.keep == "last" and self.rating_field in rows:  # a later row with no rating erases no rating
            rows = rows.sort_values(self.rating_field, key=pd.notna, kind="stable")
        return rows.index[~rows.duplicated(self._repeating_fields, keep=self.keep)]

    @property
    def _repeating_fields(self) -> list[str]:
        """A purchase is no repeat of a view."""
        return [self.uid_field, self.iid_field, *([self.rating_field] if self.config["event_kinds"] else [])]

    def _remove_duplication(self) -> None:
        if self.keep is None:
            return
        rows = self.inter_feat
        if self.config["rm_dup_inter"] and self.time_field in rows:
            # With this key set RecBole also reorders the rows, and the split depends on their order.
            self.inter_feat = rows.sort_values(self.time_field)
        users, items = (
            rows[field].astype("category").cat.codes.to_numpy() for field in self.event_fields[:2]
        )
        repeated = rows[are_repeated(users, items)]
        if len(dropped := repeated.index.difference(self._surviving(repeated))):
            self.inter_feat = self.inter_feat.drop(dropped)
            self.n_repeats, kept = len(dropped), "earliest" if self.keep == "first" else "latest"
            logger.warning("Dropped %d repeated rows; the %s row of each pair counts.", len(dropped), kept)

    def _remove_benchmark_repeats(self) -> None:
        """Leave each pair in the first file that has it, so that no training row is tested on."""
        if self.keep is None:
            return
        files = np.repeat(np.arange(len(self.file_size_list)), self.file_size_list)
        kept = [np.sort(self._surviving(rows)) for _, rows in self.inter_feat.groupby(files)]
        rows = self.inter_feat.loc[np.concatenate(kept)].drop_duplicates(self._repeating_fields)
        if dropped := len(self.inter_feat) - len(rows):
            self.n_repeats = dropped
            logger.warning("Dropped %d repeated rows; a pair stays in the first file that has it.", dropped)
        self.file_size_list = np.bincount(files[rows.index], minlength=len(self.file_size_list)).tolist()
        self.inter_feat = rows.reset_index(drop=True)

    def _filter_by_field_value(self) -> None:
        self.config["val_interval"] = {
            field: self._allowed(field) for field in self.config["val_interval"] or {}
        }
        super()._filter_by_field_value()

    def _filter_by_inter_num(self) -> None:
        if self.config["filter_in_one_pass"]:
            self._filter_by_count("item", self.iid_field)
            self._filter_by_count("user", self.uid_field)
            return
        if self.config["user_inter_num_interval"] or self.config["item_inter_num_interval"]:
            # RecBole counts the ids one by one, which is very slow on a categorical.
            self.inter_feat = self.inter_feat.astype(dict.fromkeys(self.event_fields[:2], object))
        super()._filter_by_inter_num()

    def _filter_by_count(self, kind: str, field: str) -> None:
        """Keep the users or the items whose present number of rows lies in their interval."""
        if not (intervals := self._parse_intervals_str(self.config[f"{kind}_inter_num_interval"])):
            return
        counts = self.inter_feat[field].value_counts()
        kept = counts.index[self._within_intervals(counts.to_numpy(), intervals)]
        for name in ("inter_feat", f"{kind}_feat"):
            if (rows := getattr(self, name)) is not None:
                setattr(self, name, rows[rows[field].isin(kept)])

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise NoRowsLeft(
                "The filters leave no rows. Loosen val_interval, user_inter_num_interval or "
                "item_inter_num_interval."
            )
        super()._reset_index()

    def _init_alias(self) -> None:
        """Number the tokens of further files too. RecBole fails on those that have no alias."""
        super()._init_alias()
        tokens = [FeatureType.TOKEN, FeatureType.TOKEN_SEQ]
        further = self.fields(tokens, self.config["additional_feat_suffix"] or [])
        aliased = np.concatenate(list(self.alias.values()))
        self._rest_fields = [
            *vars(self)["_rest_fields"],
            *(field for field in further if field not in aliased),
        ]

    def _concat_remaped_tokens(self, remap_list: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        return _end_to_end([np.asarray(_tokens_of(*column), object) for column in remap_list])

    def _remap(self, remap_list: list[Any]) -> None:
        """Tokens are numbered as they first appear. Only each column's distinct ones are compared as text."""
        if not remap_list:
            return
        factorized = [pd.factorize(_tokens_of(*column)) for column in remap_list]
        tokens, ends = _end_to_end([np.asarray(own, object) for _, own in factorized])
        codes, distinct = pd.factorize(tokens)
        id_token = np.array(["[PAD]", *distinct], dtype=object)
        token_id = {token: number for number, token in enumerate(id_token)}
        for (feat, field, ftype), (places, _), numbers in zip(
            remap_list, factorized, np.split(codes + 1, ends), strict=True
        ):
            ids = np.append(numbers, 0)[places]  # a gap's place is -1
            self.field2id_token.setdefault(field, id_token)
            self.field2token_id.setdefault(field, token_id)
            if ftype == FeatureType.TOKEN:
                feat[field] = ids
            else:
                lists = np.split(ids, np.cumsum([len(values) for values in feat[field]])[:-1])
                feat[field] = pd.Series(lists, feat.index, object)

    def _fill_nan(self) -> None:
        """Fill gaps in side features as RecBole means to. Ratings and times are never filled in."""
        fill_gaps(self, but=[self.rating_field, self.time_field])

    def _set_label_by_threshold(self) -> None:
        """Nothing to do: `threshold` decides what counts as a hit, and the ratings stay."""

    def _normalize(self) -> None:
        """Rescale side features only, so that ratings and times stay as the user wrote them."""
        exact = self.inter_feat.filter([self.rating_field, self.time_field])
        super()._normalize()
        self.inter_feat[list(exact)] = exact

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        # In float32, times less than two minutes apart collide.
        exact = [field for field in (self.rating_field, self.time_field) if field in self.float_like_fields]
        plain = [field for field in data if field in exact or self.field2type[field] == FeatureType.TOKEN]
        columns = super()._dataframe_to_interaction(data.drop(columns=plain)).interaction
        columns |= {field: torch.tensor(data[field].to_numpy()) for field in plain}
        return Interaction(columns)


def _tokens_of(feat: pd.DataFrame, field: str, kind: FeatureType) -> pd.Series | np.ndarray:
    return feat[field] if kind == FeatureType.TOKEN else np.concatenate(list(feat[field]))


def _end_to_end(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The parts as one array, and the positions at which to split it again."""
    return np.concatenate(parts), np.cumsum([len(part) for part in parts])[:-1]


def source_name(source: FeatureSource | str) -> str:
    """RecBole marks a field with a `FeatureSource`, or with the suffix of a further file."""
    return source.value if isinstance(source, FeatureSource) else source


def fill_gaps(dataset: StockDataset, but: Sequence[str] = ()) -> None:
    """As RecBole means to: the padding id, the mean, or an empty list. On pandas 3 it fills only the lists."""
    for feat in (getattr(dataset, name) for name in dataset.feat_name_list):
        for field in feat.columns[feat.isna().any()].difference(but):
            kind = dataset.field2type[field]
            if kind == FeatureType.TOKEN:
                feat[field] = feat[field].fillna(0).astype(np.int64)
            elif kind == FeatureType.FLOAT:
                feat[field] = feat[field].fillna(feat[field].mean())
            else:
                empty = np.zeros(0, np.int64 if kind == FeatureType.TOKEN_SEQ else float)
                lists = [values if isinstance(values, np.ndarray) else empty for values in feat[field]]
                feat[field] = pd.Series(lists, feat.index, object)
