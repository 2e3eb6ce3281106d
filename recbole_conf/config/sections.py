"""The settings that every model has. Their default values are in `properties/overall.yaml`.

A field's description is its line in `--help`. One without is RecBole's, and rarely needed.
"""

from __future__ import annotations

import codecs
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    WrapValidator,
    field_validator,
    model_validator,
)

from recbole_conf.config.checking import Section, checked
from recbole_conf.config.errors import Problems, UserError, suggest
from recbole_conf.config.eval_args import EvalArgs
from recbole_conf.config.files import names_in
from recbole_conf.config.own_code import as_source, is_source
from recbole_conf.config.types import (
    DAY,
    Anything,
    Choice,
    Count,
    Dropout,
    Interval,
    Level,
    ListOf,
    MappingOf,
    Maybe,
    Number,
    Positive,
    Several,
    Share,
    Text,
    Weight,
    Whole,
    none_if_empty,
    one_of,
    span_in_seconds,
)

logger = logging.getLogger(__name__)


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"must be the name of a text encoding, not {name!r}.") from None


def _scale(scale: list[float]) -> list[float]:
    if len(scale) not in (2, 3) or scale[0] >= scale[1]:
        raise ValueError(f"must be [lowest, highest] or [lowest, highest, step], not {scale}.")
    if len(scale) == 3:
        steps = (scale[1] - scale[0]) / scale[2] if scale[2] > 0 else 0
        if not 0.5 < steps < 100.5 or abs(steps - round(steps)) > 1e-6:
            raise ValueError(f"needs 1 to 100 whole steps, which {scale} does not give.")
    return scale


def _column(name: object) -> str:
    usual = {
        "user_id": "user",
        "item_id": "item",
        "timestamp": "time",
        "_": "skip",
        "-": "skip",
        "none": "skip",
    }
    return one_of(usual.get(str(name).lower(), name), ("user", "item", "rating", "time", "kind", "skip"))


def _column_order(names: list[str]) -> list[str]:
    used = [name for name in names if name != "skip"]
    if len(set(used)) < len(used) or not {"user", "item"} <= set(used):
        raise ValueError(f"must name user and item, and nothing but skip twice, not {names}.")
    return names


def _kind_weight(typed: object) -> object:
    if (word := str(typed).strip().lower()) in ("hit", "hide"):
        return word
    try:
        return checked(Dropout, typed)
    except UserError:
        raise ValueError(f"must be hit, hide, or a weight from 0 to under 1, not {typed!r}.") from None


def _kinds(kinds: dict[str, object]) -> dict[str, object]:
    if "hit" not in kinds.values():
        raise ValueError("must name a kind that is a hit, as in {purchase: hit, view: 0.2}.")
    return kinds


def _methods(typed: object) -> object:
    """True stands for our own calibrator, and False for none."""
    try:
        return ["auto"] if TypeAdapter(bool).validate_python(typed) else []
    except ValueError:
        return [] if none_if_empty(typed) in (None, "none") else typed


def _none_if_named(typed: object) -> object:
    """Unlike for other settings, an empty list says something."""
    return None if typed is None or str(typed).strip().lower() in ("none", "null", "~") else typed


def _span(typed: object) -> str | None:
    text = str(typed).strip().lower()
    if text in ("none", "null", "~"):
        return None
    span_in_seconds(text)
    return text


def _visit_length(typed: object) -> str | None:
    if re.fullmatch(r"[\d.]+", str(typed).strip()):  # which as a horizon would be days
        raise ValueError(f"needs a unit, as in 6h or 45min, and is {typed!r}.")
    return _span(typed)


def _horizon(typed: object) -> str | None:
    return "auto" if str(typed).strip().lower() == "auto" else _span(typed)


