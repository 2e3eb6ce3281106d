"""The state of every random generator that training draws on."""

import random
from typing import Any

import numpy as np
import torch


def state(generators: list[torch.Generator], device: torch.device) -> list[Any]:
    on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
    of_torch = [generator.get_state() for generator in (torch.default_generator, *generators)]
    version, words, gauss = random.getstate()
    return [[version, np.array(words), gauss], np.random.get_state(), of_torch, on_gpu]


def restore(saved: list[Any], generators: list[torch.Generator], device: torch.device) -> None:
    (version, words, gauss), of_numpy, of_torch, on_gpu = saved
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(of_numpy)
    for generator, value in zip((torch.default_generator, *generators), of_torch, strict=True):
        generator.set_state(value)
    if on_gpu is not None and device.type == "cuda":
        torch.cuda.set_rng_state(on_gpu, device)
