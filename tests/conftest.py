import itertools
import socket

import pytest
import scipy.linalg  # noqa: F401 (loads the library whose threads are limited below)
import torch
from support import made_up_rows, write_atomic
from threadpoolctl import threadpool_limits

import recbole_conf
from recbole_conf.config import patches

patches.patch_libraries()
torch.set_num_threads(1)  # the tensors here are too small to gain from more
threadpool_limits(1, "blas")  # as on the tests' workers, since the number of threads changes the rounding


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share its fixtures, so they stay on one worker unless they name groups of their own."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True)
def offline_in_scratch_folder(tmp_path, monkeypatch):
    """No test can reach another host or write into the checkout."""
    lookup = socket.getaddrinfo

    def local_only(host, *args, **kwargs):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return lookup(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    torch.set_anomaly_enabled(False)  # stock's steps turn it on for good, as they import their models
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def rows():
    return made_up_rows()


@pytest.fixture
def as_dataset(tmp_path):
    """Writes a frame as a new dataset and returns its file."""
    numbers = itertools.count()
    return lambda frame: write_atomic(frame, tmp_path / f"data{next(numbers)}" / "made.inter")


@pytest.fixture
def data(rows, as_dataset):
    return as_dataset(rows)


@pytest.fixture
def run(data):
    def quick(model="UAMF", dataset=data, **settings):
        return recbole_conf.run(
            model, dataset, config_dict={"epochs": 3, "show_progress": False, "report": False} | settings
        )

    return quick
