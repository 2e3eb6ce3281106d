"""A new run from an old one and the events since."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from recbole_conf.calibration.calibration import Case
from recbole_conf.calibration.learning import Learning
from recbole_conf.config import global_state, patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.global_state import deterministic
from recbole_conf.config.own_code import as_source, is_source
from recbole_conf.data.data import Data
from recbole_conf.data.events import Events
from recbole_conf.data.files.item_table import TitleSource
from recbole_conf.data.files.table import TableSource
from recbole_conf.data.files.writing import write_table
from recbole_conf.evaluator.agreement import verdicts_on_windows
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.models import GIVEN
from recbole_conf.recommender.asked import as_events
from recbole_conf.recommender.promise import lists_to_keep
from recbole_conf.recommender.reader import FEW_ROWS, Reader
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.recommender.request import Request
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.audit import write_audit
from recbole_conf.runs.carry_out import Findings, Site, carry_out
from recbole_conf.runs.pending import followed
from recbole_conf.runs.store import folder
from recbole_conf.runs.store.saved import SavedRun, save_run
from recbole_conf.task.base import Task
from recbole_conf.task.plan import Plan, Stage
from recbole_conf.trainer.checkpoint import TrainingRecord

logger = logging.getLogger(__name__)

_USERS_OF_THE_LEVEL = 2000


@global_state.borrowed()
@patches.quiet()
def update_run(
    old: SavedRun,
    events: TableSource,
    output_dir: Path,
    refit: bool | None = None,
    pair_loss: type | str | None = None,
    form: Mapping[str, object] | None = None,
    titles: TitleSource | None = None,
) -> SavedRun:
    """`Run.update` says what the arguments mean. `form` holds settings for how the events are written."""
    old.check_successor(output_dir, "An update")
    if refit is None:
        refit = old.recommender.task.refits_on_update and old.recommender.setup.spec is not GIVEN
    if refit:
        _require_refittable(old.recommender.setup, pair_loss)
    more = MoreEvents.read(reader := Reader(old.recommender, form), events)
    more = replace(more, data=more.data.with_titles(reader.titles(titles, more.data.items)))
    calibration, audit = followed(old.recommender, more.task, old.audit_title)
    before = _with_history_calibrators(old.recommender.calibrated(calibration))
    recommender = _refitted(before, more, old.result["training"]) if refit else _moved_on(before, more)

    record: dict[str, object] = {
        "from": old.path.absolute().name,
        "refit": refit,
        "audit": audit and audit.verdict,
        **more.counts,
    }
    result = old.result | RunResult(
        event=recommender.event_record(),
        verdict=old.result["verdict"] | verdicts_on_windows(calibration),
        updates=[*old.result["updates"], record],
    )
    sources = [] if isinstance(events, pd.DataFrame) else [Path(events).expanduser().absolute()]
    result["sources"] = list(dict.fromkeys([*old.result.get("sources", ()), *map(str, sources)]))
    with folder.appearing_whole(output_dir, private_as=[old.path, *sources]) as path:
        old.copy_tables(path)
        number = len(list(old.path.glob("split/update-*.tsv"))) + 1
        write_table(path / f"split/update-{number}.tsv", more.data.names.frame(more.added))
        if audit:
            write_audit(path, audit, is_recalibrated=True)
        saved = save_run(path, recommender, result, old.curves)
    return replace(saved, path=output_dir)


def _with_history_calibrators(old: Recommender) -> Recommender:
    """An update scores users by their histories. A run that never measured that does so now, on its validation rows."""
    if "usual" in old.calibration.cases or not (old.setup.is_folded_in and old.scorer.calibrators):
        return old
    if old.data.is_ahead_of_model or (fold := old.task.stored_fold(old.data.users)) is None:
        return old
    learning, bare = Learning.of([fold], usual_in=fold), old.scorers.of_histories
    sample = learning.sample_histories(bare, replace(fold, task=old.task), is_folded_in=True)
    sample = learning.reranked(sample, old.scorer.scorer.reranker, get_args(Case))
    return old.calibrated(learning.for_serving(old.calibration, [sample], old.scorer.ratings))


def _moved_on(old: Recommender, more: MoreEvents) -> Recommender:
    """The same model, which from now on scores every user by their history if it can."""
    if not old.setup.takes_histories:
        logger.warning(
            "%s knows users by their ids. It learns nothing from the new events, and new users get the popular "
            "list, until an update with --refit.",
            old.setup.spec.name,
        )
    new, calibration = Recommender.of(old.model, more.data, more.task), old.calibration
    scorer = old.scorer if new.own_case == old.own_case else old.history_scorers["usual"]
    kept = (
        lists_to_keep(old, scorer)
        or calibration[new.own_case].kept_lists
        or calibration[old.own_case].kept_lists
    )
    return new.calibrated(calibration.with_kept_lists(new.own_case, kept))


def _refitted(old: Recommender, more: MoreEvents, training: TrainingRecord) -> Recommender:
    """A model of all the events, which starts from the old one's weights and trains for as many epochs."""
    kept = lists_to_keep(old, old.scorer) or old.calibration["known"].kept_lists
    earlier = Findings(old.calibrated(old.calibration.with_kept_lists("known", kept)), training, [])
    data = replace(more.data, events=more.task.history).caught_up()
    plan = Plan([Stage("update", data, more.task)])
    with deterministic(old.settings.run.reproducibility):
        new = carry_out(plan, old.setup, Site(), earlier).recommender
    if data.events is not more.data.events:  # the calibrators know the items by the training rows alone
        new = Recommender.of(new.model, replace(data, events=more.data.events), new.task, new.calibration)
    if new.task.spans_fits or not new.scorer.calibrators:
        return new
    # This calibrator was not made for the scores of another fit, so it is kept at its level.
    users = np.random.default_rng(0).permutation(old.data.users.ids[1:])[:_USERS_OF_THE_LEVEL]
    before = _moved_on(old, more) if old.setup.takes_histories else old
    return new.at_level(_stated(new, users), _stated(before, users))


