"""The commands that bring later events to a finished run: `audit` and `update`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from recbole_conf.cli.options import (
    READING,
    given,
    option,
    own_part_options,
    reading_options,
    reading_settings,
)


@click.command(short_help="Hold a run's confidence against later events.")
@click.argument("run")
@option(
    "--events", "FILE", "what happened after the run's data, in any form that --dataset takes", required=True
)
@option("--lists", "FILE", "the lists that were sent; by default the run's own, for all its users")
@option("--output_dir", "DIR", "where the page goes; by default a new folder in saved")
@click.option("--recalibrate", is_flag=True, help="write a new run to output_dir, fitted to the events")
@click.option(
    "--ratings_only", is_flag=True, help="the events are ratings of shown items, and say nothing of lists"
)
@click.option("--at_visit", is_flag=True, help="audit the confidence at a visit, for the users who came")
@option("--k", "N", "the length of the run's own lists (default: 10)")
@option("--tolerance", "R", "stated over observed may lie from 1/R to R (default: 1.25)")
@option("--time_format", "FORMAT", "how the events' dates are written, if that is ambiguous")
@reading_options
@own_part_options
def audit(
    run: str, events: str, lists: str | None, output_dir: str | None, recalibrate: bool, **options: Any
) -> int:
    """Hold a run, or the lists that were sent, against later events.

    The exit status is 1 if the whole 95% interval of stated over observed lies outside the tolerance.
    """
    reading = reading_settings({key: options.pop(key) for key in READING})
    from recbole_conf.report.audit_page import audit_tables
    from recbole_conf.report.pages import plain_text
    from recbole_conf.runs.audit import audit_run
    from recbole_conf.runs.store.saved import open_run

    opened = open_run(
        Path(run).expanduser(),
        options.pop("model"),
        options.pop("use_gpu"),
        calibrator=options.pop("calibrator"),
    )
    default = Path("saved", f"audit-{opened.path.resolve().name}-{datetime.now():%Y%m%d-%H%M%S-%f}")
    folder = Path(output_dir).expanduser() if output_dir else default
    found = audit_run(opened, events, lists, folder, recalibrate, form=reading, **given(options))
    click.echo(found.title)
    for check in found.checks.values():
        click.echo(
            "\n\n".join(
                [
                    "\n" + check.sentence,
                    *map(plain_text, audit_tables(check, found.tolerance)),
                    found.conclusion(check),
                ]
            )
        )
    click.echo(f"\nPage: {folder / 'audit.html'}" + f"\nRecalibrated run: {folder}" * recalibrate, err=True)
    return int(not found.passed)


@click.command(short_help="Write a new run that has more events.")
@click.argument("run")
@option(
    "--events",
    "FILE",
    "what happened since, in any form that --dataset takes; old ones may be there too",
    required=True,
)
@option("--output_dir", "DIR", "where the new run goes", required=True)
@click.option(
    "--refit/--no_refit", default=None, help="train again, from the old weights; a forecast does by default"
)
@option("--pair_loss", "MODULE:CLASS", "for a refit, if the run was trained with your own loss")
@option("--titles", "FILE", "items and their names, such as the new ones'; it may be the file of events")
@option("--time_format", "FORMAT", "how the events' dates are written, if that is ambiguous")
@reading_options
@own_part_options
def update(
    run: str,
    events: str,
    output_dir: str,
    refit: bool | None,
    pair_loss: str | None,
    titles: str | None,
    model: str | None,
    calibrator: str | None,
    use_gpu: bool,
    **options: Any,
) -> None:
    """Write a new run, whose histories, recency and popularity include these events. The old run is not touched.

    A forecast's confidence follows what came true, and its lists are audited once the events cover their horizon.
    """
    reading = reading_settings(options)
    from recbole_conf.runs.store.saved import open_run
    from recbole_conf.runs.update import update_run

    old = open_run(Path(run).expanduser(), model, use_gpu, calibrator=calibrator)
    new = update_run(old, events, Path(output_dir).expanduser(), refit, pair_loss, reading, titles)
    click.echo(f"{new.result['event']['sentence']}\nRun folder: {new.path}", err=True)
