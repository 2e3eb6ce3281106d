"""The process's random generators and torch's flags, which RecBole's models use and our callers own."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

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


def random_state(generators: list[torch.Generator], device: torch.device) -> list[Any]:
    on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
    of_torch = [generator.get_state() for generator in (torch.default_generator, *generators)]
    version, words, gauss = random.getstate()
    return [[version, np.array(words), gauss], np.random.get_state(), of_torch, on_gpu]


def restore_random_state(saved: list[Any], generators: list[torch.Generator], device: torch.device) -> None:
    (version, words, gauss), of_numpy, of_torch, on_gpu = saved
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(of_numpy)
    for generator, value in zip((torch.default_generator, *generators), of_torch, strict=True):
        generator.set_state(value)
    if on_gpu is not None and device.type == "cuda":
        torch.cuda.set_rng_state(on_gpu, device)


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Without this, even on a CPU, threads add up an embedding's gradients in a changing order."""
    before = torch.get_deterministic_debug_mode()
    flags: Any = torch.utils.deterministic
    filled, flags.fill_uninitialized_memory = flags.fill_uninitialized_memory, False
    torch.set_deterministic_debug_mode(max(before, int(wanted)))
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
        flags.fill_uninitialized_memory = filled
