"""One run: load, split, fit, calibrate, evaluate, write."""

import logging
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch
from recbole.utils import init_seed

from recbole_conf import __version__, compat
from recbole_conf.compat.config import Config
from recbole_conf.compat.dataset import Dataset
from recbole_conf.compat.knowledge import KnowledgeDataset
from recbole_conf.config.resolve import Settings, unknown_setting
from recbole_conf.data.batches import training_batches
from recbole_conf.data.locate import locate
from recbole_conf.data.split import Split, split_dataset
from recbole_conf.errors import UserError
from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.store import folder
from recbole_conf.store.run import Run
from recbole_conf.trainer.choice import trainer_for

logger = logging.getLogger(__name__)


@compat.quiet()
def execute(settings: Settings) -> Run:
    config, seconds = Config(settings), dict[str, float]()
    folder.check_free(config["output_dir"])
    with _timed(seconds, "load"):
        split = load_split(config)

    with folder.claim(settings.values) as path, deterministic(config["reproducibility"]):
        with _timed(seconds, "fit"):
            model = build_model(settings, config, split)
            evaluation = Evaluation(config, split, model)
            trainer = trainer_for(config, model)(config, model)
            trainer.fit(training_batches(config, split, model), evaluation.valid_score)
        with _timed(seconds, "calibrate"):
            calibration = evaluation.calibrate()
        with _timed(seconds, "evaluate"):
            valid, test = evaluation.outcome("valid"), evaluation.outcome("test")

        parts = {"train": split.train, "valid": split.valid, "test": split.test}
        result = {
            "model": config["model"],
            "dataset": config["dataset"],
            "format_version": folder.FORMAT_VERSION,
            "valid": valid.metrics,
            "test": test.metrics,
            "seconds": seconds,
            "versions": _versions(),
            "device": str(config["device"]),
            "rows": {name: len(part) for name, part in parts.items()},
            "calibration": calibration,
            "reliability": test.reliability,
            "training": trainer.summary(),
        }
        tables = {f"split/{name}": split.frame(part) for name, part in parts.items()} | test.tables
        folder.write_run(path, settings.values, tables, result)
    return Run(path, result, model)


def load_split(config: Config) -> Split:
    kind = KnowledgeDataset if config["linked_items_only"] else Dataset
    split = split_dataset(kind(config, locate(config)), config)
    counts = (*(size - 1 for size in split.train.shape), *map(len, (split.train, split.valid, split.test)))
    logger.info(
        "%s: %d users, %d items; %d training, %d validation and %d test rows.", config["dataset"], *counts
    )
    return split


def build_model(settings: Settings, config: Config, split: Split) -> Any:
    init_seed(config["seed"], config["reproducibility"])
    try:
        model = settings.model_class(config, split.dataset).to(config["device"])
    except AssertionError as error:  # how stock models check their settings
        check = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise UserError(f"{config['model']} refuses its settings: {check}") from error
    for key in sorted(settings.undeclared - config.keys_read):
        raise unknown_setting(key, [*config.keys_read, *(settings.values.keys() - settings.undeclared)])
    return model


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Without this, even on a CPU, threads add up an embedding's gradients in a changing order."""
    before = torch.get_deterministic_debug_mode()
    flags: Any = torch.utils.deterministic
    filled, flags.fill_uninitialized_memory = flags.fill_uninitialized_memory, False
    torch.set_deterministic_debug_mode(max(before, int(wanted)))
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
        flags.fill_uninitialized_memory = filled


@contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[step] = round(time.perf_counter() - start, 3)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("recbole", "torch", "numpy", "pandas", "scipy")}
    return {"recbole_conf": __version__, "python": platform.python_version(), **packages}