def _stated(recommender: Recommender, users: np.ndarray) -> np.ndarray:
    confidence = recommender.answer(Request(users=users, held_out=True)).columns()["confidence"]
    return confidence[~np.isnan(confidence)]


def _require_refittable(setup: Setup, pair_loss: type | str | None) -> None:
    """No class is imported that only the folder names."""
    if setup.spec is GIVEN:
        raise UserError("This run holds scores that were made elsewhere, so there is no model to refit.")
    stored = setup.settings.flat().get("pair_loss")
    if is_source(stored) and as_source(pair_loss) != stored:
        raise UserError(
            f"This run was trained with your own loss. Name it again: --pair_loss={stored}. Or add --no_refit."
        )
    if any(is_source(member.settings.flat().get("pair_loss")) for member in setup.members):
        raise UserError("A member of this run names a class as its loss, which a stack cannot have.")


@dataclass(frozen=True)
class MoreEvents:
    """Attributes:
    data: The run's, with the new events and ids after its own, and likewise `task`.
    added: Those events.
    counts: Of the new events, users and items.
    """

    data: Data
    task: Task
    added: Events
    counts: dict[str, int]

    @classmethod
    def read(cls, reader: Reader, source: TableSource) -> MoreEvents:
        (rows, name), old, task = reader.events_to_add(source), reader.data, reader.task
        task.check_update(rows, name)
        if len(rows) > FEW_ROWS:
            reader.require_known("item", rows.item_id, name)
        if task.settings.data.linked_items_only:  # a new item has no place in the run's graph
            rows = rows[old.items.numbers(rows.item_id) > 0]
        passes = rows.passes.to_numpy()
        users, items = old.users.extended(rows.user_id[passes]), old.items.extended(rows.item_id[passes])
        shape = len(users), len(items)
        given = as_events(task, rows, (users.numbers(rows.user_id), items.numbers(rows.item_id)), shape)
        earlier = replace(Events.joined(*task.split.parts.values()), shape=shape)
        added = task.new_among(given.take(passes), earlier, name)
        task = task.followed_by(added, left_out=given.take(~passes & (given.users > 0) & (given.items > 0)))

        counts = {
            "events": len(added),
            "new_users": len(users) - len(old.users),
            "new_items": len(items) - len(old.items),
        }
        logger.info(
            "Added %d events, with %d new users and %d new items. %d were there already, or were sent twice.",
            *counts.values(),
            passes.sum() - len(added),
        )
        return cls(
            Data(task.split.learned, users, items, old.dataset, is_ahead_of_model=True), task, added, counts
        )
