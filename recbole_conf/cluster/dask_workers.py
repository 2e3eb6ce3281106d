"""Handing the parts of a job to a Dask cluster, and taking their results in order."""

from __future__ import annotations

import logging
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recbole_conf.cluster.connection import ClusterError
from recbole_conf.cluster.parcel import Parcel, packed, unpacked
from recbole_conf.core.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future

    from recbole_conf.cluster.workers import Part, Result, Surroundings

_TASKS_AHEAD = 4  # for each worker; it bounds the results that wait for an earlier one
_MOST_PARTS_IN_TASK = 16  # many small parts share the cost of a task


def perform(parcel: Parcel, parts: bytes, log_level: int) -> bytes:
    """The scheduler imports this module in order to read a task, and is spared torch."""
    from recbole_conf.cluster.worker_task import replies_to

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
        workers, level = list(self.client.nthreads()), logging.getLogger("recbole_conf").getEffectiveLevel()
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
