"""From scores and the rows that they are held against to an ordinary run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recbole.model.abstract_recommender import AbstractRecommender
from scipy import sparse

from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.sections import Settings
from recbole_conf.config.types import Count
from recbole_conf.data.catalogue import Catalogues
from recbole_conf.data.events import Events
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.table import Table
from recbole_conf.data.files.values import tokens
from recbole_conf.data.locate import Location
from recbole_conf.model.given_scores import ScoredPairs
from recbole_conf.model.table.models import GIVEN
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import execute
from recbole_conf.runs.given import checks
from recbole_conf.runs.given.sources import (
    ScoreFunction,
    ScoreTable,
    TrainedModel,
    stock_dataset,
    takes_as_of,
)
from recbole_conf.runs.run import Run
from recbole_conf.runs.store.data_state import state_digest
from recbole_conf.task.plan import Plan

_DEPTH = 1000
_FILTERS = ("val_interval", "user_inter_num_interval", "item_inter_num_interval")


class GivenRun:
    """Its settings are checked and a table of scores is read on construction. A function is asked later."""

    def __init__(
        self,
        scores: object,
        rows: Mapping[str, object],
        items: Iterable[object] | None,
        depth: int | None,
        files: Sequence[str | PathLike[str]],
        overrides: Mapping[str, Any],
    ) -> None:
        rows = {part: table for part, table in rows.items() if table is not None}
        if "train" not in rows or list(rows) == ["train", "test"]:
            raise UserError("Give train, the rows that the model was fitted on, and valid beside any test.")
        if fixed := overrides.keys() & {"model", "dataset", "benchmark_filename"}:
            raise UserError(f"calibrate takes scores, train, valid and test, and so no {min(fixed)}.")
        if "valid" in rows and str(overrides.get("horizon")).lower() not in ("none", "auto"):
            raise UserError("A forecast takes the whole log as train. Leave out valid, or the horizon.")
        name = str(rows["train"]) if isinstance(rows["train"], str | PathLike) else "DataFrame"
        parts = list(rows) if "valid" in rows else None
        of_loader = loader_settings(rows["train"], overrides.get("RATING_FIELD", "rating"))
        setup = resolve(
            files, of_loader, overrides, {"model": GIVEN.name, "dataset": name, "benchmark_filename": parts}
        )

        if parts and (filters := [key for key in _FILTERS if setup.settings.flat()[key]]):
            raise UserError(f"{filters[0]} does not apply to a ready-made split. Filter the rows beforehand.")

        tables = [as_table(table, part, setup.settings) for part, table in rows.items()]
        if isinstance(scores, AbstractRecommender):
            scores = model = TrainedModel(scores, rows["train"])
            items = model.items
        self.source = source = _source(scores, tables[0], items, depth, setup.settings)
        moments = source.moments if isinstance(source, ScoreTable) else ()
        is_dated = takes_as_of(source.function) if isinstance(source, ScoreFunction) else bool(moments)
        if not parts and not (is_dated and setup.settings.data.horizon):
            raise UserError(
                "Give valid: rows that the model has not seen. For a forecast, give scores with as_of instead, "
                "and neither a split nor horizon=none."
            )
        if parts and len(moments) > 1:
            raise UserError(
                "Scores with several as_of make a forecast. Give the whole log as train, and no valid."
            )
        self.setup = replace(setup, frame=Location.of_tables(tables, moments), scores=self._scores)
        self._found: dict[float | None, ScoredPairs] = {}

    def finish(self) -> Run:
        return execute(self.setup, self._check)

    def _scores(self, names: Catalogues, history: Events) -> ScoredPairs:
        """The source is asked once for each moment."""
        if history.as_of not in self._found:
            self._found[history.as_of] = self.source(names, history)
        return self._found[history.as_of]

    def _check(self, plan: Plan) -> str:
        """Refuse scores that do not suit the rows. Returns their digest."""
        if "test" in (plan.settings.data.benchmark_filename or ()) and not len(plan.served.task.split.test):
            raise UserError("Every test row is also a validation row. Give other rows, or no test.")
        for stage in plan.stages:
            if stage.test and not stage.labels:  # a refit has the same scores
                continue
            history, fold = stage.data.events, stage.labels
            users = history.pairs.counts.nonzero()[0]
            if fold and not len(users := np.intersect1d(users, fold.asked_users)):
                raise UserError(
                    "No user has both a training row and a relevant validation row to calibrate on."
                )
            scored = self._scores(stage.data.names, history).pairs
            checks.require_coverage(scored, users, history.as_of, stage.data.users.ids[users[0]])
            if fold:
                checks.require_hits_and_misses(scored, fold, fold.had | stage.task.split.test.pairs)
                checks.require_whole_rankings(scored, fold, plan.settings)
            if (test := stage.test or stage.level) and test is not fold:
                checks.require_test_hits(scored, test)
        plan.served.data.dataset.sources += self.source.files if isinstance(self.source, ScoreTable) else []
        return state_digest([[found.pairs.keys, found.values] for found in self._found.values()])


def _source(
    scores: object,
    train: pd.DataFrame | Path,
    items: Iterable[object] | None,
    depth: int | None,
    settings: Settings,
) -> ScoreTable | ScoreFunction:
    if isinstance(scores, pd.DataFrame | str | PathLike):
        if items is not None or depth is not None:
            raise UserError("items and depth are for a function. A table names its items, and is kept whole.")
        return ScoreTable(scores, settings)
    if not callable(scores):
        raise UserError(
            "scores must be a table, a function from users to scores or a trained RecBole model, "
            f"not {type(scores).__name__}. For an array, give lambda users: array[users]."
        )
    most = checked(Count, _DEPTH if depth is None else depth, "depth")
    if depth is not None and most < 2 * max(settings.evaluation.topk):
        raise UserError(
            "depth must be at least twice the largest topk, as a test list skips the validation items."
        )
    return ScoreFunction(scores, items, spelling_of_users(train, settings), most, settings)


def loader_settings(rows: object, rating_field: str) -> dict[str, object]:
    """What a loader's own config says a hit is; nothing for any other rows."""
    if (dataset := stock_dataset(rows)) is None:
        return {}
    settings, own_field = {"repeatable": bool(dataset.config["repeatable"])}, dataset.config["RATING_FIELD"]
    # RecBole's own dataset has turned the ratings into labels by now.
    if own_field in (threshold := dataset.config["threshold"] or {}) and own_field in dataset.inter_feat:
        return settings | {"threshold": {rating_field: threshold[own_field]}}
    return dict(settings)


