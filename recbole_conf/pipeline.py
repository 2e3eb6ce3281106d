"""One run: load, split, fit, calibrate, evaluate, write."""

import hashlib
import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from recbole_conf import __version__, compat
from recbole_conf.compat.config import Config
from recbole_conf.compat.dataset import Dataset
from recbole_conf.compat.knowledge import KnowledgeDataset
from recbole_conf.config.files import dump_settings
from recbole_conf.config.resolve import Settings
from recbole_conf.data.batches import training_batches
from recbole_conf.data.locate import Location, locate
from recbole_conf.data.split import Split, split_dataset
from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.model.build import build_model
from recbole_conf.store import folder, saved, state
from recbole_conf.store.checkpoint import Checkpoint
from recbole_conf.store.run import Run
from recbole_conf.trainer.choice import trainer_for

logger = logging.getLogger(__name__)

# Settings that change no result.
_COSMETIC = ("output_dir", "checkpoint_dir", "data_path", "show_progress", "state", "report")


@compat.quiet()
def execute(settings: Settings) -> Run:
    config, seconds = Config(settings), dict[str, float]()
    folder.check_free(config["output_dir"])
    with _timed(seconds, "load"):
        split = load_split(config, settings.frame)

    with folder.claim(settings.values, fingerprint(settings, state.split_digest(split))) as path:
        with deterministic(config["reproducibility"]):
            with _timed(seconds, "fit"):
                evaluation, training = fit(settings, config, split, Checkpoint(path))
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
            "training": training,
        }
        curves = test.curves | {key: training[key] for key in ("history", "best_epoch")}
        curves["valid_metric"] = evaluation.valid_key
        if config["report"]:
            with _timed(seconds, "report"):
                from recbole_conf.report.run_page import run_page  # matplotlib is slow to import

                folder.write_file(
                    path / "report.html", run_page(result, curves, test.tables["topk"]).encode()
                )
        for name, part in parts.items():
            folder.write_table(path / f"split/{name}.tsv", split.frame(part))
        for name, table in test.tables.items():
            folder.write_table(path / f"{name}.tsv", table)
        repeatable = {key: value for key, value in settings.values.items() if key != "output_dir"}
        folder.write_file(path / "config.yaml", dump_settings(repeatable).encode())
        result["sha256"] = saved.save_run(path, settings, evaluation, curves)
        folder.write_json(path / folder.RESULT, result)
    return Run(path, result, evaluation, curves)


def load_split(config: Config, frame: Any = None) -> Split:
    kind = KnowledgeDataset if config["linked_items_only"] else Dataset
    split = split_dataset(kind(config, locate(config) if frame is None else Location.of(frame)), config)
    counts = (*(size - 1 for size in split.train.shape), *map(len, (split.train, split.valid, split.test)))
    logger.info(
        "%s: %d users, %d items; %d training, %d validation and %d test rows.", config["dataset"], *counts
    )
    return split


def fit(
    settings: Settings, config: Config, split: Split, checkpoint: Checkpoint | None = None
) -> tuple[Evaluation, dict[str, Any]]:
    """The trained model's evaluation, and the record of its training."""
    model = build_model(settings, config, split)
    evaluation, trainer = Evaluation(config, split, model), trainer_for(config, model)(config, model)
    trainer.checkpoint = checkpoint if trainer.is_resumable and trainer.epochs > 1 else None
    trainer.fit(training_batches(config, split, model), evaluation.valid_score)
    return evaluation, trainer.summary()


def fingerprint(settings: Settings, data_digest: str) -> str:
    """Equal for two runs that must give the same result."""
    values = {key: value for key, value in sorted(settings.values.items()) if key not in _COSMETIC}
    return hashlib.sha256((data_digest + __version__ + dump_settings(values)).encode()).hexdigest()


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
