"""Energy over a window of a trial."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.analysis.telemetry import Sample

# Counters move about every 100 ms, and newer cards average their power over a second.
SHORTEST_WINDOW_SECONDS = 2.0


@dataclass(frozen=True)
class Energy:
    joules: float
    mean_power_w: float
    method: str


def energy_between(samples: Iterable[Sample], start_s: float, end_s: float) -> Energy | None:
    """None if the window is too short, or if neither counter nor power covers all of it."""
    window_s = end_s - start_s
    if window_s < SHORTEST_WINDOW_SECONDS:
        return None
    counter, power = _Sum(start_s, end_s), _Sum(start_s, end_s)
    for sample in samples:
        counter.add_counter(sample["time"], sample["energy_j"])
        power.add_rate(sample["time"], sample["power_w"])
    for method, total in (("energy counter", counter), ("integrated power", power)):
        if total.joules > 0 and total.covered_s >= window_s - 1e-6:
            return Energy(total.joules, total.joules / window_s, method)
    return None


class _Sum:
    """Adds up the parts of the intervals between samples that lie inside the window."""

    def __init__(self, start_s: float, end_s: float) -> None:
        self.joules = 0.0
        self.covered_s = 0.0
        self._start_s, self._end_s = start_s, end_s
        self._last: tuple[float, float] | None = None

    def add_counter(self, time: float | None, joules: float | None) -> None:
        if time is None or joules is None:
            return
        # A counter that goes backwards was reset, and the interval stays uncovered.
        if self._last and time > self._last[0] and joules >= self._last[1]:
            watts = (joules - self._last[1]) / (time - self._last[0])
            self._add(self._last[0], time, watts, watts)
        self._last = (time, joules)

    def add_rate(self, time: float | None, watts: float | None) -> None:
        if time is None or watts is None:
            self._last = None
            return
        if self._last and time > self._last[0]:
            self._add(self._last[0], time, self._last[1], watts)
        self._last = (time, watts)

    def _add(self, from_s: float, to_s: float, from_w: float, to_w: float) -> None:
        low, high = max(from_s, self._start_s), min(to_s, self._end_s)
        if high > low:
            middle = ((low + high) / 2 - from_s) / (to_s - from_s)
            self.joules += (from_w + (to_w - from_w) * middle) * (high - low)
            self.covered_s += high - low
