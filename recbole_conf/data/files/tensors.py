"""Nested dictionaries and lists of arrays, in a safetensors file. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from scipy import sparse

from recbole_conf.data.files.writing import replacing

_OUTLINE = "outline.json"


def write(path: Path, content: Any) -> None:
    """Each array is stored under its path. The tensor `outline.json` holds the structure and all else."""
    tensors: dict[str, torch.Tensor] = {}

    def outline(value: Any, path: str) -> Any:
        if sparse.issparse(value):
            parts = value.tocsr()
            arrays = [parts.data, parts.indices, parts.indptr]
            return {"sparse": outline([value.format, value.shape, sparse.isspmatrix(value), *arrays], path)}
        if torch.is_tensor(value):
            tensors[path] = value.detach().cpu().contiguous()
            return {"tensor": path}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"texts": value.tolist()}
            signed = value.astype(np.int64) if value.dtype.kind == "u" else value
            tensors[path] = torch.from_numpy(np.require(signed, requirements=["C", "W", "E"]))
            return {"matrix" if isinstance(value, np.matrix) else "array": path}
        if isinstance(value, Mapping):
            return {
                "dict": [[key, outline(part, f"{path}/{key}".lstrip("/"))] for key, part in value.items()]
            }
        if isinstance(value, list | tuple):
            parts = [outline(part, f"{path}/{n}") for n, part in enumerate(value)]
            return {"tuple" if isinstance(value, tuple) else "list": parts}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(outline(content, "")).encode()
    seen = set()
    for name, tensor in tensors.items():  # safetensors refuses tensors that share memory
        if (address := tensor.untyped_storage().data_ptr()) in seen:
            tensors[name] = tensor.clone()
        seen.add(address)
    tensors[_OUTLINE] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
    with replacing(path) as partial:
        try:
            save_file(tensors, partial)
        except SafetensorError as error:  # its wrapper of a full disk
            raise OSError(0, str(error)) from error


def read(path: Path) -> Any:
    """The arrays are copies, and the file is no longer mapped: Windows could not replace it otherwise."""
    tensors = load_file(path)
    return _build(json.loads(tensors[_OUTLINE].numpy().tobytes()), tensors)


def _build(node: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    """Not nested in `read`: a closure that calls itself would hold `tensors` until the collector came."""
    if not isinstance(node, dict):
        return node
    ((kind, value),) = node.items()
    match kind:
        case "tensor":
            return tensors[value].clone()
        case "array" | "matrix":
            array = tensors[value].numpy().copy()
            return np.asmatrix(array) if kind == "matrix" else array
        case "texts":
            return np.array(value, object)
        case "dict":
            return {key: _build(part, tensors) for key, part in value}
        case "sparse":
            form, shape, is_matrix, *arrays = _build(value, tensors)
            return (sparse.csr_matrix if is_matrix else sparse.csr_array)(tuple(arrays), shape).asformat(form)
    return (tuple if kind == "tuple" else list)(_build(part, tensors) for part in value)
