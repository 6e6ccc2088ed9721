"""Reads the safetensors files that mlxrun writes, with nothing but NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each type's name, and an integer type of its width, since NumPy has no bfloat16.
TYPES = {
    "BF16": ("bfloat16", "int16"),
    "F16": ("float16", "int16"),
    "F32": ("float32", "int32"),
    "F64": ("float64", "int64"),
    "BOOL": ("bool", "uint8"),
    "I8": ("int8", "int8"),
    "U8": ("uint8", "uint8"),
    "I16": ("int16", "int16"),
    "I64": ("int64", "int64"),
    "I32": ("int32", "int32"),
    "U32": ("uint32", "int32"),
}


@dataclass
class Tensor:
    bits: NDArray[Any]
    dtype: str

    def to_float32(self) -> NDArray[np.float32]:
        if self.dtype == "bfloat16":
            return np.asarray(self.bits.astype(np.int32) << 16).view(np.float32)
        return self.bits.view(self.dtype).astype(np.float32)


def load(path: Path) -> dict[str, Tensor]:
    data = np.asarray(np.memmap(path, np.uint8, mode="c"))
    body = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:body].tobytes())
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        dtype, integer = TYPES[entry["dtype"]]
        tensors[name] = Tensor(data[body + start : body + end].view(integer).reshape(entry["shape"]), dtype)
    return tensors