TimeUnit = Choice[
    Literal[
        "seconds",
        "milliseconds",
        "microseconds",
        "nanoseconds",
        "minutes",
        "hours",
        "days",
        "weeks",
        "yyyymmdd",
    ]
]
KindWeight = Annotated[Any, BeforeValidator(_kind_weight)]
PartName = Annotated[Text, BeforeValidator(as_source)]  # or a class, which becomes module:Class
CalibrationMethods = Annotated[ListOf[PartName], BeforeValidator(_methods)]
Horizon = Annotated[str | None, BeforeValidator(_horizon)]
ProtocolName = Maybe[Annotated[str, BeforeValidator(lambda name: one_of(name, tuple(names_in("protocol"))))]]
Encoding = Maybe[Annotated[Text, AfterValidator(_encoding)]]
Layout = Choice[Literal["auto", "no_header", "adjacency", "matrix", "jester"]]
ColumnOrder = Maybe[
    Annotated[ListOf[Annotated[str, BeforeValidator(_column)]], AfterValidator(_column_order)]
]
Guests = Annotated[ListOf[Text] | None, BeforeValidator(_none_if_named)]
_Names = Maybe[ListOf[Text]]
_NamesOrAll = Annotated[
    Any, WrapValidator(lambda names, _: names if names == "*" else TypeAdapter(_Names).validate_python(names))
]
_Columns = Maybe[MappingOf[_NamesOrAll]]
_Digits = Annotated[Whole, Field(le=15)]


class RunSettings(Section):
    output_dir: Maybe[Text] = Field(description="the run folder; by default a new one in checkpoint_dir")
    protocol: ProtocolName = Field(description="a paper's split, candidates and metrics")
    checkpoint_dir: Text = Field(description="where new run folders go")
    report: bool = Field(description="write report.html")
    refit: bool = Field(
        description="fit again with the validation rows before testing, as published figures do"
    )
    seed: Whole = Field(lt=2**32, description="seeds the split, the candidates and the training")
    reproducibility: bool = Field(description="use deterministic kernels")
    use_gpu: bool = Field(description="use CUDA where there is a GPU")
    gpu_id: Maybe[Whole] = Field(description="which GPU")
    show_progress: bool = Field(description="show progress bars")
    state: Choice[Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]] = Field(
        description="the command's logging level"
    )

    @field_validator("gpu_id", mode="before")
    @classmethod
    def _first_gpu(cls, value: object) -> object:
        """RecBole's value is `CUDA_VISIBLE_DEVICES`: a list of GPUs, or nothing or -1 for the CPU."""
        text = str(value).strip("'\"[]() ")
        if text in ("", "-1"):
            return None
        if not re.fullmatch(r"\d+(\s*,\s*\d+)*,?", text):
            return value
        first, *others = re.findall(r"\d+", text)
        if others:
            logger.warning("gpu_id names several GPUs, but a run uses one: GPU %s.", first)
        return int(first)


