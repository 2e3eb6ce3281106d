"""What would exhaust the machine is refused. Each command runs under a cap on its memory and its time."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from support import ROOT

from recbole_conf import UserError
from recbole_conf.config.files import parse_value
from recbole_conf.data.files import tensors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

# The cap is on what the command adds to its libraries, whose size depends on torch's build.
CAPPED = """
import resource, sys, psutil
from recbole_conf.cli import main
if {"--model=EASE", "recommend"} & set(sys.argv):
    import recbole_conf.runs.execute
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2 * 10**9,) * 2)
sys.exit(main(sys.argv[1:]))
"""


def refusal(*arguments, stdout=subprocess.DEVNULL):
    """What the command says. It must end with status 2 and no traceback."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-c", CAPPED, *map(str, arguments)]
    ended = subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment, timeout=90
    )
    assert ended.returncode == 2 and "Traceback" not in ended.stderr, ended.stderr[-2000:]
    assert "Exception ignored" not in ended.stderr
    return ended.stderr


def catalogue_of(items, users=100):
    rows = np.arange(max(items, 10 * users))
    return pd.DataFrame({"user_id": rows % users, "item_id": (rows + rows // items) % items})


def test_the_limit_of_the_process_counts(as_dataset):
    said = refusal("run", "--model=EASE", f"--dataset={as_dataset(catalogue_of(15_000))}")
    assert "EASE would need about 3.6 GB" in said


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/", {"memory.max": 10**8}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 10**8}),
        ("4:memory:/docker/hidden\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 10**8}),
    ],
    ids=["container", "job on a cluster", "version 1"],
)
def test_the_limit_of_a_control_group_counts(run, tmp_path, monkeypatch, own, limits):
    for name, content in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr("recbole_conf.config.machine._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("recbole_conf.config.machine._GROUPS", tmp_path)
    with pytest.raises(UserError, match=r"about 0\.3 GB .* may use 0\.1 GB"):
        run("EASE", catalogue_of(4_000))


@pytest.mark.parametrize(
    ("items", "users", "k", "expected"),
    [(1682, 943, 1_000_000, "only 1,682 items"), (5000, 50_000, 5000, "would need about 16 GB")],
)
def test_lists_that_are_far_too_long(as_dataset, items, users, k, expected):
    path = as_dataset(catalogue_of(items, users))
    assert expected in refusal("run", "--model=EASE", f"--dataset={path}", f"--topk=[10,{k}]")


def multiplying(opening, closing):
    """Eleven lines, each of which stands for nine of the one before."""
    lines = [f"  - &a{n} {opening}{', '.join([f'*a{n - 1}'] * 9)}{closing}" for n in range(1, 10)]
    return "\n".join(["epochs:", "  - &a0 {x: 1}", *lines])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("topk: " + "[" * 5000 + "]" * 5000, "levels deep"),
        ("topk: &itself [*itself]", "levels deep"),
        (multiplying("[", "]"), "aliases"),
        (multiplying("{<<: [", "]}"), "aliases"),
    ],
    ids=["deep", "circular", "aliases", "merges"],
)
def test_yaml_that_has_no_end(text, expected):
    Path("settings.yaml").write_text(text)
    said = refusal("run", "--model=EASE", "--dataset=ml-100k", "--config_files=settings.yaml")
    assert "settings.yaml" in said and expected in said


def test_a_flag_has_the_same_limits_and_plain_aliases_work():
    with pytest.raises(UserError, match="A setting's value is nested"):
        parse_value("[" * 5000)
    assert parse_value("{a: &x {k: 1}, b: {<<: *x, m: 2}}") == {"a": {"k": 1}, "b": {"k": 1, "m": 2}}


def test_a_full_disk_on_standard_output(run):
    for arguments in (["models"], ["recommend", run().path]):
        with Path("/dev/full").open("w") as full:
            assert "No space left on device" in refusal(*arguments, stdout=full)


def test_a_checkpoint_that_was_read_is_no_longer_mapped(tmp_path):
    """Windows cannot replace a mapped file, and the next checkpoint may come before the collector."""
    tensors.write(path := tmp_path / "checkpoint.safetensors", {"weights": [np.ones(5)]})
    gc.disable()
    try:
        content = tensors.read(path)
        assert str(path) not in Path("/proc/self/maps").read_text()
    finally:
        gc.enable()
    assert content["weights"][0].sum() == 5


def test_the_documented_dask_worker_may_use_all_the_memory():
    worker = pytest.importorskip("distributed.cli.dask_worker").main
    from distributed.worker_memory import parse_memory_limit, worker_logger

    lines = (ROOT / "docs/benchmarks.md").read_text("utf-8").splitlines()
    (arguments,) = [line.split()[2:] for line in lines if line.startswith("dask worker")]
    options = worker.make_context("worker", arguments).params
    limit = parse_memory_limit(options["memory_limit"], options["nthreads"], 16, logger=worker_logger)
    assert limit is None or limit > psutil.virtual_memory().total / 2
