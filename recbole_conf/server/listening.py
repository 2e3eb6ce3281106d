"""Starting the server."""

import gc
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.data.files.writing import digest
from recbole_conf.evaluator.agreement import failure_in
from recbole_conf.runs.store.folder import RESULT
from recbole_conf.runs.store.saved import open_run
from recbole_conf.server.answers import Answers
from recbole_conf.server.connections import LimitedConnection
from recbole_conf.server.endpoints import application
from recbole_conf.server.guard import TOKEN_VARIABLE, require_token
from recbole_conf.server.newest_run import NewestRun

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_FINISH = 10  # when the server stops, for requests that are under way


def serve_run(
    path: Path,
    host: str,
    port: int,
    threads: int,
    held_out: bool,
    model: str | None,
    calibrator: str | None,
    use_gpu: bool,
) -> None:
    """Answer requests until the process is told to stop."""
    token = os.environ.get(TOKEN_VARIABLE) or None
    require_token(host, token)
    with tuned_process(threads):
        run = NewestRun(
            path,
            partial(warm_answers, held_out=held_out, model=model, calibrator=calibrator, use_gpu=use_gpu),
        )
        server = http_server(application(run, token))
        with listener(host, port) as bound, run.watching(_SECONDS_BETWEEN_LOOKS), suppress(KeyboardInterrupt):
            address = f"[{host}]" if ":" in host else host
            logger.info("Listening on http://%s:%d, with the API at /docs", address, bound.getsockname()[1])
            server.run([bound])


@contextmanager
def tuned_process(threads: int) -> Iterator[None]:
    """Enter it before a run is loaded: what exists by then is never collected."""
    torch.set_num_threads(threads)
    gc.freeze()  # a full collection would otherwise walk the libraries' objects, while every request waits
    try:
        with patches.quiet(), threadpool_limits(threads):
            yield
    finally:
        gc.unfreeze()


def warm_answers(
    folder: Path,
    held_out: bool = False,
    model: str | None = None,
    calibrator: str | None = None,
    use_gpu: bool = True,
) -> Answers:
    run = open_run(folder, model, use_gpu, calibrator=calibrator)
    for subject in run.result["verdict"]:
        if failure := failure_in(run.result["verdict"], subject):
            logger.warning("%s: %s", subject.capitalize(), failure)
    answers = Answers(run.recommender, run.result["verdict"], digest(folder / RESULT)[:12], held_out)
    answers.warm()
    return answers


def listener(host: str, port: int) -> socket.socket:
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Connections inherit this. Without it, an answer's body waits until its headers are acknowledged.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def http_server(app: FastAPI) -> uvicorn.Server:
    """It logs no request."""
    config = uvicorn.Config(
        app,
        http=LimitedConnection,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)