class DataSettings(Section):
    data_path: Text = Field(description="the folder that holds a folder for each dataset")
    download_url: Maybe[Text] = Field(
        description="a zip to fetch a missing dataset from, in place of the usual one"
    )
    download_timeout: Positive = Field(description="seconds of silence after which a download fails")
    benchmark_filename: Maybe[Annotated[ListOf[Text], Field(min_length=2, max_length=3)]] = Field(
        description="a ready-made split: [train,valid,test]"
    )
    USER_ID_FIELD: Text = Field(description="the user column")
    ITEM_ID_FIELD: Text = Field(description="the item column")
    RATING_FIELD: Text = Field(description="the rating column")
    TIME_FIELD: Text = Field(description="the time column")
    load_col: _Columns = Field(description="the columns to read from each file; by default those four")
    encoding: Encoding = Field(
        description="of the data files, if they are not UTF-8 and have no byte-order mark"
    )
    layout: Layout = Field(
        description="no_header: the first row is data; adjacency: a user, then items; matrix, jester: users by items"
    )
    columns: ColumnOrder = Field(description="of a file with no header: [item,user,skip,rating,time]")
    time_format: Maybe[Text] = Field(description="how dates are written, where that is ambiguous: %d/%m/%Y")
    day_first: Maybe[bool] = Field(description="whether 01/02 is the first of February, where no date tells")
    guests: Guests = Field(description="the user ids that stand for guests, whose rows are left out: [NA]")
    signed_ratings: Maybe[bool] = Field(
        description="read negative ratings as dislikes and the others as likes; by default in your own file"
    )
    time_unit: Maybe[TimeUnit] = Field(
        description="what numeric times count, where that is not plain: days, hours, ..."
    )
    horizon: Horizon = Field(
        description="forecast this far ahead, as in 30d; none for RecBole's split; auto: from your own dated file"
    )
    windows: Maybe[Annotated[Whole, Field(ge=2, le=50)]] = Field(
        description="how many past horizons a forecast learns from and is tested on; by default 4 to 8"
    )
    visit_length: Annotated[str | None, BeforeValidator(_visit_length)] = Field(
        description="how long a visit lasts from its first event, as in 6h; none for no confidence at a visit"
    )
    heavy_users: Whole = Field(
        description="in a forecast's popularity, this many of the busiest users count only as the next one does"
    )
    event_kinds: Maybe[Annotated[MappingOf[KindWeight], AfterValidator(_kinds)]] = Field(
        description="which kinds of event are hits, and the others' weights: {purchase: hit, view: 0.2}; or all"
    )
    KIND_FIELD: Maybe[Text] = Field(description="the column of those kinds")
    titles: Maybe[Text] = Field(
        description="a file of items and their names; by default the dataset's item file"
    )
    repeatable: bool = Field(description="lists may hold what the user has had")
    ties: Choice[Literal["seed", "file"]] = Field(
        description="what orders rows of equal time in a split by time"
    )
    rm_dup_inter: Maybe[Choice[Literal["first", "last"]]] = Field(
        description="which row of a repeated pair to keep"
    )
    val_interval: Maybe[MappingOf[Anything]] = Field(description="keep rows by value: {rating: '[3,inf)'}")
    min_rating_share: Maybe[Share] = Field(
        description="keep the ratings of at least this share of the highest"
    )
    user_inter_num_interval: Maybe[Interval] = Field(
        description="keep users by their number of rows: '[5,inf)'"
    )
    item_inter_num_interval: Maybe[Interval] = Field(description="keep items by their number of rows")
    filter_in_one_pass: bool = Field(description="apply those two once, items first, and not until both hold")
    rating_scale: Maybe[Annotated[ListOf[Number], AfterValidator(_scale)]] = Field(
        description="such as [1,5] or [0.5,5,0.5]; by default read from the training rows"
    )
    linked_items_only: bool = Field(
        description="give a general model the rows that a knowledge-aware one gets"
    )
    kg_reverse_r: bool
    entity_kg_num_interval: Maybe[Interval]
    relation_kg_num_interval: Maybe[Interval]
    HEAD_ENTITY_ID_FIELD: Text
    TAIL_ENTITY_ID_FIELD: Text
    RELATION_ID_FIELD: Text
    ENTITY_ID_FIELD: Text
    field_separator: Text
    seq_separator: Text
    LABEL_FIELD: Text
    NEG_PREFIX: Text
    seq_len: Maybe[MappingOf[Count]]
    unload_col: _Columns
    unused_col: _Columns
    additional_feat_suffix: _Names
    filter_inter_by_user_or_item: bool
    alias_of_user_id: _Names
    alias_of_item_id: _Names
    preload_weight: Maybe[MappingOf[Text]]
    normalize_field: _Names
    normalize_all: Maybe[bool]

    @field_validator("data_path")
    @classmethod
    def _absolute(cls, path: str) -> str:
        return str(Path(path).expanduser().absolute())

    @model_validator(mode="after")
    def _complete_columns(self) -> DataSettings:
        fields = [self.USER_ID_FIELD, self.ITEM_ID_FIELD, self.RATING_FIELD, self.TIME_FIELD]
        if len(set(fields)) < len(fields):
            raise UserError(f"The user, item, rating and time columns must differ, but they are {fields}.")
        if self.load_col is None:
            return self
        self.load_col.setdefault("inter", fields)
        if self.linked_items_only:
            triple = [self.HEAD_ENTITY_ID_FIELD, self.RELATION_ID_FIELD, self.TAIL_ENTITY_ID_FIELD]
            self.load_col.setdefault("kg", triple)
            self.load_col.setdefault("link", [self.ITEM_ID_FIELD, self.ENTITY_ID_FIELD])
        kinds = ["inter", "user", "item", "kg", "link", *(self.additional_feat_suffix or ())]
        if unknown := [kind for kind in self.load_col if kind not in kinds]:
            raise UserError(
                f"load_col names '{unknown[0]}', which is no kind of file.{suggest(unknown[0], kinds)}"
            )
        return self


