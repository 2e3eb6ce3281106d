"""Calibrated confidence for RecBole recommenders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_conf.config import __version__
from recbole_conf.config.errors import UserError

if TYPE_CHECKING:
    from pandas import DataFrame

    from recbole_conf.runs.run import Run
    from recbole_conf.suites.benchmark import Comparison

__all__ = ["UserError", "__version__", "benchmark", "calibrate", "load", "register", "run"]


def benchmark(
    suite: str | PathLike[str] | Mapping[str, Any],
    output_dir: str | PathLike[str],
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Run every model of a suite on every dataset, and compare them. Call it again to finish what is missing.

    Args:
        suite: A YAML file, the name of a shipped suite, or the same as a mapping, which may hold classes.
        jobs: Runs at once, each in a process of its own. By default they take turns in this one.
        scheduler: The address of a Dask cluster to run on instead.
    """
    from recbole_conf.suites.benchmark import run_suite
    from recbole_conf.suites.suite import read_suite

    return run_suite(read_suite(suite), Path(output_dir), jobs, scheduler)


def run(
    model: str | type | None = None,
    dataset: str | PathLike[str] | DataFrame | None = None,
    config_file_list: Sequence[str | PathLike[str]] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Run:
    """Train, calibrate and evaluate one model, and write its run folder.

    Your random generators and torch's flags are left as they were. A run in another thread waits for this one.

    Args:
        model: A model's name, or a subclass of RecBole's `GeneralRecommender` or its `module:Class`.
            By default `Stack`.
        dataset: A dataset's name, the path of a ratings file, or a frame of ratings.
        config_file_list: YAML files of settings; a later file wins over an earlier one.
        config_dict: Settings that win over the files. Its key `scheduler` may give the address of a Dask
            cluster, which then fits a forecast's windows and a stack's members.

    Raises:
        UserError: The settings or the data are wrong; the message says how to mend them.
    """
    # Imported here so that `import recbole_conf` and `--help` do not load torch.
    from recbole_conf.runs.configure import resolve
    from recbole_conf.runs.execute import execute

    named = {key: value for key, value in (("model", model), ("dataset", dataset)) if value is not None}
    overrides = dict(config_dict or {})
    scheduler = overrides.pop("scheduler", None)
    return execute(resolve(config_file_list or (), overrides, named), scheduler=scheduler)


def calibrate(
    scores: object,
    train: object,
    valid: object = None,
    test: object = None,
    *,
    items: Sequence[object] | None = None,
    depth: int | None = None,
    config_file_list: Sequence[str | PathLike[str]] | None = None,
    config_dict: Mapping[str, Any] | None = None,
    **settings: object,
) -> Run:
    """Give any recommender's scores a confidence, and write a run folder that opens without that recommender.

    Args:
        scores: A file or frame of `user_id`, `item_id` and `score`; a function from an array of users' ids to
            such a frame or to an array [users, items]; or a trained RecBole model.
        train: The rows that the model was fitted on: a file, a frame, a sparse matrix or RecBole's loader.
        valid: Rows that it has not seen, to calibrate on. Without them the run is a forecast: `train` is the whole
            log, and the table has a column `as_of`, or the function such an argument.
        test: Further such rows, to measure on.
        items: The id of each column of the function's array; by default 0, 1, 2 and so on.
        depth: How many of each user's best scores are kept from a function or a model; by default 1,000.
        settings: Such as `output_dir`. They win over `config_dict`, and that over the files.

    Raises:
        UserError: The scores, the rows or the settings are wrong; the message says how to mend them.
    """
    from recbole_conf.runs.given.run import GivenRun

    rows, overrides = {"train": train, "valid": valid, "test": test}, {**(config_dict or {}), **settings}
    return GivenRun(scores, rows, items, depth, config_file_list or (), overrides).finish()


def load(
    path: str | PathLike[str],
    model: type | str | None = None,
    use_gpu: bool = True,
    gpu_id: int = 0,
    calibrator: type | str | None = None,
) -> Run:
    """Open a finished run folder. The source data is not needed, and nothing is unpickled.

    Args:
        model: The class or its `module:Class`, if the run was of your own model.
        use_gpu: Use CUDA where there is a GPU, wherever the run was trained.
        gpu_id: Which of the GPUs here.
        calibrator: Likewise, if your own calibrator gave the confidence.

    Raises:
        UserError: The folder is unfinished, damaged or of a newer format.
    """
    from recbole_conf.config import global_state
    from recbole_conf.runs.run import Run
    from recbole_conf.runs.store.saved import open_run

    with global_state.borrowed():
        return Run(**vars(open_run(Path(path).expanduser(), model, use_gpu, gpu_id, calibrator)))


def register() -> None:
    """Make our models and the confidence metrics work by name in RecBole's own steps, and mend its stock models.

    It changes RecBole's classes for the rest of the process. A second call does nothing.
    """
    from recbole_conf.plugin.install import install

    install()
