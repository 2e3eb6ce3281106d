"""The commands that answer from a finished run: `predict`, `recommend` and `serve`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recbole_conf.cli.options import (
    READING,
    given,
    option,
    own_part_options,
    reading_options,
    reading_settings,
)
from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.recommender.request import Request

if TYPE_CHECKING:
    from pandas import DataFrame


_output = option("--output", "FILE", "a .tsv, .csv, .xlsx, .parquet or .jsonl; by default standard output")


_time_format = option("--time_format", "FORMAT", "how the history's dates are written, if that is ambiguous")


def _request_options(name: str) -> Callable[[Any], Any]:
    """A flag for each field of a `Request` that the command of that name takes."""

    def add_to(command: Any) -> Any:
        for one in reversed([one for one in fields(Request) if name in one.metadata["commands"]]):
            flag, metavar, help = f"--{one.name}", one.metadata["metavar"], one.metadata["help"]
            if metavar:
                command = option(flag, metavar, help, required=one.name == "pairs")(command)
            else:
                command = click.option(flag, is_flag=True, help=help)(command)
        return command

    return add_to


@click.command()
@click.argument("run")
@_request_options("predict")
@_time_format
@reading_options
@_output
@own_part_options
def predict(**options: Any) -> None:
    """Score pairs with a finished run.

    An id that the run does not know gets the prior, no confidence, and known=False.
    """
    _answer(**options)


@click.command()
@click.argument("run")
@_request_options("recommend")
@option("--scheduler", "ADDRESS", "make the lists on a Dask cluster")
@_time_format
@reading_options
@_output
@own_part_options
def recommend(users: str | None, **options: Any) -> None:
    """List items that users have not had, from a finished run."""
    _answer(users=None if users is None else users.split(","), **options)


def _answer(
    run: str,
    output: str | None,
    model: str | None,
    calibrator: str | None,
    use_gpu: bool,
    scheduler: str | None = None,
    **options: Any,
) -> None:
    form = reading_settings({key: options.pop(key) for key in READING})
    request = Request(**given(options))
    from recbole_conf.runs.store.saved import open_run

    opened = open_run(Path(run).expanduser(), model, use_gpu, calibrator=calibrator)
    if output is not None and (target := Path(output).expanduser()).exists():
        inputs = [options.get(one.name) for one in fields(Request) if one.metadata["metavar"] == "FILE"]
        _require_replaceable(
            target, [*opened.own_files(), *(Path(name).expanduser() for name in inputs if name)]
        )
    _write(opened.frames(request, form, scheduler), output)


def _require_replaceable(target: Path, protected: Sequence[Path]) -> None:
    if target.is_dir():
        raise UserError(f"--output must name a file, and {target} is a folder.")
    if target.is_file() and any(path.exists() and target.samefile(path) for path in protected):
        raise UserError(
            f"--output would overwrite {target}, which is an input or the run's. Choose another file."
        )


def _write(blocks: Iterator[DataFrame], output: str | None) -> None:
    from recbole_conf.data.files.output_table import write_for_terminal, write_output, write_tsv

    with patches.quiet():
        if output:
            write_output(Path(output).expanduser(), blocks)
        else:
            write = write_for_terminal if sys.stdout.isatty() else write_tsv
            write(sys.stdout.buffer, blocks)
            sys.stdout.buffer.flush()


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
    use_gpu: bool,
) -> None:
    """Answer POST /recommend, POST /predict and GET /health. The page /docs describes them.

    RUN is a run folder, a link to one, or a folder of them. A newer run there is taken up without a restart.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools"))):
        raise UserError("serve needs other packages: pip install fastapi uvicorn httptools")
    from recbole_conf.server.listening import serve_run

    host, port = host or "127.0.0.1", 8000 if port is None else port
    serve_run(Path(run).expanduser(), host, port, threads or 1, held_out, model, calibrator, use_gpu)
