"""The command `audit`."""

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
    from recbole_conf.auditing.audit import audit_run
    from recbole_conf.report.markup import plain_text
    from recbole_conf.store.saved import open_run

    opened = open_run(
        Path(run).expanduser(), options.pop("model"), True, calibrator=options.pop("calibrator")
    )
    default = Path("saved", f"audit-{opened.path.resolve().name}-{datetime.now():%Y%m%d-%H%M%S-%f}")
    folder = Path(output_dir).expanduser() if output_dir else default
    found = audit_run(opened, events, lists, folder, recalibrate, reading=reading, **given(options))
    click.echo(found.title)
    for check in found.checks.values():
        click.echo(
            "\n\n".join(
                ["\n" + check.sentence, *map(plain_text, found.tables(check)), found.conclusion(check)]
            )
        )
    click.echo(f"\nPage: {folder / 'audit.html'}" + f"\nRecalibrated run: {folder}" * recalibrate, err=True)
    return int(not found.passed)
