"""Calibrated confidence for RecBole recommenders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from recbole_conf.errors import UserError

if TYPE_CHECKING:
    from recbole_conf.store.run import Run

__version__ = "0.1.0"
__all__ = ["UserError", "__version__", "run"]


def run(
    model: str | type | None = None,
    dataset: str | PathLike[str] | None = None,
    config_file_list: Sequence[str | PathLike[str]] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Run:
    """Train, calibrate and evaluate one model, and write its run folder.

    Args:
        model: A model's name, or a subclass of RecBole's `GeneralRecommender`.
        dataset: A dataset's name, or the path of its interaction file.
        config_file_list: YAML files of settings; a later file wins over an earlier one.
        config_dict: Settings that win over the files.

    Raises:
        UserError: The settings or the data are wrong; the message says how to mend them.
    """
    # Imported here so that `import recbole_conf` and `--help` do not load torch.
    from recbole_conf.config.resolve import resolve
    from recbole_conf.pipeline import execute

    named = {key: value for key, value in (("model", model), ("dataset", dataset)) if value is not None}
    return execute(resolve(config_file_list or (), config_dict or {}, named))
