"""Writing a GGUF file, version 3.

conda-forge's build of the `gguf` package cannot be installed, so the format is written here.
"""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence, Union

Scalar = Union[bool, int, float, str]
Metadata = Mapping[str, Union[Scalar, Sequence[int], Sequence[str]]]


class WeightType(NamedTuple):
    tensor_code: int
    file_code: int
    size_bytes: int


TYPES = {"fp32": WeightType(0, 0, 4), "fp16": WeightType(1, 1, 2), "bf16": WeightType(30, 32, 2)}
_ALIGNMENT = 32
_UINT32, _INT32, _FLOAT32, _BOOL, _STRING, _ARRAY = 4, 5, 6, 7, 8, 9


class Tensor(NamedTuple):
    name: str
    shape: Sequence[int]  # as NumPy has it; GGUF lists it the other way round
    precision: str
    content: Callable[[], bytes]  # so that only one is in memory at a time


def write(path: Path, metadata: Metadata, tensors: Sequence[Tensor]) -> None:
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)))
        for key, value in metadata.items():
            file.write(_text(key) + _typed(value))
        offset = 0
        for tensor in tensors:
            kind, rank = TYPES[tensor.precision], len(tensor.shape)
            place = struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], kind.tensor_code, offset)
            file.write(_text(tensor.name) + place)
            offset += math.prod(tensor.shape) * kind.size_bytes
            offset += -offset % _ALIGNMENT
        for tensor in tensors:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(tensor.content())
        file.write(bytes(-file.tell() % _ALIGNMENT))


def _text(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def _typed(value: Scalar | Sequence[int] | Sequence[str]) -> bytes:
    if isinstance(value, bool):
        return struct.pack("<I?", _BOOL, value)
    if isinstance(value, int):
        return struct.pack("<II", _UINT32, value)
    if isinstance(value, float):
        return struct.pack("<If", _FLOAT32, value)
    if isinstance(value, str):
        return struct.pack("<I", _STRING) + _text(value)
    if isinstance(value[0], int):
        return struct.pack(f"<IIQ{len(value)}i", _ARRAY, _INT32, len(value), *value)
    texts = b"".join(_text(str(one)) for one in value)
    return struct.pack("<IIQ", _ARRAY, _STRING, len(value)) + texts