class NegativeSampling(Section):
    distribution: Choice[Literal["uniform", "popularity", "none"]]
    sample_num: Count
    alpha: Number
    dynamic: bool
    candidate_num: Whole

    @model_validator(mode="after")
    def _needs_candidates(self) -> NegativeSampling:
        if self.dynamic and not self.candidate_num:
            raise UserError("train_neg_sample_args.dynamic needs a candidate_num of at least 1.")
        return self


class Clipping(Section):
    max_norm: Positive
    norm_type: Positive = 2.0


class TrainingSettings(Section):
    epochs: Count = Field(description="the most passes over the training rows")
    train_batch_size: Count = Field(description="rows in a step, negatives included")
    min_steps: Count = Field(
        description="on small data, shrink the batch so that an epoch has this many steps"
    )
    max_steps: Maybe[Count] = Field(
        description="on large data, grow the batch to the training rows over this; off if you give its size"
    )
    learner: Choice[Literal["adam", "sparse_adam", "auto", "adamw", "sgd", "adagrad", "rmsprop"]] = Field(
        description="the optimiser"
    )
    learning_rate: Positive = Field(description="its step size")
    weight_decay: Weight = Field(description="its weight decay")
    average_epochs: Weight = Field(
        description="use the weights' running average over this many epochs; 0 for none"
    )
    train_neg_sample_args: Maybe[NegativeSampling] = Field(description="how negative items are drawn")
    eval_step: Whole = Field(description="epochs between validations; 0 for no early stopping")
    min_gain: Weight = Field(
        description="also stop once the last stopping_step + 1 validations gain under this share"
    )
    min_epochs: Whole = Field(description="the epochs before which training never stops early")
    stopping_step: Whole = Field(description="stop after more than this many validations without a gain")
    clip_grad_norm: Maybe[Clipping] = Field(description="such as {max_norm: 5}")
    shuffle: bool
    require_pow: bool
    loss_decimal_place: _Digits

    @field_validator("clip_grad_norm", mode="before")
    @classmethod
    def _empty_means_no_clipping(cls, value: object) -> object:
        return None if value in ({}, "{}") else value

    @field_validator("train_neg_sample_args")
    @classmethod
    def _none_means_no_negatives(cls, sampling: NegativeSampling | None) -> NegativeSampling | None:
        return None if sampling is None or sampling.distribution == "none" else sampling


class EvaluationSettings(Section):
    eval_args: EvalArgs = Field(description="the split and the candidates (full, uni100, pop100, fixed100)")
    first_event_trains: bool = Field(
        description="split only the events after each user's first, as for sequential models"
    )
    pool_held_out_rows: bool = Field(
        description="round each user's training share down, and divide the rest at random over all users"
    )
    min_item_train_rows: Maybe[Count] = Field(
        description="move an item's held-out rows into training until it has this many there"
    )
    drop_unseen_items: bool = Field(description="leave out the held-out rows of items with no training row")
    min_test_rows: Maybe[Count] = Field(
        description="test the lists of only the users with this many test rows"
    )
    metrics: Several[PartName] = Field(
        description="RecBole's metrics, or your module:Class; the confidence metrics are always added"
    )
    topk: Several[Count] = Field(description="the list lengths to measure")
    valid_metric: Text = Field(description="what early stopping follows")
    valid_users: Maybe[Count] = Field(
        description="early stopping ranks for a fixed sample of this many users"
    )
    measured_users: Maybe[Count] = Field(
        description="outside a forecast, validate and test the lists of a fixed sample of this many users"
    )
    threshold: Maybe[MappingOf[Number]] = Field(description="held-out rows below it are no hits: {rating: 4}")
    calibration: CalibrationMethods = Field(
        description="False, or calibrators to compare, of which the first gives `confidence`: [auto,platt,isotonic]"
    )
    export_scores: Whole = Field(description="write this many best scores of each user at validation")
    confidence_delta: Maybe[Positive] = Field(
        description="how near a rating must be; by default a quarter of the range"
    )
    interval_level: Level = Field(description="the share of ratings that `lower` and `upper` should bound")
    eval_batch_size: Count = Field(description="scores held at once")
    metric_decimal_place: _Digits
    valid_metric_bigger: Maybe[bool]
    tail_ratio: Maybe[Positive]

    @field_validator("calibration")
    @classmethod
    def _in_any_case(cls, methods: list[str]) -> list[str]:
        return [method if is_source(method) else method.lower() for method in methods]

    @field_validator("topk")
    @classmethod
    def _ascending(cls, lengths: list[int]) -> list[int]:
        return sorted(set(lengths))

    @property
    def lowest_hit(self) -> float | None:
        """The rating that `threshold` names."""
        return next(iter(self.threshold.values())) if self.threshold else None


