"""The server's requests a second and its latency, beside an empty endpoint of the same application.

    python -m benchmarks.server RUN [RUN ...] [--seconds=3] [--clients=1]

Each run gets a server in a process of its own on 127.0.0.1. A client keeps its connection, and sends its next request
once the last is answered.
"""

import http.client
import itertools
import json
import multiprocessing
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

_USERS, _HISTORY, _PAIRS, _SECONDS_TO_WARM = 500, 20, 10, 0.2


class Load(NamedTuple):
    """Requests of one sort, which are sent in turn."""

    name: str
    path: str
    bodies: Sequence[Mapping[str, object]]


def _loads(run: Path) -> list[Load]:
    from recbole_conf.runs.store.saved import open_run

    recommender = open_run(run, None, use_gpu=False).recommender
    rows = recommender.data.names.frame(recommender.task.history)
    users = np.random.default_rng(0).permutation(rows.user_id.unique())[:_USERS]
    rows, items = rows[rows.user_id.isin(users)], recommender.data.items.ids[1 : _PAIRS + 1]
    pairs = [{"pairs": [{"user_id": user, "item_id": item} for item in items]} for user in users]
    loads = [
        Load("empty endpoint", "/empty", [{}]),
        Load("top 10 of a known user", "/recommend", [{"user": user} for user in users]),
        Load(f"{_PAIRS} pairs of one user", "/predict", pairs),
    ]
    if recommender.setup.takes_histories:
        if kinds := recommender.settings.data.event_kinds:
            rows = rows.drop(columns="rating").assign(kind=next(one for one in kinds if kinds[one] == "hit"))
        if recommender.task.period():  # the run has them in seconds, which its data need not be
            rows = rows.assign(timestamp=rows.timestamp.to_numpy().astype("datetime64[s]").astype(str))
        histories = [
            {"history": json.loads(own.drop(columns="user_id").tail(_HISTORY).to_json(orient="records"))}
            for _, own in rows.groupby("user_id")
        ]
        loads.append(Load(f"top 10 from up to {_HISTORY} events", "/recommend", histories))
    return loads


def _serve(run: Path, parent: Connection) -> None:
    """As the command does by default, with one more endpoint."""
    from fastapi import Response

    from recbole_conf.server import endpoints, guard, listening, newest_run

    async def empty() -> Response:
        return Response()

    with listening.tuned_process(threads=1):
        loads, newest = _loads(run), newest_run.NewestRun(run, listening.warm_answers)
        app = endpoints.application(newest, token=None)
        app.post("/empty")(empty)
        with listening.listener(guard.LOOPBACK, 0) as bound, newest.watching(1):
            parent.send((bound.getsockname()[1], newest.answers.health().model, loads))
            listening.http_server(app).run([bound])


@contextmanager
def _server(run: Path) -> Iterator[tuple[int, str, list[Load]]]:
    """Its port, the model's name, and requests that suit the run."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(run, sender))
    process.start()
    sender.close()
    try:
        yield receiver.recv()
    finally:
        process.kill()
        process.join()


def _latencies(port: int, load: Load, seconds: float) -> list[float]:
    bodies, found = itertools.cycle([json.dumps(body).encode() for body in load.bodies]), []
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            connection.request("POST", load.path, next(bodies), {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
            found.append(time.perf_counter() - start)
            if response.status != 200:
                raise click.ClickException(f"{load.name}: {response.status} {answer.decode()}")
    return found


@click.command(help=__doc__)
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=3.0, help="for each row")
@click.option("--clients", default=1, help="how many ask at once")
def main(runs: Sequence[Path], seconds: float, clients: int) -> None:
    print("| Model | Request | Requests a second | Median, ms | 99th percentile, ms |\n|---|---|--:|--:|--:|")
    for run in runs:
        with _server(run) as (port, model, loads), ThreadPoolExecutor(clients) as pool:
            for load in loads:
                _latencies(port, load, _SECONDS_TO_WARM)
                start = time.perf_counter()
                asking = [pool.submit(_latencies, port, load, seconds) for _ in range(clients)]
                latencies = np.concatenate([client.result() for client in asking])
                rate = len(latencies) / (time.perf_counter() - start)
                median, slow = 1000 * np.percentile(latencies, [50, 99])
                print(f"| {model} | {load.name} | {rate:.0f} | {median:.2f} | {slow:.2f} |", flush=True)


if __name__ == "__main__":
    main()
