"""The command `benchmark`."""

import sys
from pathlib import Path

from recbole_conf.config import rules
from recbole_conf.config.files import names_in
from recbole_conf.config.flags import parse_command
from recbole_conf.errors import UserError
from recbole_conf.experiment.suite import read_suite

HELP = f"""\
Run every model of a suite on every dataset, and compare them.

  recbole-conf benchmark SUITE --output_dir=DIR [--jobs=N] [--scheduler=ADDRESS]

  SUITE         a YAML file, or one of {", ".join(names_in("suite"))}
  --jobs        runs at once, each in a process of its own (default: 1)
  --scheduler   run on a Dask cluster instead

Run it again to finish what is missing. The exit status is 1 if any run failed."""


def run_benchmark(arguments: list[str]) -> int:
    name, flags = parse_command("benchmark", "a suite", arguments, ["output_dir", "jobs", "scheduler"])
    suite, processes = read_suite(name), rules.integer(1)("jobs", flags.get("jobs", 1))
    if not flags.get("output_dir"):
        raise UserError("benchmark needs --output_dir=DIR.")
    if "jobs" in flags and "scheduler" in flags:
        raise UserError("Give --jobs or --scheduler, not both: a cluster runs one job on each worker.")
    from recbole_conf.experiment.benchmark import benchmark

    output = Path(flags["output_dir"])
    tables, failures = benchmark(suite, output, processes, flags.get("scheduler"))
    print(tables)
    print(f"{failures} runs failed. " * bool(failures) + f"See {output / 'comparison.html'}", file=sys.stderr)
    return int(bool(failures))