def as_table(rows: object, part: str, settings: Settings) -> pd.DataFrame | Path:
    data = settings.data
    fields = data.USER_ID_FIELD, data.ITEM_ID_FIELD, data.RATING_FIELD, data.TIME_FIELD
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, str | PathLike):
        if not (path := Path(rows).expanduser()).exists() or path.is_dir():
            raise UserError(f"There is no file {path}, which {part} names.")
        return path
    if sparse.issparse(rows):
        return pd.DataFrame(dict(zip(fields[:3], sparse.find(rows), strict=True))).astype({fields[2]: float})
    if (dataset := stock_dataset(rows)) is None:
        raise UserError(
            f"{part} must be a file, a frame, a scipy sparse matrix or one of RecBole's loaders, "
            f"not {type(rows).__name__}."
        )
    ids = dataset.uid_field, dataset.iid_field
    columns = {
        field: np.asarray(dataset.inter_feat[own])
        for field, own in zip(fields, (*ids, dataset.config["RATING_FIELD"], dataset.time_field), strict=True)
        if own in dataset.inter_feat
    }
    if dataset.label_field in dataset.inter_feat and not loader_settings(rows, data.RATING_FIELD).get(
        "threshold"
    ):
        columns[data.RATING_FIELD] = np.asarray(dataset.inter_feat[dataset.label_field])  # likes and dislikes
    names = {field: dataset.id2token(own, columns[field]) for field, own in zip(fields[:2], ids, strict=True)}
    return pd.DataFrame(columns | names)


def spelling_of_users(train: pd.DataFrame | Path, settings: Settings) -> pd.Series | None:
    """A frame's own values, such as whole numbers, indexed by the text that they are read as. A file has only text."""
    if not isinstance(train, pd.DataFrame):
        return None
    ids = settings.data.USER_ID_FIELD, settings.data.ITEM_ID_FIELD
    place = Table(train, FileForm.of(settings.flat()), ids, []).places[ids[0]]
    own = train.iloc[:, place].dropna().drop_duplicates()
    spelt = own.set_axis(pd.Index(tokens(own), object))
    return spelt[~spelt.index.duplicated()]
