"""Running jobs in local processes or on a Dask cluster. Each yields (job, summary) as jobs end."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from recbole_conf.runs.cluster.workers import cluster_at
from recbole_conf.suites.jobs import Job
from recbole_conf.suites.worker import Summary, run_job

_KILLED: Summary = {"error": "its process was killed, perhaps for lack of memory"}


def _start_worker() -> None:
    """A worker ends with the command, however that ends."""

    def follow_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def locally(jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, Summary]]:
    """Each worker has a pool to itself, since a pool fails all its jobs when one process dies."""
    waiting, idle = list(reversed(jobs)), list[ProcessPoolExecutor]()
    running: dict[Future[Summary], tuple[Job, ProcessPoolExecutor]] = {}
    context = multiprocessing.get_context("spawn")
    try:
        while waiting or running:
            while waiting and len(running) < count:
                pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _start_worker)
                try:
                    running[pool.submit(run_job, waiting[-1])] = waiting[-1], pool
                except BrokenProcessPool:  # it was killed while idle
                    continue
                waiting.pop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if future.exception() is None:
                    idle.append(pool)
                yield job, _KILLED if future.exception() else future.result()
    finally:
        for _, pool in running.values():
            for process in pool._processes.values():
                process.kill()
        for pool in idle:
            pool.shutdown()


def on_cluster(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, Summary]]:
    with cluster_at(address) as workers:
        for job, summary in workers.as_finished(run_job, jobs):
            yield (
                job,
                {"error": f"{type(summary).__name__}: {summary}"}
                if isinstance(summary, Exception)
                else summary,
            )
