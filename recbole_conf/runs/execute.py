"""A run: read the data, let a task plan the fits, carry those out, and write the folder."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from recbole_conf.config import __version__, global_state, patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.files import dump_settings
from recbole_conf.config.global_state import deterministic
from recbole_conf.config.own_code import code_digest
from recbole_conf.config.sections import Settings
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.files.grid import FileForm
from recbole_conf.data.files.item_table import NoTitlesError, read_titles
from recbole_conf.data.loading import read_source
from recbole_conf.data.ratings import judge_ratings
from recbole_conf.evaluator.evaluate import require_ratings
from recbole_conf.evaluator.list_metrics import require_measurable
from recbole_conf.evaluator.metric_trial import try_own_metrics
from recbole_conf.model.setup import Setup, require_memory
from recbole_conf.runs.carry_out import Site, Stopwatch, carry_out
from recbole_conf.runs.cluster.workers import workers_at
from recbole_conf.runs.configure import with_members
from recbole_conf.runs.outputs import write_run
from recbole_conf.runs.own_parts import take_in_parts
from recbole_conf.runs.run import Run
from recbole_conf.runs.store import folder
from recbole_conf.runs.store.data_state import data_state, state_digest
from recbole_conf.task.plan import Plan
from recbole_conf.task.split import Split
from recbole_conf.task.table import plan_run

logger = logging.getLogger(__name__)

# Settings that change no result.
_COSMETIC = ("output_dir", "checkpoint_dir", "data_path", "show_progress", "state", "report", "titles")


@global_state.borrowed()
@patches.quiet()
def execute(
    setup: Setup, check: Callable[[Plan], str] = lambda plan: "", scheduler: str | None = None
) -> Run:
    """Args:
    check: It may refuse the plan, and returns a digest of whatever else the result depends on.
    scheduler: The address of a Dask cluster. It is no setting, so that no run folder can hold it.
    """
    watch = Stopwatch()
    folder.check_free(setup.settings.run.output_dir)
    with workers_at(scheduler, setup.settings.own_sources(), partial(_as_in_run, setup.settings)) as workers:
        with watch.timing("load"):
            setup, plan = prepare(setup)
            settings, served = setup.settings, plan.served
            titles, title_files = titles_for_run(settings, served.data.dataset)
        if not (workers.are_here or setup.members or len(plan.stages) > 2):
            logger.warning("This run is no forecast and no stack, so it has nothing to send to the cluster.")
        data_digest = state_digest([data_state(served.data, served.task.split), list(plan.other_rows)])
        identity = fingerprint(settings, data_digest + check(plan))
        sources = list(dict.fromkeys([*served.data.dataset.sources, *title_files]))
        with folder.claim(settings, identity, private_as=sources) as path:
            require_ratings(setup, served.data.dataset)
            require_memory(setup, served.data.events)
            _note_unrated(setup, served.task.split)
            with deterministic(settings.run.reproducibility):
                findings = carry_out(plan, setup, Site(path, workers, watch))
            return write_run(path, plan, findings, titles, sources, watch)


@contextmanager
def _as_in_run(settings: Settings) -> Iterator[None]:
    """Puts a cluster's worker in the state in which a run is carried out."""
    with global_state.borrowed(), deterministic(settings.run.reproducibility):
        take_in_parts(settings)
        yield


def prepare(setup: Setup) -> tuple[Setup, Plan]:
    """Read the data and plan the run. The setup comes back with what follows from the data, such as the horizon."""
    source = read_source(setup.settings, setup.config(), setup.frame)
    settings = judge_ratings(source, setup.settings, setup.spec.abilities.predicts_ratings)
    plan = plan_run(source, settings, setup.history_use)
    setup = with_members(replace(setup, settings=plan.settings), plan)
    require_measurable(settings.evaluation.topk, *(size - 1 for size in plan.served.data.events.shape))
    try_own_metrics(plan.labels_of(plan.validated)[0], setup.settings)
    return setup, plan


def _note_unrated(setup: Setup, split: Split) -> None:
    if setup.spec.abilities.predicts_ratings and (
        unrated := sum(len(part) - len(part.rated) for part in split.parts.values())
    ):
        logger.warning("Left out %d rows with no rating from the rating model and its metrics.", unrated)


def fingerprint(settings: Settings, data_digest: str) -> str:
    """Equal for two runs that must give the same result."""
    values = {key: value for key, value in sorted(settings.flat().items()) if key not in _COSMETIC}
    code = __version__ + code_digest(settings.own_sources())
    return hashlib.sha256((data_digest + code + dump_settings(values)).encode()).hexdigest()


def titles_for_run(settings: Settings, dataset: Dataset) -> tuple[dict[str, str], list[Path]]:
    """From the setting `titles`, or else from the dataset's item file; and the file that they came from."""
    items, location = dataset.catalogues.items, dataset.location
    if settings.data.titles:
        path = Path(settings.data.titles).expanduser().absolute()
        if path in dataset.sources and not path.is_file():
            raise UserError(
                f"{path} is a pipe, which cannot give both the events and the titles. Save it first."
            )
        return read_titles(path, FileForm.of(settings.flat()), items), [path]
    path = location.beside("item").absolute()
    if location.frame is None and not location.tables and path.is_file():
        try:
            return read_titles(path, FileForm.of(settings.flat()), items, is_of_titles=False), [path]
        except NoTitlesError:
            pass  # many item files hold features alone
        except UserError as error:
            logger.warning("Lists will have no titles. %s", error)
    return {}, []
