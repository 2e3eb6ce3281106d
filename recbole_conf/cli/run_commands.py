"""The commands `run` and `models`."""

import logging

import click

from recbole_conf.cli import help_text
from recbole_conf.cli.options import option
from recbole_conf.registry.lookup import find
from recbole_conf.settings.flags import parse_flags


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
    from recbole_conf.cli.result_text import result_table
    from recbole_conf.configure import resolve
    from recbole_conf.pipeline.execute import execute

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
