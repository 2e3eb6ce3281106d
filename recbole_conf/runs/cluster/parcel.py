"""Work that is sent to a cluster once, with what a worker must have in order to open it."""

import pickle
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from recbole_conf.config import __version__, patches
from recbole_conf.config.errors import ClusterError, UserError
from recbole_conf.config.own_code import class_name, code_digest


class Parcel:
    """A worker opens it once for all its tasks, and forgets it when the job ends.

    Args:
        own_code: The sender's digest of each of the user's classes.
    """

    def __init__(self, payload: bytes, version: str, own_code: Mapping[str, str]) -> None:
        self.payload, self.version, self.own_code = payload, version, own_code

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """It passes from one worker to the next unopened."""
        return Parcel, (self.payload, self.version, self.own_code)

    @cached_property
    def contents(self) -> Any:
        if self.version != __version__:
            raise ClusterError(
                f"A worker has recbole_conf {__version__}. Install {self.version} there, and restart it."
            )
        patches.patch_libraries()
        for source, digest in self.own_code.items():
            _require_same_code(source, digest)
        try:
            return unpacked(self.payload)
        except (ImportError, AttributeError) as error:
            raise ClusterError(f"A worker lacks code that this job needs: {error}.") from error


def packed(value: object) -> bytes:
    import cloudpickle  # it comes with Dask

    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise ClusterError(
            f"The model cannot be sent between processes: {error}. Leave out --scheduler."
        ) from error


def unpacked(payload: bytes) -> Any:
    """Only for what `packed` gave at the other end of the connection, and never for a file."""
    with patches.anomaly_detection_kept():
        return pickle.loads(payload)


def digests_of(own_sources: Iterable[str]) -> dict[str, str]:
    """Refuses a class that no other process could import."""
    digests = {}
    for source in own_sources:
        if source.startswith("__main__:") or "<locals>" in source:
            raise UserError(
                f"A cluster's workers import {class_name(source)}, so it must lie at the top level of a module, "
                "and not in a script, a notebook or a function."
            )
        digests[source] = code_digest([source])
    return digests


def _require_same_code(source: str, digest: str) -> None:
    try:
        here = _digest_when_imported(source)
    except UserError as error:
        raise ClusterError(
            f"On a worker: {error} Install it there, or start the workers in the folder that has it."
        ) from error
    if here != digest:
        raise ClusterError(f"A worker has another version of {source}. Copy yours there, and restart it.")


@cache
def _digest_when_imported(source: str) -> str:
    """A worker goes on running the code that it imported, even once the file is edited."""
    return code_digest([source])
