"""The command `serve`."""

from importlib.util import find_spec
from pathlib import Path

import click

from recbole_conf.cli.options import option, own_part_options
from recbole_conf.core.errors import UserError


@click.command(short_help="Answer requests for lists and predictions over HTTP.")
@click.argument("run")
@option("--host", "ADDRESS", "default: 127.0.0.1; any other needs a token in RECBOLE_CONF_TOKEN")
@option("--port", "N", "default: 8000; 0 takes a free one", type=click.IntRange(0, 65535))
@option("--threads", "N", "how many cores one request may use (default: 1)", type=click.IntRange(1, 1024))
@click.option(
    "--held_out", is_flag=True, help="for a held-out run of timed data, show its figure, which is no forecast"
)
@own_part_options
def serve(
    run: str,
    host: str | None,
    port: int | None,
    threads: int | None,
    held_out: bool,
    model: str | None,
    calibrator: str | None,
) -> None:
    """Answer POST /recommend, POST /predict and GET /health. The page /docs describes them.

    RUN is a run folder, a link to one, or a folder of them. A newer run there is taken up without a restart.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise UserError("serve needs other packages: pip install fastapi uvicorn httptools")
    from recbole_conf.server.listening import serve_run

    host, port = host or "127.0.0.1", 8000 if port is None else port
    serve_run(Path(run).expanduser(), host, port, threads or 1, held_out, model, calibrator)
