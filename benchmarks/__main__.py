"""python -m benchmarks [SECTION ...] [--repeats=N]: each section times us and its peers in turn."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import kernels, scale, sequence_speed, speed
from recbole_conf.backend import patches

SECTIONS = {
    "fit": speed.fit,
    "epoch": speed.epoch,
    "top": speed.top,
    "load": speed.load,
    "lightgcn": speed.lightgcn,
    "gibbs": speed.gibbs,
    "probit": speed.probit,
    "after": speed.after,
    "sequence": sequence_speed.epoch,
    "kernels": kernels.twins,
    "step": scale.step,
    "scale": scale.growth,
    "catalogue": scale.catalogue,
    "largest": scale.largest,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; by default all"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--data_path",
        type=Path,
        default=Path("dataset"),
        help="the folder that holds ml-1m/ and ml-1m-timed/",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    bench = speed.Bench(options.data_path.absolute(), options.repeats)
    with tempfile.TemporaryDirectory() as scratch, patches.quiet():
        os.chdir(scratch)  # stock RecBole writes where it runs
        for name in options.sections or SECTIONS:
            SECTIONS[name](bench)
