"""The command `update`."""

from pathlib import Path
from typing import Any

import click

from recbole_conf.cli.options import option, own_part_options, reading_options, reading_settings


@click.command(short_help="Write a new run that has more events.")
@click.argument("run")
@option(
    "--events",
    "FILE",
    "what happened since, in any form that --dataset takes; old ones may be there too",
    required=True,
)
@option("--output_dir", "DIR", "where the new run goes", required=True)
@click.option("--refit", is_flag=True, help="also train again, from the old weights")
@option("--pair_loss", "MODULE:CLASS", "with --refit, if the run was trained with your own loss")
@option("--titles", "FILE", "items and their names, such as the new ones'; it may be the file of events")
@option("--time_format", "FORMAT", "how the events' dates are written, if that is ambiguous")
@reading_options
@own_part_options
def update(
    run: str,
    events: str,
    output_dir: str,
    refit: bool,
    pair_loss: str | None,
    titles: str | None,
    model: str | None,
    calibrator: str | None,
    **options: Any,
) -> None:
    """Write a new run, whose histories, recency and popularity include these events. The old run is not touched.

    Once the events cover a forecast's horizon, its lists are audited, and the confidence follows what came true.
    """
    reading = reading_settings(options)
    from recbole_conf.store.saved import open_run
    from recbole_conf.updating.update import update_run

    old = open_run(Path(run).expanduser(), model, use_gpu=True, calibrator=calibrator)
    new = update_run(old, events, Path(output_dir).expanduser(), refit, pair_loss, reading, titles)
    click.echo(f"{new.result['event']['sentence']}\nRun folder: {new.path}", err=True)
