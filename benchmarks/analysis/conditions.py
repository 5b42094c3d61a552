"""How a device ran while it was being timed: its clocks, its heat, and what held it back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.analysis.telemetry import Sample

Window = tuple[float, float]  # seconds from the trial's start

_POWER_CAP = 0x4
_SLOWDOWNS = {"thermal": 0x20 | 0x40, "hardware": 0x8 | 0x80}
_POWER_BRAKE = 0x80
# Bit 0x8 also marks a change of power state, so without the brake it must last, or keep returning.
_LASTING_SAMPLES = 3
_RECURRING_SHARE = 0.1
_UTILIZATION_LAG_SECONDS = 1.0  # a card averages it over up to this long
_AVERAGED = ("clock_mhz", "memory_clock_mhz", "temperature_c")
_MOST_SPANS = 50


@dataclass
class Spans:
    """When something was seen. Past a limit the last span grows, so memory stays flat."""

    windows: list[Window] = field(default_factory=list)
    count: int = 0
    longest: int = 0  # sightings in a row
    _in_a_row: int = 0

    def add(self, time: float, seen: bool) -> None:
        if seen and (self._in_a_row or len(self.windows) == _MOST_SPANS):
            self.windows[-1] = (self.windows[-1][0], time)
        elif seen:
            self.windows.append((time, time))
        self.count += seen
        self._in_a_row = self._in_a_row + 1 if seen else 0
        self.longest = max(self.longest, self._in_a_row)


@dataclass(frozen=True)
class Slowdown:
    share: float  # of the samples
    spans: list[Window]


@dataclass(frozen=True)
class Conditions:
    """Means and extremes. Each is None where nothing was read."""

    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    temperature_c: float | None = None
    lowest_clock_mhz: float | None = None
    highest_temperature_c: float | None = None
    capped_share: float | None = None  # of the samples, those at the power limit
    slowdowns: dict[str, Slowdown] = field(default_factory=dict)  # "thermal" and "hardware"


def conditions(samples: Iterable[Sample], windows: Sequence[Window]) -> Conditions:
    totals: dict[str, float] = dict.fromkeys(_AVERAGED, 0.0)
    counts: Counter[str] = Counter()
    slowed = {name: Spans() for name in _SLOWDOWNS}
    lowest_mhz = hottest_c = None
    for sample in samples:
        time = sample["time"] or 0.0
        inside = any(start <= time <= end for start, end in windows)
        mask = int(sample["throttle_reasons"] or 0) if inside else 0
        for name, bits in _SLOWDOWNS.items():
            slowed[name].add(time, bool(mask & bits))
        if not inside:
            continue
        counts.update(name for name, value in sample.items() if value is not None)
        counts["capped"] += bool(mask & _POWER_CAP)
        counts["braked"] += bool(mask & _POWER_BRAKE)
        for name in _AVERAGED:
            totals[name] += sample[name] or 0
        lowest_mhz = min(filter(None, (lowest_mhz, sample["clock_mhz"])), default=None)
        hottest_c = max(filter(None, (hottest_c, sample["temperature_c"])), default=None)
    known = counts["throttle_reasons"]
    if not (counts["braked"] or _lasts(slowed["hardware"], known)):
        del slowed["hardware"]
    return Conditions(
        **{name: totals[name] / counts[name] if counts[name] else None for name in _AVERAGED},
        lowest_clock_mhz=lowest_mhz,
        highest_temperature_c=hottest_c,
        capped_share=counts["capped"] / known if known else None,
        slowdowns={
            name: Slowdown(spans.count / known, spans.windows)
            for name, spans in slowed.items()
            if spans.count
        },
    )


def utilization_over(samples: Iterable[Sample], windows: Sequence[Window]) -> float | None:
    """The mean, in percent. None for windows too short to tell from what came before them."""
    settled = [
        (start + _UTILIZATION_LAG_SECONDS, end)
        for start, end in windows
        if end - start >= 2 * _UTILIZATION_LAG_SECONDS
    ]
    total, count = 0.0, 0
    for sample in samples if settled else ():
        time, busy_pct = sample["time"] or 0.0, sample["utilization_pct"]
        if busy_pct is not None and any(start <= time <= end for start, end in settled):
            total, count = total + busy_pct, count + 1
    return total / count if count else None


def _lasts(spans: Spans, samples: int) -> bool:
    recurs = spans.count >= max(_LASTING_SAMPLES, _RECURRING_SHARE * samples)
    return spans.longest >= _LASTING_SAMPLES or recurs
