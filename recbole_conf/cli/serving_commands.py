"""The commands `predict` and `recommend`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recbole_conf.backend import patches
from recbole_conf.cli.options import given, option, reading_options, reading_settings
from recbole_conf.core.errors import UserError

if TYPE_CHECKING:
    from pandas import DataFrame

    from recbole_conf.serving.fitted import Fitted

_output = option("--output", "FILE", "where the table goes; by default to standard output")


@click.command()
@click.argument("run")
@option("--pairs", "FILE", "a user and an item in each row, in any form that --dataset takes", required=True)
@reading_options
@_output
def predict(run: str, pairs: str, output: str | None, **reading: str | None) -> None:
    """Score pairs with a finished run.

    An id that the run does not know gets the prior, no confidence, and known=False.
    """
    _check_output(output, run, pairs)
    options = reading_settings(reading)
    from recbole_conf.serving.predict import predictions

    _write(predictions(_opened(run), pairs, **options), output)


@click.command()
@click.argument("run")
@option("--users", "1,2", "by default all; an unknown user gets the most popular items, with known=False")
@option("--k", "N", "the longest list (default: 10)")
@option("--min_confidence", "P", "leave out the items with a lower confidence")
@option(
    "--min_precision", "P", "choose that threshold so that the users who get a list have this mean precision"
)
@option("--risk", "P", "the chance allowed for that promise to fail (default: 0.1)")
@click.option(
    "--held_out", is_flag=True, help="for a held-out run of timed data, show its figure, which is no forecast"
)
@_output
def recommend(run: str, users: str | None, output: str | None, **options: Any) -> None:
    """List items that users have not had, from a finished run."""
    _check_output(output, run)
    from recbole_conf.serving.recommend import recommendations

    ids = None if users is None else users.split(",")
    _write(recommendations(_opened(run), ids, **given(options)), output)


def _opened(run: str) -> Fitted:
    from recbole_conf.store.saved import open_run

    return open_run(Path(run).expanduser(), model_class=None, use_gpu=True).fitted


def _check_output(output: str | None, run: str, *inputs: str) -> None:
    if output is None:
        return
    target, folder, *read = (Path(name).expanduser().resolve() for name in (output, run, *inputs))
    if target.is_dir():
        raise UserError(f"--output must name a file, and {target} is a folder.")
    if target.exists() and (target.is_relative_to(folder) or target in read):
        raise UserError(f"--output would overwrite {target}, which this command reads. Choose another file.")


def _write(blocks: Iterator[DataFrame], output: str | None) -> None:
    from recbole_conf.io.writing import table_bytes, write_file

    parts = (table_bytes(block, header=number == 0) for number, block in enumerate(blocks))
    with patches.quiet():
        if output:
            write_file(Path(output).expanduser(), parts)
        else:
            sys.stdout.buffer.writelines(parts)
            sys.stdout.buffer.flush()
