"""A run: read the data, choose the event, do that kind of run, and write its folder."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from recbole_conf.backend import global_state, patches
from recbole_conf.backend.forecast_plan import plan_forecast
from recbole_conf.backend.loading import judge_ratings, read_source
from recbole_conf.cluster.workers import workers_at
from recbole_conf.configure import Setup
from recbole_conf.core.own_code import code_digest
from recbole_conf.core.version import __version__
from recbole_conf.evaluation.list_metrics import require_measurable
from recbole_conf.evaluation.metric_trial import try_own_metrics
from recbole_conf.finished_run import Run
from recbole_conf.fitting.training import deterministic
from recbole_conf.pipeline.forecast_run import ForecastRun
from recbole_conf.pipeline.held_out_run import HeldOutRun
from recbole_conf.pipeline.outputs import Stopwatch, write_run
from recbole_conf.pipeline.run_titles import titles_for_run
from recbole_conf.registry.own_parts import take_in_parts
from recbole_conf.settings.files import dump_settings
from recbole_conf.settings.sections import Settings
from recbole_conf.store import folder

logger = logging.getLogger(__name__)

# Settings that change no result.
_COSMETIC = ("output_dir", "checkpoint_dir", "data_path", "show_progress", "state", "report", "titles")


@global_state.borrowed()
@patches.quiet()
def execute(
    setup: Setup,
    check: Callable[[ForecastRun | HeldOutRun], str] = lambda run: "",
    scheduler: str | None = None,
) -> Run:
    """Args:
    check: It may refuse the prepared run, and returns a digest of whatever else the result depends on.
    scheduler: The address of a Dask cluster. It is no setting, so that no run folder can hold it.
    """
    watch = Stopwatch()
    folder.check_free(setup.settings.run.output_dir)
    with workers_at(scheduler, setup.settings.own_sources(), partial(_as_in_run, setup.settings)) as workers:
        with watch.timing("load"):
            run = prepare(setup)
            settings = run.setup.settings
            titles, title_files = titles_for_run(
                settings, run.dataset if isinstance(run, HeldOutRun) else run.plan.whole.dataset
            )
        with folder.claim(settings, fingerprint(settings, run.data_digest() + check(run))) as path:
            with deterministic(settings.run.reproducibility):
                fitted, findings = run.carry_out(path, watch, workers)
            sources = [*findings.sources, *(file for file in title_files if file not in findings.sources)]
            return write_run(path, replace(fitted, titles=titles), replace(findings, sources=sources), watch)


@contextmanager
def _as_in_run(settings: Settings) -> Iterator[None]:
    """Puts a cluster's worker in the state in which a run is carried out."""
    with global_state.borrowed(), deterministic(settings.run.reproducibility):
        take_in_parts(settings)
        yield


def prepare(setup: Setup) -> ForecastRun | HeldOutRun:
    """The run, with its data read and cut, and with the horizon that is in force in its settings."""
    source = read_source(setup.settings, setup.config(), setup.frame)
    setup = replace(
        setup, settings=judge_ratings(source, setup.settings, setup.spec.abilities.predicts_ratings)
    )
    plan = plan_forecast(source, setup.settings)
    setup = replace(setup, settings=setup.settings.with_horizon(plan.backtest.horizon if plan else None))
    run = ForecastRun(setup, plan) if plan else HeldOutRun(setup, source)
    if plan and setup.settings.run.refit:
        logger.info("refit changes nothing in a forecast, whose served model has learned every event.")
    require_measurable(setup.settings.evaluation.topk, *(size - 1 for size in run.split.train.shape))
    try_own_metrics(run.plan.calibration if isinstance(run, HeldOutRun) else run.folds[0], setup.settings)
    return run


def fingerprint(settings: Settings, data_digest: str) -> str:
    """Equal for two runs that must give the same result."""
    values = {key: value for key, value in sorted(settings.flat().items()) if key not in _COSMETIC}
    code = __version__ + code_digest(settings.own_sources())
    return hashlib.sha256((data_digest + code + dump_settings(values)).encode()).hexdigest()
