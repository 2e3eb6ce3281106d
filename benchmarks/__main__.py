"""python -m benchmarks [SECTION ...] [--repeats=N]: each section times us and its peers in turn."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import every_command, every_model, kernels, scale, sequence_speed, speed
from recbole_conf.config import patches

SECTIONS = {
    "models": every_model.models,
    "commands": every_command.commands,
    "fit": speed.fit,
    "epoch": speed.epoch,
    "large_epoch": scale.large_epoch,
    "top": speed.top,
    "load": speed.load,
    "graphs": speed.graphs,
    "ease": speed.ease,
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
    parser.add_argument("--released", type=Path, help="an earlier checkout, to time beside ours in commands")
    parser.add_argument(
        "--models", nargs="+", default=(), help="for the sections models and largest; by default all"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    bench = speed.Bench(
        options.data_path.absolute(),
        options.repeats,
        options.released and options.released.absolute(),
        options.models,
    )
    with tempfile.TemporaryDirectory() as scratch, patches.quiet():
        os.chdir(scratch)  # stock RecBole writes where it runs
        for name in options.sections or SECTIONS:
            SECTIONS[name](bench)
