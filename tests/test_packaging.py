import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder
from support import ROOT


def test_the_wheel_runs_away_from_the_checkout(tmp_path, data):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as zipped:
        zipped.extractall(tmp_path / "site")
    code = "import sys, recbole_conf as r; r.run('UAMF', sys.argv[1], None, {'epochs': 1}); print(r.__file__)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    used = subprocess.check_output([sys.executable, "-c", code, data], env=environment, text=True)
    assert Path(used.strip()).is_relative_to(tmp_path / "site")
    assert len(list(Path("saved").glob("*/result.json"))) == 1
