"""Telemetry as columns: packing it for storage, and thinning it for a chart."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

Sample = Mapping[str, float | None]
Column = list[float | None]
Columns = dict[str, Column]

# Stored units in one of each field's own unit. Blocks hold these, so they can never change.
_SCALES = {
    "time": 1000,
    "temperature_c": 10,
    "clock_mhz": 1,
    "memory_clock_mhz": 1,
    "power_w": 1000,
    "utilization_pct": 10,
    "memory_bytes": 1,
    "throttle_reasons": 1,
    "energy_j": 1000,
}
FIELDS = tuple(_SCALES)


def columns_of(samples: Sequence[Sample]) -> Columns:
    return {name: [sample[name] for sample in samples] for name in FIELDS}


def join(parts: Iterable[Columns]) -> Columns:
    joined: Columns = {name: [] for name in FIELDS}
    for part in parts:
        for name, column in joined.items():
            column.extend(part[name])
    return joined


def pack(columns: Columns) -> bytes:
    """Compressed JSON of each column's differences, in whole stored units."""
    differences = {name: _differences(columns[name], scale) for name, scale in _SCALES.items()}
    return zlib.compress(json.dumps(differences, separators=(",", ":")).encode(), 9)


def unpack(block: bytes) -> Columns:
    differences = json.loads(zlib.decompress(block))
    return {name: _values(differences[name], scale) for name, scale in _SCALES.items()}


def thin(columns: Columns, buckets: int) -> Columns:
    """Keeps the ends, and each column's lowest and highest sample in each bucket of time."""
    count = len(columns["time"])
    if count <= 4 * buckets:
        return columns
    keep, size = {0, count - 1}, -(-count // buckets)
    for column in columns.values():
        for start in range(0, count, size):
            part = column[start : start + size]
            values = [value for value in part if value is not None]
            if 0 < len(values) < len(part):  # a gap stays a gap
                keep.add(start + part.index(None))
            if values:
                keep.update((start + part.index(min(values)), start + part.index(max(values))))
    order = sorted(keep)
    return {name: [column[index] for index in order] for name, column in columns.items()}


def _differences(column: Column, scale: int) -> list[int | None]:
    differences: list[int | None] = []
    last = 0
    for value in column:
        if value is None:
            differences.append(None)
        else:
            stored = round(value * scale)
            differences.append(stored - last)
            last = stored
    return differences


def _values(differences: list[int | None], scale: int) -> Column:
    totals = accumulate(step or 0 for step in differences)
    return [
        None if step is None else total if scale == 1 else total / scale
        for step, total in zip(differences, totals, strict=True)
    ]
