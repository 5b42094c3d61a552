"""Who else uses the card and the host's CPU while a workload is being timed."""

from typing import Any, NamedTuple

from benchmarks.analysis.conditions import Spans
from benchmarks.engines.base import Process
from benchmarks.hardware import host
from benchmarks.hardware.readings import Sensor

_FEWEST_SIGHTINGS = 2  # a child of the workload's may end between being listed and being known
_MOST_STRANGERS = 20
# An engine renews a workload's CPU time about once a second, so only fresh values are paired.
_STALE_SECONDS = 1.5
_SHORTEST_SECONDS = 1.0


class _Ticks(NamedTuple):
    at_s: float
    busy_s: float
    total_s: float
    own_s: float


class Company:
    def __init__(self) -> None:
        self._looks = 0
        self._own: set[int] = set()
        self._strangers: dict[int, Spans] = {}
        self._own_s: float | None = None
        self._quiet_since_s = 0.0
        self._first: _Ticks | None = None
        self._last: _Ticks | None = None

    def look(self, sensor: Sensor, process: Process, now_s: float) -> None:
        """Call it a few times a second, during the timed phases alone."""
        self._looks += 1
        listed = set(sensor.compute_processes())
        self._own = {pid for pid in listed if pid in self._own or process.owns(pid)} or self._own
        for pid in listed - self._own:
            if len(self._strangers) < _MOST_STRANGERS:
                self._strangers.setdefault(pid, Spans())
        for pid, spans in self._strangers.items():
            spans.add(round(now_s, 3), pid in listed)
        self._count_cpu(process.usage.cpu_s or 0.0, now_s)

    def foreign(self) -> list[dict[str, Any]]:
        found = {pid: one for pid, one in self._strangers.items() if one.count >= _FEWEST_SIGHTINGS}
        if not self._own and not host.sees_host_pids():
            # NVML's numbers are the host's. The workload is then one that was there throughout.
            always = (pid for pid, spans in found.items() if spans.count >= self._looks - 1)
            found.pop(next(always, 0), None)
        return [{"pid": pid, "spans": spans.windows} for pid, spans in found.items()]

    def others_cpu_share(self) -> float | None:
        first, last = self._first, self._last
        if not (first and last) or last.at_s - first.at_s < _SHORTEST_SECONDS:
            return None
        others_s = (last.busy_s - first.busy_s) - (last.own_s - first.own_s)
        total_s = last.total_s - first.total_s
        return min(max(others_s / total_s, 0), 1) if total_s > 0 else None

    def _count_cpu(self, own_s: float, now_s: float) -> None:
        fresh = self._own_s is not None and own_s != self._own_s
        if self._own_s is None:
            self._quiet_since_s = now_s
        self._own_s = own_s
        if fresh or now_s - self._quiet_since_s >= _STALE_SECONDS:
            self._quiet_since_s = now_s
            self._last = _Ticks(now_s, *host.busy_and_total_s(), own_s)
            self._first = self._first or self._last
