"""The commands that make new runs: `run`, `calibrate` and `benchmark`; and `models`."""

import logging
from pathlib import Path

import click

from recbole_conf.cli import help_text
from recbole_conf.cli.options import option
from recbole_conf.config.errors import UserError
from recbole_conf.config.files import names_in
from recbole_conf.config.sources import parse_flags
from recbole_conf.model.table.lookup import find
from recbole_conf.suites.suite import read_suite


class _WithSettings(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, lines in help_text.general_settings().items():
            with formatter.section(title):
                formatter.write_dl(lines)


# A model brings settings of its own, so click passes them all on, and pydantic checks them.
@click.command(
    cls=_WithSettings,
    context_settings={"ignore_unknown_options": True},
    short_help="Train, calibrate and evaluate a model.",
)
@click.argument(
    "settings", nargs=-1, type=click.UNPROCESSED, metavar="[--model=NAME] --dataset=NAME [--key=value ...]"
)
def run(settings: tuple[str, ...]) -> None:
    """Train a model, calibrate its confidence, evaluate it and write a run folder.

    \b
      python run_recbole_conf.py --model=UAMF --dataset=ml-100k    the same, from a checkout

    \b
      --model          a name that `recbole-conf models` lists, or your module:Class; by default Stack
      --dataset        a name (looked up in data_path, then in RecBole, then downloaded) or a file's path
      --config_files   YAML files of the settings below
      --scheduler      the address of a Dask cluster, to fit a forecast's windows and a stack's members

    Flags win over files, and files over defaults. Nested keys merge: --eval_args.order=TO. A model has
    settings and defaults of its own: `recbole-conf models UAMF`.
    """
    files, flags = parse_flags(settings)
    from recbole_conf.report.summary import result_table
    from recbole_conf.runs.configure import resolve
    from recbole_conf.runs.execute import execute

    scheduler = flags.pop("scheduler", None)
    setup = resolve(files, flags)
    logging.getLogger("recbole_conf").setLevel(setup.settings.run.state)
    finished = execute(setup, scheduler=scheduler)
    try:
        click.echo(result_table(finished.result, setup.settings.evaluation.metric_decimal_place))
    finally:
        click.echo(f"\nRun folder: {finished.path}", err=True)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME ...]")
@option("--backbone", "NAME", "for ConfGNNRec, the model that it wraps")
def models(names: tuple[str, ...], backbone: str | None) -> None:
    """List the models, or a model's settings."""
    click.echo(
        "\n\n".join(help_text.model_help(find(name, backbone)) for name in names) or help_text.model_list()
    )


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
    from recbole_conf.report.summary import result_table
    from recbole_conf.runs.given.run import GivenRun

    given = GivenRun(scores, {"train": train, "valid": valid, "test": test}, None, None, files, flags)
    logging.getLogger("recbole_conf").setLevel(given.setup.settings.run.state)
    finished = given.finish()
    try:
        click.echo(result_table(finished.result, given.setup.settings.evaluation.metric_decimal_place))
    finally:
        click.echo(f"\nRun folder: {finished.path}", err=True)


@click.command(epilog=f"SUITE is a YAML file, or one of {', '.join(names_in('suite'))}.")
@click.argument("suite")
@option("--output_dir", "DIR", "where the runs and the tables go", required=True)
@option("--jobs", "N", "runs at once, each in a process of its own (default: 1)", type=click.IntRange(1))
@option("--scheduler", "ADDRESS", "run on a Dask cluster instead")
def benchmark(suite: str, output_dir: str, jobs: int | None, scheduler: str | None) -> int:
    """Run every model of a suite on every dataset, and compare them.

    Run it again to finish what is missing. The exit status is 1 if any run failed.
    """
    checked_suite = read_suite(suite)
    if not output_dir:
        raise UserError("benchmark needs --output_dir=DIR.")
    if jobs and scheduler:
        raise UserError("Give --jobs or --scheduler, not both: a cluster runs one job on each worker.")
    from recbole_conf.suites.benchmark import run_suite

    comparison = run_suite(checked_suite, Path(output_dir), jobs or 1, scheduler)
    failures = comparison.failures
    click.echo(comparison.tables)
    click.echo(
        f"{failures} runs failed. " * bool(failures) + f"See {Path(output_dir, 'comparison.html')}", err=True
    )
    return int(bool(failures))
