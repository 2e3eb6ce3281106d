"""The command `calibrate`."""

import logging

import click

from recbole_conf.cli.options import option
from recbole_conf.settings.flags import parse_flags


@click.command(
    context_settings={"ignore_unknown_options": True}, short_help="Calibrate scores that were made elsewhere."
)
@option("--scores", "FILE", "user_id, item_id and score: all pairs, or each user's best", required=True)
@option(
    "--train", "FILE", "the rows that the model was fitted on; for a forecast, the whole log", required=True
)
@option("--valid", "FILE", "rows that the model has not seen, to calibrate on")
@option("--test", "FILE", "further such rows, to measure on")
@click.argument("settings", nargs=-1, type=click.UNPROCESSED, metavar="[--output_dir=DIR] [--key=value ...]")
def calibrate(
    scores: str, train: str, valid: str | None, test: str | None, settings: tuple[str, ...]
) -> None:
    """Give any recommender's scores a confidence, and write a run folder.

    For a forecast, leave out --valid and give scores from five moments or more, in a column as_of.
    `recbole-conf run --help` lists the settings.
    """
    files, flags = parse_flags(settings)
    from recbole_conf.cli.result_text import result_table
    from recbole_conf.pipeline.given.given_run import GivenRun

    given = GivenRun(scores, {"train": train, "valid": valid, "test": test}, None, None, files, flags)
    logging.getLogger("recbole_conf").setLevel(given.setup.settings.run.state)
    finished = given.finish()
    try:
        click.echo(result_table(finished.result, given.setup.settings.evaluation.metric_decimal_place))
    finally:
        click.echo(f"\nRun folder: {finished.path}", err=True)
