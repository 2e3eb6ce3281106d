"""The process's random generators and torch's flags, which RecBole's models use and our callers own."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch.backends import cudnn

_TURN = threading.Lock()
_this_thread = threading.local()


def is_borrowed() -> bool:
    """Whether this thread is inside `borrowed`."""
    return getattr(_this_thread, "has_turn", False)


@contextmanager
def borrowed() -> Iterator[None]:
    """The use of the generators and flags, which are put back afterwards. Other threads wait their turn."""
    if is_borrowed():
        yield
        return
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    with _TURN, torch.random.fork_rng(gpus), ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state(legacy=False))
        afterwards.callback(_set_cudnn, cudnn.benchmark, cudnn.deterministic)
        afterwards.callback(setattr, _this_thread, "has_turn", False)
        _this_thread.has_turn = True
        yield


def seed_all(seed: int, reproducibility: bool) -> None:
    """As RecBole's `init_seed`, but of those generators alone that `borrowed` puts back."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    torch.cuda.manual_seed_all(seed)
    _set_cudnn(benchmark=not reproducibility, deterministic=reproducibility)


def _set_cudnn(benchmark: bool, deterministic: bool) -> None:
    cudnn.benchmark, cudnn.deterministic = benchmark, deterministic