SECTIONS: dict[str, type[Section]] = {
    "Run": RunSettings,
    "Data": DataSettings,
    "Training": TrainingSettings,
    "Evaluation": EvaluationSettings,
}
GENERAL_KEYS = tuple(key for section in SECTIONS.values() for key in section.model_fields)


@dataclass(frozen=True)
class Settings:
    """Every setting in force. `of_model` holds those that the model alone has."""

    model: str
    dataset: str
    run: RunSettings
    data: DataSettings
    training: TrainingSettings
    evaluation: EvaluationSettings
    of_model: Section
    model_source: str | None = None  # for the user's own class: module:Class

    @classmethod
    def of(cls, values: Mapping[str, Any], model_section: type[Section]) -> Settings:
        """From a flat mapping that has every key. No default is filled in."""

        problems = Problems()
        sections: list[Any] = []
        for kind in (*SECTIONS.values(), model_section):
            with problems.gathering():
                sections.append(checked(kind, {key: values[key] for key in kind.accepted() if key in values}))
        if problems:
            raise problems.error()
        settings = cls(values["model"], values["dataset"], *sections)
        rating = settings.data.RATING_FIELD
        if settings.evaluation.threshold and list(settings.evaluation.threshold) != [rating]:
            raise UserError(
                f"The setting threshold must name the rating column alone, as in {{{rating}: 4}}. "
                "Set RATING_FIELD to use another column."
            )
        return settings

    def with_horizon(self, seconds: float | None) -> Settings:
        """With the horizon that turned out to be in force."""
        horizon = self.data.horizon
        if seconds is None or horizon == "auto":
            horizon = None if seconds is None else f"{seconds / DAY:g}d"
        return self.with_data(horizon=horizon)

    def with_data(self, **values: object) -> Settings:
        return replace(self, data=self.data.model_copy(update=values))

    def with_threshold(self, lowest_hit: float) -> Settings:
        threshold = {self.data.RATING_FIELD: lowest_hit}
        return replace(self, evaluation=self.evaluation.model_copy(update={"threshold": threshold}))

    def own_sources(self) -> list[str]:
        """The user's own classes that these settings name."""
        names = (
            self.model_source,
            self.flat().get("pair_loss"),
            *self.evaluation.metrics,
            *self.evaluation.calibration,
        )
        return [str(name) for name in names if is_source(name)]

    def to_repeat(self) -> dict[str, Any]:
        """The values that give this run again. A forecast has no split of RecBole's, and would refuse one."""
        values = self.flat()
        values["model"] = self.model_source or self.model
        del values["output_dir"]
        if self.data.horizon:
            del values["eval_args"]["split"], values["eval_args"]["order"]
        # Read back, a stack's training settings would be forced on any new member.
        if "members" in values and not self.model_source:
            return {key: value for key, value in values.items() if key not in TrainingSettings.model_fields}
        return values

    def flat(self) -> dict[str, Any]:
        """As one mapping of plain values, which is how RecBole and property files hold them."""
        values: dict[str, Any] = {"model": self.model, "dataset": self.dataset}
        for section in (self.run, self.data, self.training, self.evaluation, self.of_model):
            values |= section.model_dump(exclude_unset=True, by_alias=True)
        return values
