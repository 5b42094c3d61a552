"""Energy over parts of a trial."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.analysis.conditions import Window
from benchmarks.analysis.telemetry import Sample

# Counters move about every 100 ms, and newer cards average their power over a second.
SHORTEST_WINDOW_SECONDS = 2.0


@dataclass(frozen=True)
class Energy:
    joules: float
    mean_power_w: float
    method: str
    integrated_j: float | None  # a second opinion on the counter


def energy_over(samples: Iterable[Sample], windows: Sequence[Window]) -> Energy | None:
    """None if the windows are too short, or if neither counter nor power covers all of them."""
    window_s = sum(end_s - start_s for start_s, end_s in windows)
    if window_s < SHORTEST_WINDOW_SECONDS:
        return None
    counter, power = _Sum(windows), _Sum(windows)
    for sample in samples:
        counter.add_counter(sample["time"], sample["energy_j"])
        power.add_rate(sample["time"], sample["power_w"])
    counted_j, integrated_j = (
        total.joules if total.joules > 0 and total.covered_s >= window_s - 1e-6 else None
        for total in (counter, power)
    )
    if (joules := counted_j or integrated_j) is None:
        return None
    method = "energy counter" if counted_j else "integrated power"
    return Energy(joules, joules / window_s, method, integrated_j)


class _Sum:
    """Adds up the parts of the intervals between samples that lie inside the windows."""

    def __init__(self, windows: Sequence[Window]) -> None:
        self.joules = 0.0
        self.covered_s = 0.0
        self._windows = windows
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
        for start_s, end_s in self._windows:
            low, high = max(from_s, start_s), min(to_s, end_s)
            if high > low:
                middle = ((low + high) / 2 - from_s) / (to_s - from_s)
                self.joules += (from_w + (to_w - from_w) * middle) * (high - low)
                self.covered_s += high - low
