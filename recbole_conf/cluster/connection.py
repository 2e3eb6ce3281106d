"""Reaching a Dask scheduler."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from recbole_conf.core.errors import UserError
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Text

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 15


class ClusterError(UserError):
    """The fault is the cluster's, so the same job may yet succeed, and its finished steps are kept."""


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """The client does not become Dask's default, which is the caller's to choose."""
    address = checked(Text, address, "scheduler")
    if not find_spec("distributed"):
        raise UserError("--scheduler needs another package: pip install 'dask[distributed]'")
    from distributed import Client

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            logger.warning(
                "The scheduler has no workers yet. Start one: dask worker %s --nthreads 1 --memory-limit 0",
                address,
            )
        yield client
