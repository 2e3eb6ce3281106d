"""The commands `predict` and `recommend`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recbole_conf.backend import patches
from recbole_conf.cli.options import (
    READING,
    given,
    option,
    own_part_options,
    reading_options,
    reading_settings,
)
from recbole_conf.core.errors import UserError

if TYPE_CHECKING:
    from pandas import DataFrame

    from recbole_conf.serving.fitted import Fitted

_output = option("--output", "FILE", "a .tsv, .csv, .xlsx, .parquet or .jsonl; by default standard output")


_history = option(
    "--history", "FILE", "events of new users, or fresh ones of known users, in any form that --dataset takes"
)
_time_format = option("--time_format", "FORMAT", "how the history's dates are written, if that is ambiguous")


@click.command()
@click.argument("run")
@option("--pairs", "FILE", "a user and an item in each row, in any form that --dataset takes", required=True)
@_history
@_time_format
@reading_options
@_output
@own_part_options
def predict(
    run: str,
    pairs: str,
    history: str | None,
    output: str | None,
    model: str | None,
    calibrator: str | None,
    **reading: str | None,
) -> None:
    """Score pairs with a finished run.

    An id that the run does not know gets the prior, no confidence, and known=False.
    """
    options = reading_settings(reading)
    from recbole_conf.serving.predict import predictions

    _write(
        predictions(_opened(run, model, calibrator, output, pairs, history), pairs, history, options), output
    )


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
@_history
@option("--items", "FILE", "the only items that a list may hold: one id on each line, or a table of items")
@option("--exclude", "FILE", "items that no list may hold")
@option("--titles", "FILE", "items and their names, for the column title; by default those that the run has")
@option("--scheduler", "ADDRESS", "make the lists on a Dask cluster")
@_time_format
@reading_options
@_output
@own_part_options
def recommend(
    run: str,
    users: str | None,
    titles: str | None,
    output: str | None,
    model: str | None,
    calibrator: str | None,
    **options: Any,
) -> None:
    """List items that users have not had, from a finished run."""
    reading = reading_settings({key: options.pop(key) for key in READING})
    from recbole_conf.serving.recommend import recommendations
    from recbole_conf.serving.titles import titles_with, with_titles

    ids = None if users is None else users.split(",")
    fitted = _opened(
        run, model, calibrator, output, titles, *(options[name] for name in ("history", "items", "exclude"))
    )
    lists = recommendations(fitted, ids, reading=reading, **given(options))
    _write(with_titles(lists, titles_with(fitted, titles, reading)), output)


def _opened(
    run: str, model: str | None, calibrator: str | None, output: str | None, *inputs: str | None
) -> Fitted:
    """The run, unless `output` would overwrite one of its files, its data or another input."""
    from recbole_conf.store.saved import open_run

    opened = open_run(Path(run).expanduser(), model, use_gpu=True, calibrator=calibrator)
    if output is not None and (target := Path(output).expanduser()).exists():
        if target.is_dir():
            raise UserError(f"--output must name a file, and {target} is a folder.")
        protected = [*opened.own_files(), *(Path(name).expanduser() for name in inputs if name)]
        if target.is_file() and any(path.exists() and target.samefile(path) for path in protected):
            raise UserError(
                f"--output would overwrite {target}, which is an input or the run's. Choose another file."
            )
    return opened.fitted


def _write(blocks: Iterator[DataFrame], output: str | None) -> None:
    from recbole_conf.io.output_table import write_output, write_tsv
    from recbole_conf.io.terminal import write_for_terminal

    with patches.quiet():
        if output:
            write_output(Path(output).expanduser(), blocks)
        else:
            write = write_for_terminal if sys.stdout.isatty() else write_tsv
            write(sys.stdout.buffer, blocks)
            sys.stdout.buffer.flush()
