"""What RecBole needs of its libraries' current releases, and keeping needless messages from the user."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def patch_libraries() -> None:
    """Give numpy and scipy back the names that RecBole still uses. Nothing that exists is replaced."""
    import numpy as np
    from scipy.sparse import dok_matrix

    vars(np).setdefault("float", float)
    vars(np).setdefault("bool", np.bool_)
    vars(np).setdefault("long", np.int64)
    if "_update" not in dir(dok_matrix):
        # `dict.update(matrix, ...)` would leave the graph empty: scipy keeps the entries in `_dict`.
        dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide what current libraries say of RecBole's own code, which users cannot act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"recbole\.")
        warnings.filterwarnings("ignore", message="Sparse (CSR tensor support|invariant checks)")
        yield


@contextmanager
def anomaly_detection_kept() -> Iterator[None]:
    """Importing RecBole's sequential models turns on torch's search for anomalies, which slows all training."""
    import torch

    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()):
        yield


@contextmanager
def errors_only() -> Iterator[None]:
    logger = logging.getLogger("recbole_conf")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
