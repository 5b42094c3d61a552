"""Telemetry as columns: packing it for storage, and thinning it for a chart."""

import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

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
    "step_s": 10**7,
    "in_flight": 1,
}
FIELDS = tuple(name for name in _SCALES if name not in ("step_s", "in_flight"))
READINGS, STEPS, REQUESTS = "readings", "steps", "requests"
_OF_THE_WORKLOAD = {STEPS: ("time", "step_s"), REQUESTS: ("time", "in_flight")}


def readings_of(position: int) -> str:
    """The series of the device that has this position in the trial's allocation."""
    return f"card{position}" if position else READINGS


def _fields(series: str) -> tuple[str, ...]:
    return _OF_THE_WORKLOAD.get(series, FIELDS)


def columns_of(samples: Sequence[Sample], series: str = READINGS) -> Columns:
    return {name: [sample[name] for sample in samples] for name in _fields(series)}


def join(parts: Iterable[Columns], series: str = READINGS) -> Columns:
    joined: Columns = {name: [] for name in _fields(series)}
    for part in parts:
        for name, column in joined.items():
            column.extend(part[name])
    return joined


def pack(columns: Columns) -> bytes:
    """Compressed JSON of each column's differences, in whole stored units."""
    differences = {name: _differences(column, _SCALES[name]) for name, column in columns.items()}
    return zlib.compress(json.dumps(differences, separators=(",", ":")).encode(), 9)


def unpack(block: bytes) -> Columns:
    differences = json.loads(zlib.decompress(block))
    return {name: _values(column, _SCALES[name]) for name, column in differences.items()}


def thin(columns: Columns, buckets: int) -> Columns:
    """Keeps the ends, and each column's lowest and highest sample in each bucket of time."""
    count = len(columns["time"])
    if count <= 4 * buckets:
        return columns
    keep, size = {0, count - 1}, -(-count // buckets)
    for column in columns.values():
        for start in range(0, count, size):
            # Typed loosely, to use a part without gaps as it is. Copying it takes a quarter longer.
            part: list[Any] = column[start : start + size]
            values = [value for value in part if value is not None] if None in part else part
            if 0 < len(values) < len(part):  # a gap stays a gap
                keep.add(start + part.index(None))
            if values:
                keep.update((start + part.index(min(values)), start + part.index(max(values))))
    order = sorted(keep)
    return {name: [column[index] for index in order] for name, column in columns.items()}


def between(columns: Columns, start_s: float, end_s: float) -> Columns:
    """The samples in a span, and one more on each side, so that a line runs on to the edge."""
    first = max(bisect_left(columns["time"], start_s, key=lambda time: time or 0.0) - 1, 0)
    last = bisect_right(columns["time"], end_s, key=lambda time: time or 0.0) + 1
    return {name: column[first:last] for name, column in columns.items()}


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
    known = [step for step in differences if step is not None]
    if len(known) == len(differences):  # as is usual, and several times as quick
        sums = accumulate(known)
        return list(sums) if scale == 1 else [total / scale for total in sums]
    totals = accumulate(step or 0 for step in differences)
    return [
        None if step is None else total if scale == 1 else total / scale
        for step, total in zip(differences, totals, strict=True)
    ]
