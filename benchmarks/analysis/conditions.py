"""How a device ran while it was being timed: its clocks, its heat, and what held it back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.analysis.telemetry import Sample

Window = tuple[float, float]  # seconds from the trial's start

_POWER_CAP = 0x4
_SLOWDOWNS = {"thermal": 0x20 | 0x40, "hardware": 0x8 | 0x80}  # 0x80 is the power brake
_AVERAGED = ("clock_mhz", "memory_clock_mhz", "temperature_c")
_MOST_SPANS = 50


@dataclass
class Spans:
    """When something was seen. Past a limit the last span grows, so memory stays flat."""

    windows: list[list[float]] = field(default_factory=list)
    count: int = 0
    _open: bool = False

    def add(self, time: float, seen: bool) -> None:
        if seen and (self._open or len(self.windows) == _MOST_SPANS):
            self.windows[-1][1] = time
        elif seen:
            self.windows.append([time, time])
        self.count += seen
        self._open = seen


def conditions(samples: Iterable[Sample], windows: Sequence[Window]) -> dict[str, object]:
    """Means, extremes, and the share of samples for each cause. None where nothing was read."""
    totals: dict[str, float] = dict.fromkeys(_AVERAGED, 0.0)
    counts: Counter[str] = Counter()
    slowed = {name: Spans() for name in _SLOWDOWNS}
    lowest_mhz = hottest_c = None
    for sample in samples:
        time = sample["time"] or 0.0
        inside = any(start <= time <= end for start, end in windows)
        mask = int(sample["throttle_reasons"] or 0) * inside
        for name, bits in _SLOWDOWNS.items():
            slowed[name].add(time, bool(mask & bits))
        if not inside:
            continue
        counts.update(name for name, value in sample.items() if value is not None)
        counts["capped"] += bool(mask & _POWER_CAP)
        for name in _AVERAGED:
            totals[name] += sample[name] or 0
        lowest_mhz = min(filter(None, (lowest_mhz, sample["clock_mhz"])), default=None)
        hottest_c = max(filter(None, (hottest_c, sample["temperature_c"])), default=None)
    known = counts["throttle_reasons"]
    return {
        **{name: totals[name] / counts[name] if counts[name] else None for name in _AVERAGED},
        "lowest_clock_mhz": lowest_mhz,
        "highest_temperature_c": hottest_c,
        "capped_share": counts["capped"] / known if known else None,
        "slowdowns": {
            name: {"share": spans.count / known, "spans": spans.windows}
            for name, spans in slowed.items()
            if spans.count
        },
    }
