"""Who else uses the card and the host's CPU while a workload is being timed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.analysis.conditions import Spans
from benchmarks.analysis.measurements import OtherProcess, Recognition
from benchmarks.engines.base import Process
from benchmarks.hardware import host
from benchmarks.hardware.readings import CardProcess, Sensor

_FEWEST_SIGHTINGS = 2  # a child of the workload's may end between being listed and being known
_MOST_OTHERS = 20
_IDLE_DESKTOP_PCT = 3  # a clock or a cursor takes no more of a card
# An engine renews a workload's CPU time about once a second, so only fresh values are paired.
_STALE_SECONDS = 1.5
_SHORTEST_SECONDS = 1.0


class _Ticks(NamedTuple):
    at_s: float
    busy_s: float
    total_s: float
    own_s: float


@dataclass
class _Other:
    """A process on the card that is not known to be the workload's."""

    name: str
    resident: bool  # a desktop's, which matters only while it works
    disturbing: Spans = field(default_factory=Spans)


class Contention:
    def __init__(self) -> None:
        self._looks_with_compute = 0
        self._own: set[int] = set()
        self._others: dict[int, _Other] = {}
        self._use_is_told = True
        self._own_s: float | None = None
        self._quiet_since_s = 0.0
        self._first: _Ticks | None = None
        self._last: _Ticks | None = None

    def look(self, sensor: Sensor, process: Process, now_s: float) -> None:
        """Call it a few times a second, during the timed phases alone."""
        listed = {one.pid: one for one in sensor.processes()}
        self._own = {pid for pid in listed if pid in self._own or process.owns(pid)} or self._own
        self._looks_with_compute += any(not one.graphics for one in listed.values())
        others = [one for pid, one in listed.items() if pid not in self._own]
        disturbing = {one.pid for one in others if not one.graphics}
        if any(one.graphics for one in others):
            use = sensor.use_by_process()
            self._use_is_told = use is not None
            disturbing |= {pid for pid, pct in (use or {}).items() if pct > _IDLE_DESKTOP_PCT}
        for one in others:
            self._meet(one, one.pid in disturbing)
        for pid, other in self._others.items():
            other.disturbing.add(round(now_s, 3), pid in disturbing)
        self._count_cpu(process.usage.cpu_s or 0.0, now_s)

    def foreign(self) -> list[OtherProcess]:
        """Those that computed, or drew, beside the workload."""
        presumed = self._presumed_workload()
        return [
            OtherProcess(pid, other.name, other.disturbing.windows)
            for pid, other in self._others.items()
            if other.disturbing.count >= _FEWEST_SIGHTINGS and pid != presumed
        ]

    def residents(self) -> list[OtherProcess]:
        """A desktop's processes that were not seen to work."""
        return [
            OtherProcess(pid, other.name, watched=self._use_is_told)
            for pid, other in self._others.items()
            if other.resident and other.disturbing.count < _FEWEST_SIGHTINGS
        ]

    def recognition(self) -> Recognition:
        if self._own:
            return Recognition.BY_PID
        return Recognition.UNSEEN if self._presumed_workload() is None else Recognition.PRESUMED

    def _meet(self, process: CardProcess, disturbs: bool) -> None:
        """A desktop's many idle processes must leave room for one that matters."""
        room = 2 * _MOST_OTHERS if disturbs else _MOST_OTHERS
        if process.pid not in self._others and len(self._others) < room:
            self._others[process.pid] = _Other(host.process_name(process.pid), process.graphics)

    def _presumed_workload(self) -> int | None:
        """Where NVML's numbers are not ours, the workload is one that was there throughout."""
        if self._own or host.sees_host_pids():
            return None
        always = (
            pid
            for pid, other in self._others.items()
            if not other.resident and other.disturbing.count >= self._looks_with_compute - 1
        )
        return next(always, None)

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
