"""Handing the parts of a job to a Dask cluster, and taking their results."""

from __future__ import annotations

import logging
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

from recbole_conf.config import __version__
from recbole_conf.config.checking import checked
from recbole_conf.config.errors import ClusterError, UserError
from recbole_conf.config.types import Text
from recbole_conf.runs.cluster.parcel import Parcel, digests_of, packed, unpacked
from recbole_conf.trainer.workers import HERE, Workers

if TYPE_CHECKING:
    from distributed import Client, Future

    from recbole_conf.trainer.workers import Part, Result


logger = logging.getLogger(__name__)

Surroundings = Callable[[], AbstractContextManager[object]]

_SECONDS_TO_CONNECT = 15
_TASKS_AHEAD = 4  # for each worker; it bounds the results that wait for an earlier one
_MOST_PARTS_IN_TASK = 16  # many small parts share the cost of a task


def workers_at(
    address: str | None, own_sources: Sequence[str], surroundings: Surroundings = nullcontext
) -> AbstractContextManager[Workers]:
    """Those of the Dask scheduler at `address`; with none, this process."""
    return cluster_at(address, own_sources, surroundings) if address else nullcontext(HERE)


@contextmanager
def cluster_at(
    address: str, own_sources: Sequence[str] = (), surroundings: Surroundings = nullcontext
) -> Iterator[DaskWorkers]:
    """Its client does not become Dask's default, which is the caller's to choose.

    Args:
        own_sources: The user's classes that the work needs. They are imported, so none may come from a run folder.
        surroundings: What a worker enters around the work, in order to be in the state that this process is in.
    """
    own_code, address = digests_of(own_sources), checked(Text, address, "scheduler")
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
        yield DaskWorkers(client, own_code, surroundings)


def _log_level() -> int:
    return logging.getLogger("recbole_conf").getEffectiveLevel()


def perform(parcel: Parcel, parts: bytes, log_level: int) -> bytes:
    """The scheduler imports this module in order to read a task, and is spared torch."""
    from recbole_conf.runs.cluster.worker_task import replies_to

    return replies_to(parcel, parts, log_level)


class DaskWorkers:
    """The scheduler keeps all that a task needs, so it gives a lost worker's tasks to the others."""

    are_here = False

    def __init__(self, client: Client, own_code: Mapping[str, str], surroundings: Surroundings) -> None:
        self.client, self.own_code, self.surroundings = client, own_code, surroundings

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
        if not parts:
            return
        with self._faults_explained():
            parcel, n_workers = self._sent(work), max(len(self.client.nthreads()), 1)
        size = min(max(len(parts) // (2 * _TASKS_AHEAD * n_workers), 1), _MOST_PARTS_IN_TASK)
        waiting = deque(parts[start : start + size] for start in range(0, len(parts), size))
        running: deque[tuple[Future, str | None]] = deque()
        while waiting or running:
            with self._faults_explained():
                self._top_up(running, waiting, parcel)
                replies = unpacked(running.popleft()[0].result())
            while replies:
                yield replies.pop(0).taken_in()

    def as_finished(
        self, work: Callable[[Part], Result], parts: Sequence[Part]
    ) -> Iterator[tuple[Part, Result | Exception]]:
        """For long parts that need nothing of each other. One that fails, or kills its workers, costs only itself."""
        from distributed import as_completed

        parcel = Parcel(packed((work, self.surroundings)), __version__, self.own_code)
        futures = {
            self.client.submit(perform, parcel, packed([part]), _log_level(), pure=False): part
            for part in parts
        }
        for future in as_completed(futures, loop=self.client.loop):
            try:
                result = unpacked(future.result())[0].taken_in()
            except Exception as error:
                result = error
            part = futures.pop(future)
            future.release()
            yield part, result

    def _sent(self, work: object) -> Future:
        """As a task, since data that is scattered would be lost with the worker that holds it."""
        payload = packed((work, self.surroundings))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            return self.client.submit(Parcel, payload, __version__, self.own_code, pure=False)

    def _top_up(
        self, running: deque[tuple[Future, str | None]], waiting: deque[Sequence[Part]], parcel: Future
    ) -> None:
        """Each task is offered to the least busy worker.

        Left to itself, Dask would favour the one that has the parcel, and count each of its threads as free.
        """
        workers, level = list(self.client.nthreads()), _log_level()
        busy = Counter(worker for future, worker in running if not future.done())
        while waiting and len(running) < _TASKS_AHEAD * max(len(workers), 1):
            worker = min(workers, key=busy.__getitem__, default=None)
            busy[worker] += 1
            future = self.client.submit(
                perform,
                parcel,
                packed(waiting.popleft()),
                level,
                pure=False,
                workers=worker,
                allow_other_workers=worker is not None,
            )
            running.append((future, worker))

    @contextmanager
    def _faults_explained(self) -> Iterator[None]:
        """An error of the work itself passes as it is."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                "Several workers died on one task, perhaps for lack of memory. Start them with --memory-limit 0."
            ) from error
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self.client.status != "running":
                raise ClusterError("The Dask scheduler was lost or restarted. Run this again.") from error
            raise
