import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from support import ROOT


def test_the_wheel_runs_away_from_the_checkout_with_nowhere_to_cache(tmp_path, data):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as zipped:
        zipped.extractall(tmp_path / "site")
    # Files stand where the caches' folders would go, since root could write to read-only folders.
    for package in list((tmp_path / "site").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    code = "import sys, recbole_conf as r; r.run('UAMF', sys.argv[1], None, {'epochs': 1}); print(r.__file__)"
    environment = os.environ | homeless | {"PYTHONPATH": str(tmp_path / "site")}
    used = subprocess.check_output([sys.executable, "-c", code, data], env=environment, text=True)
    assert Path(used.strip()).is_relative_to(tmp_path / "site")
    assert len(list(Path("saved").glob("*/result.json"))) == 1


@pytest.mark.parametrize(("name", "version"), [("numba", "0.63.0b1"), ("filelock", "3.13.4")])
def test_a_release_that_crashes_a_run_cannot_be_installed(name, version):
    allowed = WheelBuilder(str(ROOT)).metadata.core.dependencies_complex.values()
    (requirement,) = [one for one in allowed if one.name == name]
    assert not requirement.specifier.contains(version, prereleases=True)
