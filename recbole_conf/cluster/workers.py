"""Who does the parts of a job: this process, or a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")
Surroundings = Callable[[], AbstractContextManager[object]]


class Workers(Protocol):
    """`are_here` says that they see this process's files, such as a run's checkpoints."""

    are_here: bool

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
        """Each part's result once, in their order. A part may be done twice, so `work` must change nothing."""


class ThisProcess:
    """It does a part only when that result is asked for."""

    are_here = True

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
        return map(work, parts)


HERE: Workers = ThisProcess()


@contextmanager
def workers_at(
    address: str | None, own_sources: Sequence[str], surroundings: Surroundings = nullcontext
) -> Iterator[Workers]:
    """Those of the Dask scheduler at `address`; with none, this process.

    Args:
        own_sources: The user's classes that the work needs. They are imported, so none may come from a run folder.
        surroundings: What a worker enters around the work, in order to be in the state that this process is in.
    """
    if not address:
        yield HERE
        return
    from recbole_conf.cluster.connection import connected
    from recbole_conf.cluster.dask_workers import DaskWorkers
    from recbole_conf.cluster.parcel import digests_of

    own_code = digests_of(own_sources)
    with connected(address) as client:
        yield DaskWorkers(client, own_code, surroundings)
