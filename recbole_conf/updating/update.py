"""The steps of an update, and its folder."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recbole_conf.auditing.audit import write_audit
from recbole_conf.backend import global_state, patches
from recbole_conf.core.errors import UserError
from recbole_conf.io.title_file import TitleSource
from recbole_conf.io.writing import write_file, write_table
from recbole_conf.serving.titles import titles_with
from recbole_conf.serving.user_tables import TableSource
from recbole_conf.serving.wording import event_record
from recbole_conf.settings.files import dump_settings
from recbole_conf.store import folder
from recbole_conf.store.saved import SavedRun, save_run
from recbole_conf.updating import level
from recbole_conf.updating.more_events import MoreEvents
from recbole_conf.updating.next_model import moved_on, refitted, require_refittable

logger = logging.getLogger(__name__)


@global_state.borrowed()
@patches.quiet()
def update_run(
    old: SavedRun,
    events: TableSource,
    output_dir: Path,
    refit: bool = False,
    pair_loss: type | str | None = None,
    reading: Mapping[str, object] | None = None,
    titles: TitleSource | None = None,
) -> SavedRun:
    """`Run.update` says what the arguments mean. `reading` holds settings for how the events are written."""
    if output_dir.resolve().is_relative_to(old.path.resolve()):
        raise UserError(f"An update leaves the run as it is. Choose an output_dir outside {old.path}.")
    folder.check_free(str(output_dir))
    if refit:
        require_refittable(old.fitted, pair_loss)
    more = MoreEvents.read(old.fitted, events, reading or {})
    all_titles = titles_with(old.fitted, titles, reading, more.names.items)
    fitted, audit = level.audited_if_due(
        old.fitted, more, f"Audit of {old.result['model']} on {old.result['dataset']}"
    )
    fitted = refitted(fitted, more, old.result["training"]) if refit else moved_on(fitted, more)

    record = {
        "from": old.path.absolute().name,
        "refit": refit,
        "audit": audit and audit.verdict,
    } | more.counts()
    result = old.result | {"event": event_record(fitted), "updates": [*old.result["updates"], record]}
    with folder.appearing_whole(output_dir) as path:
        _write_tables(old.path, path, more.names.frame(more.added))
        if audit:
            write_audit(path, audit, is_recalibrated=True)
        write_file(path / "config.yaml", dump_settings(fitted.settings.to_repeat()).encode())
        saved = save_run(path, replace(fitted, titles=all_titles), result, old.curves)
    return replace(saved, path=output_dir)


def _write_tables(old: Path, new: Path, added: pd.DataFrame) -> None:
    """The old run's split, and a table for each update since."""
    (new / "split").mkdir(exist_ok=True)
    for table in old.glob("split/*.tsv"):
        shutil.copyfile(table, new / "split" / table.name)
    write_table(new / "split" / f"update-{len(list(old.glob('split/update-*.tsv'))) + 1}.tsv", added)
