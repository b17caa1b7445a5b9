"""Reading safetensors, whose own numpy reader does not know bfloat16."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Weights:
    def __init__(self, file: Path) -> None:
        content = np.memmap(file, np.uint8, "r")
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        if start > len(content):
            raise ValueError(f"{file.name} is damaged")
        header = json.loads(content[8:start].tobytes())
        self._data = content[start:]
        self._tensors = {
            name.removeprefix("bert.").removeprefix("roberta."): tensor
            for name, tensor in header.items()
        }

    def get(self, name: str, rows: slice = slice(None)) -> Floats:
        tensor = self._tensors[name]
        start, end = tensor["data_offsets"]
        if end > len(self._data):
            raise ValueError("the weights are cut short")
        values = self._data[start:end].view(_TYPES[tensor["dtype"]]).reshape(tensor["shape"])[rows]
        if tensor["dtype"] == "BF16":  # the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return np.array(values, np.float32)


def quantize(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The matrix in int8, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-12)) / np.float32(127)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
