"""Whether a card held its clocks down while it was being timed."""

from collections.abc import Iterable

from benchmarks.analysis.telemetry import Sample

# Hardware slowdown, software and hardware thermal, power brake. Reaching the power cap is normal.
_SLOWDOWN_BITS = 0x8 | 0x20 | 0x40 | 0x80


def slowed_share(samples: Iterable[Sample], start_s: float, end_s: float) -> float | None:
    """None if no sample in the window has throttle reasons."""
    count = slowed = 0
    for sample in samples:
        time, reasons = sample["time"], sample["throttle_reasons"]
        if time is not None and reasons is not None and start_s <= time <= end_s:
            count += 1
            slowed += bool(int(reasons) & _SLOWDOWN_BITS)
    return slowed / count if count else None
