"""The command `benchmark`."""

from pathlib import Path

import click

from recbole_conf.cli.options import option
from recbole_conf.core.errors import UserError
from recbole_conf.experiment.suite import read_suite
from recbole_conf.settings.files import names_in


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
    from recbole_conf.experiment.benchmark import run_suite

    comparison = run_suite(checked_suite, Path(output_dir), jobs or 1, scheduler)
    failures = comparison.failures
    click.echo(comparison.tables)
    click.echo(
        f"{failures} runs failed. " * bool(failures) + f"See {Path(output_dir, 'comparison.html')}", err=True
    )
    return int(bool(failures))
