"""Stock RecBole, with only the patches that it needs to start."""

import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from recbole_conf.config import patches


def prepare(model: str, dataset: str, data_path: Path, **settings: Any) -> tuple[Any, list[Any], Any, float]:
    """The trainer, the three loaders, the settings, and the seconds taken to load and split."""
    loaders, config, seconds = load(model, dataset, data_path, **settings)
    return build(config, loaders[0]), loaders, config, seconds


def load(model: str, dataset: str, data_path: Path, **settings: Any) -> tuple[list[Any], Any, float]:
    patches.patch_libraries()
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import init_seed

    values = {"data_path": str(data_path), "valid_metric": "NDCG@10", "show_progress": False, "gpu_id": ""}
    values |= {"eval_batch_size": 2_000_000}  # as ours; its default scores one user at a time
    with (
        mock.patch.object(sys, "argv", ["stock"]),
        mock.patch.object(Config, "compatibility_settings"),
        patches.anomaly_detection_kept(),  # or stock would slow both sides
    ):
        config = Config(model, dataset, config_dict=values | settings)
    init_seed(config["seed"], True)
    start = time.perf_counter()
    loaders = list(data_preparation(config, create_dataset(config)))
    return loaders, config, time.perf_counter() - start


def build(config: Any, train: Any) -> Any:
    """The trainer, with a new model."""
    from recbole.utils import get_model, get_trainer, init_seed

    init_seed(config["seed"], True)
    network = get_model(config["model"])(config, train._dataset)
    return get_trainer(config["MODEL_TYPE"], config["model"])(config, network)
